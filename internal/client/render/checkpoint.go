package render

import (
	"fmt"
	"strings"
	"time"

	"agentuser/internal/model/api"
	"agentuser/internal/sys/safetext"
)

// Occasion says why a checkpoint was saved. It is escaped.
func Occasion(c api.Checkpoint) string {
	switch detail := safetext.Line(safetext.Clip(c.Detail, 50)); {
	case c.Occasion == api.BeforeSession && len(c.Sessions) > 1:
		return fmt.Sprintf("before session %s and %d more: %s", c.Sessions[0], len(c.Sessions)-1, detail)
	case c.Occasion == api.BeforeSession:
		return fmt.Sprintf("before session %s: %s", strings.Join(c.Sessions, ""), detail)
	case c.Occasion == api.BeforeApply:
		return "before the draft " + detail + " was applied"
	case c.Occasion == api.BeforeAccept:
		return "before changes to protected files were accepted"
	case c.Occasion == api.BeforeUndo:
		return "before an undo " + detail
	}
	return "saved on request"
}

// Checkpoint names a checkpoint, with its age and its occasion.
func Checkpoint(c *api.Checkpoint) string {
	return fmt.Sprintf("checkpoint %s (%s ago, %s)", c.ID, Age(time.Since(c.Time)), Occasion(*c))
}

// Age is a duration in its largest unit, such as 3h.
func Age(age time.Duration) string {
	switch {
	case age >= 48*time.Hour:
		return fmt.Sprintf("%dd", age/(24*time.Hour))
	case age >= time.Hour:
		return fmt.Sprintf("%dh", age/time.Hour)
	case age >= time.Minute:
		return fmt.Sprintf("%dm", age/time.Minute)
	default:
		return fmt.Sprintf("%ds", max(age, 0)/time.Second)
	}
}
