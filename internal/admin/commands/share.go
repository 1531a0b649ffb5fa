package commands

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"agentuser/internal/admin/writes"
	"agentuser/internal/model/api"
	"agentuser/internal/model/control"
	"agentuser/internal/model/journal"
	"agentuser/internal/model/keeperapi"
	"agentuser/internal/model/record"
	"agentuser/internal/root/store"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/people"
	"agentuser/internal/sys/task"
)

// maxMembers bounds each of a project's two lists.
const maxMembers = 256

// roster returns the list that a user, or a group written with @, belongs in.
func roster(p *record.Project, member string) (list *[]record.Member, name string, group bool) {
	if name, ok := strings.CutPrefix(member, "@"); ok {
		return &p.Groups, name, true
	}
	return &p.Users, member, false
}

func (c *command) share(sharing api.Sharing) (result api.Shared, err error) {
	err = c.change(func() error {
		p := c.Project
		list, name, group := roster(p, sharing.Member)
		member, err := lookUpMember(c, name, group)
		if err != nil {
			return err
		}
		if slices.Contains(*list, member) || !group && member.ID == p.OwnerUID {
			return nil
		}
		*list = slices.DeleteFunc(*list, func(m record.Member) bool { return m.Name == member.Name }) // an earlier namesake
		if len(*list) >= maxMembers {
			return hint.Errorf("%s has %d members, which is the limit", p.Name, maxMembers).Next("Share it with a group instead.")
		}
		*list = append(*list, member)
		if err := writes.Save(p); err != nil {
			return err
		}
		result.Changed = true
		c.log(journal.Entry{Kind: journal.Share, Action: "share", Items: []string{sharing.Member}})
		return nil
	})
	return result, err
}

func lookUpMember(c *command, name string, group bool) (member record.Member, err error) {
	if group {
		var g people.Group
		g, err = people.GroupByName(c.ctx, name)
		member = record.Member{Name: g.Name, ID: g.GID}
	} else {
		var u people.User
		u, err = people.ByName(c.ctx, name)
		member = record.Member{Name: u.Name, ID: u.UID}
	}
	switch {
	case errors.Is(err, people.ErrUnknown):
		err = hint.Errorf("%w", err).Next("Give a login name, or a group's name after @.")
	case strings.HasPrefix(member.Name, layout.AccountPrefix), slices.Contains(layout.ServiceUsers(), member.Name):
		err = hint.Errorf("%s is one of agentuser's own accounts", member.Name).Next("Share the project with a person.")
	}
	return member, err
}

func (c *command) unshare(sharing api.Sharing) (result api.Shared, err error) {
	var changed *record.Project
	err = c.change(func() error {
		p := c.Project
		list, name, group := roster(p, sharing.Member)
		i := slices.IndexFunc(*list, func(m record.Member) bool { return m.Name == name })
		if i < 0 && !group && name == p.Owner {
			return hint.Errorf("%s owns %s", name, p.Name).Next("To remove the project: sudo agentuser deprovision %s", p.Name)
		} else if i < 0 {
			return hint.Errorf("%s is not shared with %.64q by name", p.Name, sharing.Member).Next("See its members with: agentuser show %s", p.Name)
		}
		*list = slices.Delete(*list, i, i+1)
		if err := writes.Save(p); err != nil {
			return err
		}
		changed = p
		c.log(journal.Entry{Kind: journal.Share, Action: "unshare", Items: []string{sharing.Member}})
		return nil
	})
	if err != nil {
		return result, err
	}
	_, unordered := c.await()
	_, result.Ended, err = expel(c.lasting, &c.users, changed, true)
	if err = cmp.Or(err, unordered); err != nil {
		err = hint.Errorf("%s is no longer shared with them, but their sessions may go on: %w", changed.Name, err).Next("%s", hint.Of(err))
	}
	result.Changed = true
	return result, err
}

// expel ends the sessions and connections of those who are no longer members, and
// returns who stays and the number of sessions. With doubt, so go those of people
// whom a directory server cannot be asked about just now.
func expel(ctx context.Context, users *people.Cache, p *record.Project, doubt bool) (staying []people.User, ended int, err error) {
	status, err := keeperapi.Ask(ctx, p.Name, keeperapi.Look, control.None{})
	var outsiders []uint32
	for _, uid := range status.People {
		user, unsure := users.ByUID(ctx, uid)
		member := false
		if unsure == nil {
			member, unsure = store.HasMember(ctx, users, p, user)
		}
		switch {
		case member:
			staying = append(staying, user)
		case unsure == nil || doubt || errors.Is(unsure, people.ErrUnknown):
			outsiders = append(outsiders, uid)
		default:
			err = errors.Join(err, unsure)
		}
	}
	if len(outsiders) == 0 {
		return staying, 0, err
	}
	ids, stopErr := keeperapi.Ask(ctx, p.Name, keeperapi.Stop, keeperapi.Stopping{People: outsiders, Why: "the project is no longer shared with you"})
	return staying, len(ids), errors.Join(err, stopErr)
}

// expelFrom is job.Expel.
func expelFrom(ctx context.Context, _ *task.Call, project string) ([]people.User, error) {
	p, err := store.Load(project)
	if err != nil {
		return nil, err
	}
	staying, _, err := expel(ctx, new(people.Cache), p, false)
	return staying, err
}
