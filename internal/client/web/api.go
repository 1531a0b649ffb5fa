package web

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"os"

	"agentuser/internal/client/hostedit"
	"agentuser/internal/model/api"
	"agentuser/internal/model/control"
	"agentuser/internal/model/settings"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/people"
)

// maxBody bounds a request's JSON.
const maxBody = 16 << 10

// api is all that the page can ask. Each is a POST of JSON, answered with JSON.
func (d *Dashboard) api() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST /api/viewer", handle(viewer))
	mux.Handle("POST /api/projects", forward(d, api.List))
	mux.Handle("POST /api/project", forward(d, settings.Show))
	mux.Handle("POST /api/sessions", forward(d, api.PS))
	mux.Handle("POST /api/now", handle(d.now))
	mux.Handle("POST /api/stop", changing(d, api.Stop.Call))
	mux.Handle("POST /api/allow", changing(d, hostedit.Allow))
	mux.Handle("POST /api/revoke", changing(d, hostedit.Revoke))
	mux.Handle("POST /api/answer", forward(d, api.Answer))
	mux.Handle("POST /api/drafts", forward(d, api.ListDrafts))
	mux.Handle("POST /api/audit", handle(d.runAudit))
	mux.HandleFunc("POST /api/feed", d.feed)
	d.reviewRoutes(mux)
	return mux
}

func forward[Args, Result any](d *Dashboard, op control.Op[Args, Result]) http.Handler {
	return handle(func(ctx context.Context, args Args) (Result, error) { return op.Call(ctx, d.client, args) })
}

// changing is for a request whose effect the page's very next question must show.
func changing[Args, Result any](d *Dashboard, f func(context.Context, control.Client, Args) (Result, error)) http.Handler {
	return handle(func(ctx context.Context, args Args) (Result, error) {
		defer d.watcher.with((*watch).expire)
		return f(ctx, d.client, args)
	})
}

func handle[Args, Result any](f func(context.Context, Args) (Result, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var args Args
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBody)).Decode(&args); err != nil {
			writeJSON(w, http.StatusBadRequest, hint.Pack(err))
		} else if result, err := f(r.Context(), args); err != nil {
			writeJSON(w, http.StatusUnprocessableEntity, hint.Pack(err))
		} else {
			writeJSON(w, http.StatusOK, result)
		}
	})
}

func writeJSON(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // fails only if the page has gone
}

type viewerInfo struct {
	Name    string `json:"name"`
	Root    bool   `json:"root"`
	Machine string `json:"machine"`
}

func viewer(ctx context.Context, _ control.None) (viewerInfo, error) {
	user, userErr := people.ByUID(ctx, uint32(os.Geteuid()))
	machine, machineErr := os.Hostname()
	return viewerInfo{Name: user.Name, Root: user.UID == 0, Machine: machine}, errors.Join(userErr, machineErr)
}

func (d *Dashboard) runAudit(ctx context.Context, _ control.None) (any, error) {
	if os.Geteuid() != 0 {
		return nil, hint.Errorf("the audit is root's").Next("Start the dashboard with: sudo agentuser web")
	}
	return d.audit(ctx)
}
