package commands

import (
	"log/slog"

	"agentuser/internal/admin/records"
	"agentuser/internal/model/api"
	"agentuser/internal/model/control"
)

func (c *command) list(control.None) ([]api.Project, error) {
	all, err := records.All()
	if err != nil { // `audit` reports it; the other projects go on
		slog.Warn("some records are unreadable", "error", err)
	}
	projects := []api.Project{}
	for _, p := range all {
		if c.belongs(p) {
			projects = append(projects, api.Summarize(p))
		}
	}
	return projects, nil
}
