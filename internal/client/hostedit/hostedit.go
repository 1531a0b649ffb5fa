// Package hostedit allows and revokes a project's hosts, and words what came of
// it. The command line and the dashboard both use it, so that they say the same.
package hostedit

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"agentuser/internal/model/control"
	"agentuser/internal/model/netrule"
	"agentuser/internal/model/policy"
	"agentuser/internal/model/settings"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/safetext"
)

// Outcome is the service's answer, in sentences that are not escaped. It holds
// what has been done even when it comes with an error.
type Outcome struct {
	settings.RuleChange
	Done []string `json:"done"`
	// Notes say what the person may not expect, and what else to type.
	Notes []string `json:"notes,omitempty"`
}

func (o *Outcome) sayf(format string, args ...any) {
	o.Done = append(o.Done, fmt.Sprintf(format, args...))
}

// Allow adds hosts to a project's policy.
func Allow(ctx context.Context, c control.Client, wish settings.Hosts) (Outcome, error) {
	project, readOnly := wish.Project, len(wish.ReadOnly) > 0
	how, moved := "", "That lifts the restriction to downloads: the agent can now upload to %s."
	if readOnly {
		how, moved = ", for downloads only", "The agent can no longer upload to %s."
	}
	change, err := settings.Allow.Call(ctx, c, wish)
	o := Outcome{RuleChange: change, Notes: Warnings(change.PolicyChange)}
	switch {
	case err != nil:
		return Outcome{}, err
	case readOnly && !change.ReadOnly:
		return Outcome{}, hint.Errorf("the service runs an older agentuser, which has no read-only hosts").Next("Nothing changed. Restart it with: sudo agentuser setup")
	case len(change.Changed) == 0:
		o.sayf("Nothing changed: %s allows that already%s.", project, how)
	default:
		o.sayf("Allowed for %s%s: %s", project, how, strings.Join(change.Changed, ", "))
	}
	if len(change.Moved) > 0 {
		o.sayf(moved, strings.Join(change.Moved, ", "))
	}
	if change.Mode == netrule.None {
		o.Notes = append(o.Notes, ModeIsNone(project))
	}
	lifted, apt := !readOnly && len(change.Moved) > 0, namesApt(slices.Concat(wish.Hosts, wish.ReadOnly))
	if !lifted && !apt {
		return o, nil
	}
	details, err := settings.Show.Call(ctx, c, project)
	if err != nil {
		return o, err
	}
	if lifted {
		o.Notes = append(o.Notes, readOnlyAddressNotes(ctx, details)...)
	}
	if apt {
		o.Notes = append(o.Notes, AptNotes(ctx, details)...)
	}
	return o, nil
}

// Revoke takes hosts out of a project's policy. It fails if one can still be reached.
func Revoke(ctx context.Context, c control.Client, wish settings.Hosts) (Outcome, error) {
	change, err := settings.Revoke.Call(ctx, c, wish)
	if err != nil {
		return Outcome{}, err
	}
	o := Outcome{RuleChange: change, Notes: Warnings(change.PolicyChange)}
	if len(change.Changed) == 0 {
		o.sayf("Nothing changed: the policy of %s does not allow that. See what it allows with: agentuser show %[1]s", wish.Project)
	} else {
		o.sayf("Revoked for %s: %s", wish.Project, strings.Join(change.Changed, ", "))
	}
	return o, checkNoSecretAllows(ctx, c, wish.Project, policy.Rules(wish.Hosts))
}

// checkNoSecretAllows fails if a revoked host can still be reached because it has a secret.
func checkNoSecretAllows(ctx context.Context, c control.Client, project string, revoked []netrule.Rule) error {
	secrets, err := settings.ListSecrets.Call(ctx, c, project)
	if err != nil || len(secrets) == 0 {
		return err
	}
	details, err := settings.Show.Call(ctx, c, project)
	if err != nil {
		return err
	}
	denied := policy.Rules(details.Network.Deny)
	for _, secret := range secrets {
		for _, host := range netrule.Intersections(revoked, policy.Rules(secret.Hosts)) {
			if netrule.AnyCovers(denied, host) {
				continue
			}
			next := "Remove that with: agentuser secret rm " + project + " " + secret.Name
			if secret.All {
				next = "That serves all of the owner's projects. Keep this one from the host with: " +
					safetext.Shell("agentuser", "set", project, "network.deny", "--add", host.String())
			}
			return hint.Errorf("%s is still allowed, as the host of the secret %s", host, secret.Name).Next("%s", next)
		}
	}
	return nil
}
