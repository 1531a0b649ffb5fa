package monitor

import (
	"fmt"
	"log/slog"
	"path/filepath"

	"agentuser/internal/model/control"
	"agentuser/internal/model/record"
	"agentuser/internal/root/mounts"
	"agentuser/internal/root/sandbox"
	"agentuser/internal/sys/layout"
)

func summarize(p *record.Project) control.Project {
	return control.Project{Name: p.Name, Account: p.Account(), UID: p.UID, Owner: p.Owner, Dir: p.Dir, Ownership: p.Ownership}
}

func (s *Server) list(c *call, _ control.None) ([]control.Project, error) {
	all, err := record.All()
	if err != nil { // `audit` reports it; the other projects go on
		slog.Warn("some records are unreadable", "error", err)
	}
	projects := []control.Project{}
	for _, p := range all {
		if belongs(c.user, p) {
			projects = append(projects, summarize(p))
		}
	}
	return projects, nil
}

func (s *Server) show(c *call, project string) (control.Details, error) {
	p, err := s.member(c, project)
	if err != nil {
		return control.Details{}, err
	}
	r, err := s.rulesOf(p)
	if err != nil {
		return control.Details{}, err
	}
	secrets, err := secretsOf(p).List()
	if err != nil {
		return control.Details{}, err
	}

	d := control.Details{
		Project: summarize(p), State: p.State, Created: p.Created, Manage: p.ManagedBy(c.user), Policy: layout.Policy(p.Name),
		Members: []string{}, Covers: []mounts.Cover{}, Secrets: []string{}, Warnings: []string{},
		Files:   grants(sandbox.Describe(p, "", r.Resolved)),
		Network: control.Network{Mode: r.Network.Mode, Hosts: texts(r.Network.Allow), Deny: texts(r.Network.Deny)},
		Session: control.SessionOptions{Linger: r.Session.Linger, Nested: r.Session.Nested, Record: r.Session.Record},
		Limits:  control.Limits(r.Limits),
	}
	written := r.written.Network.Allow
	if written == nil {
		written = r.config.Defaults.Network.Allow
	}
	d.Network.Allow = append([]string{}, written...)
	for _, user := range p.Users {
		d.Members = append(d.Members, user.Name)
	}
	for _, group := range p.Groups {
		d.Members = append(d.Members, "@"+group.Name)
	}
	for _, path := range r.Files.Hide {
		d.Covers = append(d.Covers, mounts.Cover{Path: filepath.Join(p.Dir, path), Kind: mounts.Hide})
	}
	for _, path := range r.Files.Protect {
		d.Covers = append(d.Covers, mounts.Cover{Path: filepath.Join(p.Dir, path), Kind: mounts.ReadOnly})
	}
	for _, secret := range secrets {
		d.Secrets = append(d.Secrets, secret.Name)
		d.Network.Hosts = append(d.Network.Hosts, secret.Hosts...)
	}
	for _, excess := range r.excesses {
		d.Warnings = append(d.Warnings, excess.Message)
	}
	return d, nil
}

func grants(d *sandbox.Description) []control.Grant {
	var list []control.Grant
	add := func(access control.Access, paths ...string) {
		for _, path := range paths {
			if path != "" {
				list = append(list, control.Grant{Path: path, Access: access})
			}
		}
	}
	add(control.Write, d.Project.Dir, d.Project.GitCommonDir)
	add(control.Write, d.Write...)
	add(control.Read, d.Read...)
	add(control.Device, d.Devices...)
	return list
}

func texts[T fmt.Stringer](values []T) []string {
	list := make([]string, len(values))
	for i, value := range values {
		list[i] = value.String()
	}
	return list
}
