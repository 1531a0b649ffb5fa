package monitor

import (
	"log/slog"

	"agentuser/internal/model/control"
	"agentuser/internal/root/store"
)

func list(c *call, _ control.None) ([]control.Project, error) {
	all, err := store.All()
	if err != nil { // `audit` reports it; the other projects go on
		slog.Warn("some records are unreadable", "error", err)
	}
	projects := []control.Project{}
	for _, p := range all {
		if p.HasMember(c.user) {
			projects = append(projects, control.Summarize(p))
		}
	}
	return projects, nil
}
