package monitor

import (
	"fmt"
	"slices"
	"strings"

	"agentuser/internal/model/control"
	"agentuser/internal/model/journal"
	"agentuser/internal/model/netrule"
	"agentuser/internal/model/record"
	"agentuser/internal/model/secret"
)

func (s *Server) listSecrets(c *call, project string) ([]secret.Info, error) {
	p, err := s.member(c, project)
	if err != nil {
		return nil, err
	}
	return secretsOf(p).List()
}

func (s *Server) setSecret(c *call, request control.NewSecret) (result control.SecretChange, err error) {
	err = s.change(c, request.Project, func(p *record.Project) error {
		change, err := secretsOf(p).Set(request.Secret)
		if err != nil {
			return err
		}
		s.log(p, journal.Entry{Kind: journal.Secret, Action: "set", Human: c.human, Items: append([]string{change.Name}, change.Hosts...)})
		result.Info, result.Warnings = change.Info, s.secretWarnings(p, change)
		if err := s.refreshNetwork(p); err != nil {
			return fmt.Errorf("the secret is stored, but running sessions may still use the old one: %w", err)
		}
		return nil
	})
	return result, err
}

// secretWarnings says what keeps a secret from working just yet.
func (s *Server) secretWarnings(p *record.Project, change secret.Change) (warnings []string) {
	if running := len(s.sessions.of(p.Name)) > 0; running && len(change.NewHosts) > 0 {
		warnings = append(warnings, fmt.Sprintf("Start the running sessions again: until then they may not trust the certificate that they now get for %s.",
			strings.Join(change.NewHosts, ", ")))
	} else if running && change.Added {
		warnings = append(warnings, "Only sessions that start from now on have the variable.")
	}
	rules, err := s.rulesOf(p)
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

func (s *Server) removeSecret(c *call, request control.SecretName) (control.None, error) {
	return control.None{}, s.change(c, request.Project, func(p *record.Project) error {
		if err := secretsOf(p).Remove(request.Name); err != nil {
			return err
		}
		s.log(p, journal.Entry{Kind: journal.Secret, Action: "remove", Human: c.human, Items: []string{request.Name}})
		if err := s.refreshNetwork(p); err != nil {
			return fmt.Errorf("the secret is removed, but running sessions may still use it: %w", err)
		}
		return nil
	})
}
