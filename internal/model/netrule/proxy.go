package netrule

import (
	"net/url"
	"strings"

	"golang.org/x/net/http/httpproxy"

	"agentuser/internal/sys/hint"
)

// Proxy is the administrator's upstream proxy. The zero Proxy is none.
type Proxy struct {
	// URL is http://[user:password@]host:port, or the same with https.
	URL string `json:"url,omitempty"`
	// NoProxy lists hosts that are dialled directly, each as in the variable NO_PROXY.
	NoProxy []string `json:"no_proxy,omitempty"`
}

// Check reports whether the proxy can be used. Its error never repeats the URL.
func (p Proxy) Check() error {
	if p.URL == "" {
		return nil
	}
	u, err := url.Parse(p.URL)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || strings.Trim(u.Path, "/")+u.RawQuery+u.Fragment != "" {
		return hint.Errorf("the proxy's URL is not valid").
			Next("Write it as http://proxy.example.com:3128 or http://user:password@proxy.example.com:3128, with any / ? # or %% in the password percent-encoded.")
	}
	return nil
}

// String returns the URL without its credentials.
func (p Proxy) String() string {
	u, err := url.Parse(p.URL)
	if err != nil || u.Host == "" || p.Check() != nil {
		return ""
	}
	return u.Scheme + "://" + u.Host
}

// For returns the proxy through which d is reached, or nil to dial it directly.
func (p Proxy) For(d Dest) (*url.URL, error) {
	if err := p.Check(); err != nil || p.URL == "" {
		return nil, err
	}
	config := httpproxy.Config{HTTPSProxy: p.URL, NoProxy: strings.Join(p.NoProxy, ",")}
	return config.ProxyFunc()(&url.URL{Scheme: "https", Host: d.String()})
}
