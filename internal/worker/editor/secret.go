package editor

import (
	"fmt"
	"slices"
	"strings"

	"agentuser/internal/model/control"
	"agentuser/internal/model/netrule"
	"agentuser/internal/model/secret"
	"agentuser/internal/model/settings"
)

func (req *request) listSecrets(string) ([]secret.Info, error) {
	store, err := secretsOf(req.Stored)
	if err != nil {
		return nil, err
	}
	return store.List(), nil
}

func (req *request) setSecret(wish settings.NewSecret) (result settings.SecretChange, err error) {
	store, err := secretsOf(req.Stored)
	if err != nil {
		return result, err
	}
	change, err := store.Set(wish.Secret)
	if err != nil {
		return result, err
	}
	req.answer.Action, req.answer.Items = "set", append([]string{change.Name}, change.Hosts...)
	req.answer.File, err = store.Bytes()
	return settings.SecretChange{Info: change.Info, Warnings: req.secretWarnings(change)}, err
}

// secretWarnings says what keeps a secret from working just yet.
func (req *request) secretWarnings(change secret.Change) (warnings []string) {
	if req.Running && len(change.NewHosts) > 0 {
		warnings = append(warnings, fmt.Sprintf("Start the running sessions again: until then they may not trust the certificate that they now get for %s.",
			strings.Join(change.NewHosts, ", ")))
	} else if req.Running && change.Added {
		warnings = append(warnings, "Only sessions that start from now on have the variable.")
	}
	rules, err := rulesOf(req.Stored)
	if err != nil {
		return append(warnings, err.Error())
	}
	for _, host := range change.Hosts {
		rule, _ := netrule.Parse(host) // the store has parsed it
		denies := func(d netrule.Denial) bool { return d.Covers(rule) }
		if rules.Network.Mode == netrule.None {
			return append(warnings, "It has no use while the project's network mode is `none`.")
		} else if slices.ContainsFunc(rules.Network.Forbidden, denies) {
			warnings = append(warnings, "The administrator denies "+rule.Name()+", so nothing will reach it.")
		}
	}
	return warnings
}

func (req *request) removeSecret(wish settings.SecretName) (none control.None, err error) {
	store, err := secretsOf(req.Stored)
	if err != nil {
		return none, err
	}
	if err := store.Remove(wish.Name); err != nil {
		return none, err
	}
	req.answer.Action, req.answer.Items = "remove", []string{wish.Name}
	req.answer.File, err = store.Bytes()
	return none, err
}
