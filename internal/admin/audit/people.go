package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"agentuser/internal/admin/provision"
	"agentuser/internal/model/record"
	"agentuser/internal/sys/people"
)

// checkPeople finds what is left of those who no longer have their account.
func (s *survey) checkPeople(ctx context.Context) {
	all, err := provision.AllHoldings(s.projects)
	if err != nil {
		s.addError(s.opts.Project, "departed", err)
	}
	for who, h := range all {
		if s.opts.Project != "" && !slices.Contains(slices.Concat(h.Projects, h.Shares), s.opts.Project) {
			continue
		}
		switch _, err := s.users.Person(ctx, who.Name, who.ID); {
		case errors.Is(err, people.ErrUnknown):
			argument := who.Name
			if _, err := s.users.ByName(ctx, who.Name); err == nil { // that would take the namesake too
				argument = fmt.Sprint(who.ID)
			}
			renamed := ""
			if holder, err := s.users.ByUID(ctx, who.ID); err == nil {
				renamed = fmt.Sprintf("If %s is the same person, provision and share their projects again. If not: ", holder.Name)
			}
			s.add(Warning, s.opts.Project, "departed", "%s (uid %d) no longer has an account, but still has %s", who.Name, who.ID, h).
				remedy("%sagentuser offboard %s. To keep their projects, add: --to USER", cmp.Or(renamed, "Run: "), argument)
		case err != nil:
			s.addError(s.opts.Project, "departed", err)
		}
	}
}

// checkGroups finds shares with groups that are gone, which admit nobody.
func (s *survey) checkGroups(ctx context.Context, p *record.Project) {
	for _, shared := range p.Groups {
		switch group, err := s.users.GroupByName(ctx, shared.Name); {
		case errors.Is(err, people.ErrUnknown) || err == nil && group.GID != shared.ID:
			s.add(Warning, p.Name, "departed", "it is shared with the group %s (gid %d), which is gone", shared.Name, shared.ID).
				remedy("Run: agentuser unshare %s @%s", p.Name, shared.Name)
		case err != nil:
			s.addError(p.Name, "departed", err)
		}
	}
}
