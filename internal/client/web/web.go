// Package web is the dashboard: one page, and a JSON interface for it.
//
// It runs as the person who starts it and asks the monitor as they would, so it
// can show and do only what they may. Three checks keep others out. The token,
// new for each run, stops other local users. It travels in the address's
// fragment and then in a header, never in a cookie, which browsers would send
// to every port of localhost. The Host check stops DNS rebinding, and the Origin
// check other web pages.
//
// The page keeps no state of its own, and asks each second what is true (now.go).
// One watch serves all tabs (watcher.go). The log and the watch say which hosts a
// project has tried (history.go), and its present rules give their verdicts (host.go).
package web

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"time"

	"agentuser/internal/model/control"
	"agentuser/internal/sys/hint"
)

//go:embed static
var static embed.FS

// pagePolicy lets the page load only our files, and forbids it to turn any string into markup.
const pagePolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// AuditFunc audits the machine, and returns a report that the page gets as JSON.
// It is called only if the dashboard runs as root.
type AuditFunc func(context.Context) (report any, err error)

// Dashboard is one run of the dashboard.
type Dashboard struct {
	audit    AuditFunc
	client   control.Client
	listener net.Listener
	token    string
	watcher  watcher
}

// Listen opens a port of 127.0.0.1, any free one if port is 0.
func Listen(client control.Client, port uint16, audit AuditFunc) (*Dashboard, error) {
	listener, err := net.Listen("tcp4", fmt.Sprintf("127.0.0.1:%d", port))
	if err != nil {
		return nil, hint.Errorf("%w", err).Next("Choose another with --port, or leave that out for any free one.")
	}
	return &Dashboard{client: client, audit: audit, listener: listener, token: rand.Text()}, nil
}

// URL is the address to open. It holds the token.
func (d *Dashboard) URL() string {
	return fmt.Sprintf("http://%s/#token=%s", d.listener.Addr(), d.token)
}

// Serve answers requests until ctx ends.
func (d *Dashboard) Serve(ctx context.Context) error {
	files, err := fs.Sub(static, "static")
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.Handle("/", http.FileServerFS(files))
	mux.Handle("/api/", d.withToken(d.api()))
	server := &http.Server{
		Handler:           fromOurPage(mux),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       time.Minute,
		MaxHeaderBytes:    64 << 10, // browsers add the cookies of every other server on localhost
	}
	defer d.watcher.with((*watch).stop)
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(d.listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// fromOurPage accepts any port in Host, so that `ssh -L` can bring the dashboard to another machine.
func fromOurPage(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", pagePolicy)
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Cross-Origin-Opener-Policy", "same-origin")
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
		h.Set("Referrer-Policy", "same-origin")
		h.Set("Cache-Control", "no-store")
		host, _, _ := net.SplitHostPort(r.Host)
		origin := r.Header.Get("Origin")
		switch {
		case host != "127.0.0.1" && host != "localhost":
			http.Error(w, "The dashboard answers only to 127.0.0.1 and localhost.", http.StatusForbidden)
		case origin != "" && origin != "http://"+r.Host:
			http.Error(w, "The dashboard answers only to its own page.", http.StatusForbidden)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func (d *Dashboard) withToken(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+d.token)) != 1 {
			writeJSON(w, http.StatusUnauthorized, hint.Failure{
				Message: "this page has no valid token", Next: "Open the whole address that `agentuser web` printed.",
			})
			return
		}
		next.ServeHTTP(w, r)
	})
}
