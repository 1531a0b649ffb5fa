package inject

import (
	"fmt"
	"net/http"
	"net/http/httputil"
	"strconv"
	"strings"

	"agentuser/internal/model/netrule"
	"agentuser/internal/model/secret"
)

// relay sends one client's requests on to its server.
type relay struct {
	injector *Injector
	conn     Conn
	upstream *upstream
}

func (rl *relay) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if status, reason := rl.judge(r); status != 0 {
		refuse(w, status, reason)
		return
	}
	if !rl.injector.requests.TryAcquire(1) {
		status, reason := rl.report(http.StatusServiceUnavailable, fmt.Sprintf("this project already has %d requests open to hosts that have secrets", maxRequests))
		refuse(w, status, reason)
		return
	}
	defer rl.injector.requests.Release(1)

	var x exchange
	if h := rl.injector.host(rl.conn.Host, rl.conn.Port); h != nil { // nil once the secret is removed
		x = newExchange(h.swaps)
	}
	// Without this, HTTP/1 would drain the request before it sent the answer.
	_ = http.NewResponseController(w).EnableFullDuplex()
	proxy := httputil.ReverseProxy{
		Rewrite: func(p *httputil.ProxyRequest) {
			rl.address(p)
			x.reveal(p.Out.Header)
			encodingsToRead(p.Out.Header)
		},
		Transport:      rl.upstream.transport,
		FlushInterval:  -1,
		ModifyResponse: x.concealResponse,
		ErrorLog:       silent(),
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			refuse(w, http.StatusBadGateway, x.explain(err))
		},
	}
	proxy.ServeHTTP(informational{w, &x}, r)
}

// judge returns the status and reason with which to refuse r, or zero.
func (rl *relay) judge(r *http.Request) (status int, reason string) {
	if rl.upstream.failure != nil {
		return http.StatusBadGateway, rl.upstream.failure.Error()
	}
	// TRACE sends the request's headers back, and CONNECT leads elsewhere.
	if method := strings.ToUpper(r.Method); method == http.MethodTrace || method == "TRACK" || method == http.MethodConnect {
		return rl.report(http.StatusMethodNotAllowed, method+" is not sent to a host that has a secret")
	}
	// Of "x:https://other.example/", net/http would send on all but the "x:", and
	// a server prefers that host to the header's.
	if r.URL.Opaque != "" {
		return rl.report(http.StatusBadRequest, "the request's target is not a path")
	}
	text, port, hasPort := netrule.SplitPort(r.Host)
	if name, err := netrule.CanonicalHost(text); err == nil && name == rl.conn.Host && (!hasPort || port == strconv.Itoa(int(rl.conn.Port))) {
		return 0, ""
	}
	if rl.conn.CheckHost != nil {
		if err := rl.conn.CheckHost(r.Host); err != nil {
			return http.StatusForbidden, strings.TrimPrefix(err.Error(), prefix)
		}
	}
	return rl.report(http.StatusMisdirectedRequest, "this connection is only for "+rl.conn.Host)
}

// report tells Conn.Refused of a refusal, and returns it.
func (rl *relay) report(status int, reason string) (int, string) {
	if rl.conn.Refused != nil {
		rl.conn.Refused(status, reason)
	}
	return status, reason
}

// address aims the request at the server, and otherwise leaves it as it came.
func (rl *relay) address(p *httputil.ProxyRequest) {
	p.Out.URL.Scheme, p.Out.URL.Host, p.Out.URL.User = "https", secret.HostPort(rl.conn.Host, rl.conn.Port), nil
	p.Out.URL.RawQuery = p.In.URL.RawQuery
	if p.In.ProtoMajor == 2 && p.Out.Body != nil {
		// ReverseProxy's wrapper ignores Close. After an early answer both sides
		// would then wait for an upload that the client has given up.
		p.Out.Body = p.In.Body
	}
	// These would let a server's front end send the request to another host.
	for _, name := range []string{"X-Host", "X-Forwarded-Server", "X-Http-Host-Override"} {
		p.Out.Header.Del(name)
	}
	if !strings.EqualFold(p.Out.Header.Get("Upgrade"), "websocket") { // h2c would carry requests unseen
		p.Out.Header.Del("Upgrade")
		p.Out.Header.Del("Connection")
	}
}

const prefix = "agentuser: "

// refuse answers in the server's stead, and ends the connection.
func refuse(w http.ResponseWriter, status int, reason string) {
	w.Header().Set("Connection", "close")
	http.Error(w, prefix+strings.TrimSpace(reason), status)
}

// informational conceals values in 1xx responses, which ReverseProxy passes
// on without showing them to ModifyResponse.
type informational struct {
	http.ResponseWriter
	exchange *exchange
}

func (w informational) WriteHeader(status int) {
	if status < http.StatusOK {
		w.exchange.concealHeader(w.Header())
	} else if _, given := w.Header()["Content-Type"]; !given {
		w.Header()["Content-Type"] = nil // or net/http would guess one
	}
	w.ResponseWriter.WriteHeader(status)
}

// Unwrap lets http.ResponseController flush and hijack.
func (w informational) Unwrap() http.ResponseWriter { return w.ResponseWriter }
