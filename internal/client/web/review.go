package web

import (
	"context"
	"net/http"

	"agentuser/internal/model/api"
	"agentuser/internal/model/change"
)

// reviewRoutes serves the pages of a draft and of a run.
func (d *Dashboard) reviewRoutes(mux *http.ServeMux) {
	mux.Handle("POST /api/diff", handle(func(ctx context.Context, name api.DraftName) (change.Report, error) {
		return change.Diff(ctx, d.client, change.DiffQuery{DraftName: name})
	}))
}
