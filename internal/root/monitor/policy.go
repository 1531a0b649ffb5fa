package monitor

import (
	"bytes"
	"cmp"
	"errors"
	"io/fs"
	"os"
	"strings"

	"agentuser/internal/model/control"
	"agentuser/internal/model/journal"
	"agentuser/internal/model/netrule"
	"agentuser/internal/model/policy"
	"agentuser/internal/model/record"
	"agentuser/internal/sys/atomicfile"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/people"
)

// rules is a project's policy as it applies now.
type rules struct {
	policy.Resolved
	written  policy.Policy
	excesses []policy.Excess
	config   policy.Config
	owner    people.User
}

func (s *Server) rulesOf(p *record.Project) (r rules, err error) {
	if r.owner, err = s.ownerOf(s.ctx, p); err != nil {
		return r, err
	}
	if r.config, err = policy.LoadConfig(layout.Config); err != nil {
		return r, err
	}
	// The defaults could be wider than the lost file was.
	if r.written, err = policy.Load(layout.Policy(p.Name)); errors.Is(err, fs.ErrNotExist) {
		return r, hint.Errorf("the policy %s is missing", layout.Policy(p.Name)).Next("Write a new one with: sudo agentuser provision %s", p.Name)
	} else if err != nil {
		return r, hint.Errorf("%w", err).Next("%s", strings.TrimSpace(hint.Of(err)+"\nOpen the policy with: agentuser edit "+p.Name))
	}
	r.Resolved, r.excesses = policy.Effective(r.written, r.config, r.owner.Home)
	return r, nil
}

func readPolicy(p *record.Project) ([]byte, error) {
	text, err := os.ReadFile(layout.Policy(p.Name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return text, err
}

func (s *Server) getPolicy(c *call, project string) (control.Policy, error) {
	p, err := s.owned(c, project) // its variables are the owner's business
	if err != nil {
		return control.Policy{}, err
	}
	config, err := policy.LoadConfig(layout.Config)
	if err != nil {
		return control.Policy{}, err
	}
	text, err := readPolicy(p)
	return control.Policy{Path: layout.Policy(p.Name), Text: text, Defaults: config.Defaults}, err
}

func (s *Server) putPolicy(c *call, edit control.PolicyEdit) (control.None, error) {
	entry := journal.Entry{Action: "edit"}
	if edit.Learned {
		entry.Action = "learn"
	}
	return control.None{}, s.rewritePolicy(c, edit.Project, &entry, func(old []byte, _ policy.Config) ([]byte, error) {
		if !bytes.Equal(old, edit.Old) {
			return nil, hint.Errorf("the policy of %s has changed in the meantime", edit.Project).Next("Make your change again on top of that one.")
		}
		return edit.New, nil
	})
}

// rewritePolicy saves what edit makes of the caller's policy, if that is valid
// and within the ceiling, logs the entry, and puts the network rules in force.
func (s *Server) rewritePolicy(c *call, project string, entry *journal.Entry, edit func(old []byte, config policy.Config) ([]byte, error)) error {
	return s.change(c, project, func(p *record.Project) error {
		path := layout.Policy(p.Name)
		config, err := policy.LoadConfig(layout.Config)
		if err != nil {
			return err
		}
		oldText, err := readPolicy(p)
		if err != nil {
			return err
		}
		newText, err := edit(oldText, config)
		if err != nil {
			return err
		} else if bytes.Equal(oldText, newText) {
			return s.refreshNetwork(p) // a localhost port that was busy may be free by now
		}
		changed, err := policy.Parse(path, newText)
		if err != nil {
			return err
		}
		old, _ := policy.Parse(path, oldText) // a broken policy may be mended, and excuses nothing
		if err := policy.Admit(old, changed, config); err != nil {
			return err
		}
		if err := atomicfile.Write(path, newText, 0o600); err != nil {
			return err
		}
		entry.Kind, entry.Human = journal.Policy, c.human
		if entry.Items == nil {
			entry.Items = policy.Differences(old, changed)
		}
		s.log(p, *entry)
		if err := s.refreshNetwork(p); err != nil {
			return hint.Errorf("the policy is saved, but running sessions do not have all of it: %w", err).Next("%s", cmp.Or(hint.Of(err), "New sessions will."))
		}
		return nil
	})
}

func (s *Server) allow(c *call, hosts control.Hosts) (control.RuleChange, error) {
	return s.changeHosts(c, hosts, "allow", (*policy.Document).Allow)
}

func (s *Server) revoke(c *call, hosts control.Hosts) (control.RuleChange, error) {
	return s.changeHosts(c, hosts, "revoke", (*policy.Document).Revoke)
}

// maxHostsAtOnce bounds a request, as each host costs a parse of the policy.
const maxHostsAtOnce = 256

func (s *Server) changeHosts(c *call, hosts control.Hosts, action string, apply func(*policy.Document, ...string) (bool, error)) (result control.RuleChange, err error) {
	if len(hosts.Hosts) > maxHostsAtOnce {
		return result, hint.Errorf("that is more than %d hosts", maxHostsAtOnce).Next("Paste a long list with: agentuser edit %s", hosts.Project)
	}
	entry := journal.Entry{Action: action}
	err = s.rewritePolicy(c, hosts.Project, &entry, func(old []byte, config policy.Config) ([]byte, error) {
		document, err := policy.Open(layout.Policy(hosts.Project), old, config)
		if err != nil {
			return nil, err
		}
		for _, host := range hosts.Hosts {
			if changed, err := apply(document, host); err != nil {
				return nil, err
			} else if changed {
				entry.Items = append(entry.Items, canonical(host))
			}
		}
		resolved, _ := policy.Effective(document.Policy(), config, "/")
		result = control.RuleChange{Changed: entry.Items, Mode: resolved.Network.Mode}
		if len(entry.Items) == 0 {
			return old, nil
		}
		return document.Bytes(), nil
	})
	return result, err
}

// canonical spells a valid host or preset as the policy does. A pasted URL loses its password.
func canonical(host string) string {
	if host = strings.TrimSpace(host); strings.HasPrefix(host, "@") {
		return strings.ToLower(host)
	}
	rule, _ := netrule.Parse(host)
	return rule.String()
}
