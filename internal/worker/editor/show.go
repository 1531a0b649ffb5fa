package editor

import (
	"fmt"
	"path/filepath"
	"slices"

	"agentuser/internal/model/api"
	"agentuser/internal/model/control"
	"agentuser/internal/model/cover"
	"agentuser/internal/model/netrule"
	"agentuser/internal/model/policy"
	"agentuser/internal/model/record"
	"agentuser/internal/model/settings"
	"agentuser/internal/sys/layout"
)

func (req *request) show(string) (settings.Details, error) {
	p := req.Project
	r, err := rulesOf(req.Stored)
	if err != nil {
		return settings.Details{}, err
	}
	secrets, err := secretsOf(req.Stored)
	if err != nil {
		return settings.Details{}, err
	}

	d := settings.Details{
		Project: api.Summarize(p), State: p.State, Created: p.Created, Manage: req.Manage, Policy: layout.Policy(p.Name),
		Members: []string{}, Covers: []cover.Cover{}, Secrets: []string{}, Warnings: append([]string{}, r.warnings...),
		Files: grants(p, r.Files),
		Network: settings.Network{
			Mode: r.Network.Mode, Allow: r.lists().Allow, ReadOnly: r.lists().ReadOnly, Deny: texts(r.Network.Deny),
			Hosts: texts(r.Network.Allow), ReadOnlyHosts: texts(r.Network.ReadOnly), Downloads: append([]netrule.Download{}, r.Network.Downloads...),
		},
		Git: r.Git, Commands: r.Commands,
		Session: settings.SessionOptions{
			Linger: r.Session.Linger, Nested: r.Session.Nested, Sudo: r.Session.Sudo, Containers: r.Session.Containers,
			Record: r.Session.Record, Checkpoint: r.Session.Checkpoint,
		},
		Limits: control.Limits(r.Limits),
	}
	for _, host := range d.Network.ReadOnlyHosts {
		if !slices.Contains(d.Network.Hosts, host) {
			d.Network.Hosts = append(d.Network.Hosts, host)
		}
	}
	for _, caution := range r.cautions(p.Name) {
		if !slices.Contains(d.Warnings, caution) {
			d.Warnings = append(d.Warnings, caution)
		}
	}
	for _, user := range p.Users {
		d.Members = append(d.Members, user.Name)
	}
	for _, group := range p.Groups {
		d.Members = append(d.Members, "@"+group.Name)
	}
	for _, path := range r.Files.Hide {
		d.Covers = append(d.Covers, cover.Cover{Path: filepath.Join(p.Dir, path), Kind: cover.Hide})
	}
	for _, path := range r.Files.Protect {
		d.Covers = append(d.Covers, cover.Cover{Path: filepath.Join(p.Dir, path), Kind: cover.ReadOnly})
	}
	for _, secret := range secrets.List() {
		d.Secrets = append(d.Secrets, secret.Name)
		d.Network.Hosts = append(d.Network.Hosts, secret.Hosts...)
	}
	return d, nil
}

func (req *request) networkRules(string) (netrule.Set, error) {
	r, err := rulesOf(req.Stored)
	if err != nil {
		return netrule.Set{}, err
	}
	secrets, err := secretsOf(req.Stored)
	if err != nil {
		return netrule.Set{}, err
	}
	set := r.hosts()
	set.Secret = policy.Rules(secrets.Hosts())
	return set, nil
}

func grants(p *record.Project, files policy.Files) []settings.Grant {
	var list []settings.Grant
	add := func(access settings.Access, paths ...string) {
		for _, path := range paths {
			if path != "" {
				list = append(list, settings.Grant{Path: path, Access: access})
			}
		}
	}
	add(settings.Write, p.Dir, p.GitCommonDir)
	add(settings.Write, files.Write...)
	add(settings.Read, files.Read...)
	add(settings.Device, files.Devices...)
	return list
}

func texts[T fmt.Stringer](values []T) []string {
	list := make([]string, len(values))
	for i, value := range values {
		list[i] = value.String()
	}
	return list
}
