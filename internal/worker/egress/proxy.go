package egress

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"

	"agentuser/internal/model/netrule"
)

const (
	// Behind a proxy, outside names often do not resolve at all.
	proxyLookupTimeout = 2 * time.Second
	maxProxyReply      = 16 << 10
)

// checkBeforeProxy applies the rules for addresses as far as this machine can
// resolve the name. The proxy looks it up again, and what it finds is beyond the
// filter. inside is true for a granted address that is not public, which no
// proxy is asked for.
func (c *connection) checkBeforeProxy(ctx context.Context) (inside bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, proxyLookupTimeout)
	defer cancel()
	addrs, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", c.dest.Host) // none: the proxy may know better
	for _, addr := range addrs {
		addr = addr.Unmap().WithZone("")
		if err := c.checkAddress(netip.AddrPortFrom(addr, c.dest.Port)); err != nil {
			return false, err
		}
		inside = inside || netrule.Classify(addr) != netrule.Internet
	}
	return inside, nil
}

// dialProxy opens a tunnel with CONNECT. Its errors repeat nothing of the
// proxy's URL or reply but the status code.
func dialProxy(ctx context.Context, proxy *url.URL, dest netrule.Dest) (net.Conn, error) {
	dial, port := (&net.Dialer{}).DialContext, "80"
	if proxy.Scheme == "https" {
		dial, port = (&tls.Dialer{}).DialContext, "443"
	}
	conn, err := dial(ctx, "tcp", net.JoinHostPort(proxy.Hostname(), cmp.Or(proxy.Port(), port)))
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return nil, errors.New("the upstream proxy's certificate is not trusted")
	} else if err != nil {
		return nil, fmt.Errorf("the upstream proxy: %s", describe(err))
	}
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	err = requestTunnel(conn, proxy.User, dest)
	if !stop() {
		err = errors.New("the upstream proxy did not answer in time")
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

func requestTunnel(conn io.ReadWriter, user *url.Userinfo, dest netrule.Dest) error {
	request := fmt.Sprintf("CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\n", dest)
	if user != nil {
		password, _ := user.Password()
		request += "Proxy-Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)) + "\r\n"
	}
	if _, err := io.WriteString(conn, request+"\r\n"); err != nil {
		return fmt.Errorf("the upstream proxy: %s", describe(err))
	}
	// Byte by byte, as what follows the reply is the server's.
	var reply []byte
	for next := make([]byte, 1); !bytes.HasSuffix(reply, []byte("\n\r\n")) && !bytes.HasSuffix(reply, []byte("\n\n")); reply = append(reply, next...) {
		if _, err := io.ReadFull(conn, next); err != nil || len(reply) == maxProxyReply {
			return errors.New("the upstream proxy sent no complete reply")
		}
	}
	words := strings.Fields(string(reply))
	if len(words) < 2 || !strings.HasPrefix(words[0], "HTTP/1.") {
		return errors.New("the upstream proxy does not speak HTTP")
	}
	if status, _ := strconv.ParseUint(words[1], 10, 16); status/100 != 2 {
		return fmt.Errorf("the upstream proxy answered %d %s", status, http.StatusText(int(status)))
	}
	return nil
}
