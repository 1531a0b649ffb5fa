package netrule

import (
	"agentuser/internal/model/netreason"
	"agentuser/internal/sys/safetext"
)

// Verdict is the answer to one question about a connection.
type Verdict struct {
	Reason netreason.Reason `json:"reason"`
	// Grant is the rule whose absence caused a refusal, or zero if no rule would help.
	Grant Rule `json:"grant,omitzero"`
}

// Allowed reports whether the connection may go on.
func (v Verdict) Allowed() bool { return v.Reason.Allows() }

// Remedy returns the command that would lift a refusal, or "" if there is none.
func (v Verdict) Remedy(project string) string {
	if v.Grant == (Rule{}) {
		return ""
	}
	return safetext.Shell("agentuser", "allow", project, v.Grant.String())
}

// refuse returns a refusal that a grant for d would lift.
func refuse(reason netreason.Reason, d Dest) Verdict {
	grant, ok := d.Rule()
	if !ok {
		return Verdict{Reason: reason}
	}
	return Verdict{Reason: reason, Grant: grant}
}
