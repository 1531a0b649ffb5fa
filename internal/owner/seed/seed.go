// Package seed reads what an agent's home starts with: its owner's instructions,
// skills and preferences, and never credentials or history.
//
// The presets name what is copied. A key that the owner typed into an
// instruction is copied with it.
package seed

import (
	"context"

	"agentuser/internal/model/seeding"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/task"
)

// Handler must be given to child.Main. Its input is Collect's projects.
func Handler() child.Handler {
	return task.Handler(seeding.Collect, func(_ context.Context, call *task.Call, projects []string) (seeding.Bundle, error) {
		return Collect(call.User.Home, projects), nil
	})
}
