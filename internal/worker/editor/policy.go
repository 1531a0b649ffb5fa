package editor

import (
	"bytes"
	"strings"

	"agentuser/internal/model/control"
	"agentuser/internal/model/netrule"
	"agentuser/internal/model/policy"
	"agentuser/internal/model/settings"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/layout"
)

// maxHostsAtOnce bounds a request, as each host costs a parse of the policy.
const maxHostsAtOnce = 256

func (req *request) getPolicy(string) (settings.Policy, error) {
	config, err := policy.ParseConfig(layout.Config, req.Config)
	return settings.Policy{Path: layout.Policy(req.Project.Name), Text: req.Policy, Defaults: config.Defaults}, err
}

func (req *request) putPolicy(edit settings.PolicyEdit) (none control.None, err error) {
	if req.answer.Action = "edit"; edit.Learned {
		req.answer.Action = "learn"
	}
	config, err := policy.ParseConfig(layout.Config, req.Config)
	if err != nil {
		return none, err
	}
	if !bytes.Equal(req.Policy, edit.Old) {
		return none, hint.Errorf("the policy of %s %w", req.Project.Name, policy.ErrStale).Next("Make your change again on top of that one.")
	}
	return none, req.replacePolicy(edit.New, config)
}

// replacePolicy has text saved, if it is new, valid and within the ceiling.
func (req *request) replacePolicy(text []byte, config policy.Config) error {
	if bytes.Equal(req.Policy, text) {
		return nil
	}
	path := layout.Policy(req.Project.Name)
	changed, err := policy.Parse(path, text)
	if err != nil {
		return err
	}
	old, _ := policy.Parse(path, req.Policy) // a broken policy may be mended, and excuses nothing
	if err := policy.Admit(old, changed, config); err != nil {
		return err
	}
	if err := admitFeatures(req.Project, old, changed); err != nil {
		return err
	}
	if req.answer.File = append([]byte{}, text...); req.answer.Items == nil {
		req.answer.Items = policy.Differences(old, changed)
	}
	return nil
}

func (req *request) allow(hosts settings.Hosts) (settings.RuleChange, error) {
	return req.changeHosts(hosts.Hosts, "allow", (*policy.Document).Allow)
}

func (req *request) revoke(hosts settings.Hosts) (settings.RuleChange, error) {
	return req.changeHosts(hosts.Hosts, "revoke", (*policy.Document).Revoke)
}

func (req *request) changeHosts(hosts []string, action string, apply func(*policy.Document, ...string) (bool, error)) (result settings.RuleChange, err error) {
	if len(hosts) > maxHostsAtOnce {
		return result, hint.Errorf("that is more than %d hosts", maxHostsAtOnce).Next("Paste a long list with: agentuser edit %s", req.Project.Name)
	}
	config, err := policy.ParseConfig(layout.Config, req.Config)
	if err != nil {
		return result, err
	}
	document, err := policy.Open(layout.Policy(req.Project.Name), req.Policy, config)
	if err != nil {
		return result, err
	}
	for _, host := range hosts {
		if changed, err := apply(document, host); err != nil {
			return result, err
		} else if changed {
			result.Changed = append(result.Changed, canonical(host))
		}
	}
	resolved, _ := policy.Effective(document.Policy(), config, "/")
	if result.Mode = resolved.Network.Mode; len(result.Changed) == 0 {
		return result, nil
	}
	req.answer.Action, req.answer.Items = action, result.Changed
	return result, req.replacePolicy(document.Bytes(), config)
}

// canonical spells a valid host or preset as the policy does. A pasted URL loses its password.
func canonical(host string) string {
	if host = strings.TrimSpace(host); strings.HasPrefix(host, "@") {
		return strings.ToLower(host)
	}
	rule, _ := netrule.Parse(host)
	return rule.String()
}
