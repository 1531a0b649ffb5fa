package audit

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"agentuser/acl"
	"agentuser/internal/admin/provision"
	"agentuser/internal/admin/writes"
	"agentuser/internal/model/record"
	"agentuser/internal/root/projectdir"
	"agentuser/internal/root/store"
	"agentuser/internal/sys/pathinfo"
	"agentuser/internal/sys/people"
	"agentuser/internal/sys/safepath"
	"agentuser/internal/sys/safetext"
)

func (s *survey) checkTrees(ctx context.Context, p *record.Project, owner people.User) {
	for _, path := range p.Trees() {
		isWritePath := slices.Contains(p.Granted, path)
		if move := projectdir.Moved(p, path, owner); move != nil && !isWritePath {
			found := ""
			if move.To != "" {
				found = ", and is now at " + move.To
			}
			s.add(Warning, p.Name, "folder", "its folder %s was moved or deleted%s", path, found).remedy("%s", move.Remedy(p.Name))
			continue
		}
		root, err := provision.OpenAs(owner, path)
		switch {
		case safepath.IsGone(err) && isWritePath:
			// A write path need not exist.
		case err != nil:
			s.addError(p.Name, "folder", err)
		default:
			if err := (tree{s, p, owner, path}).check(ctx, root); err != nil {
				s.addError(p.Name, "folder", err)
			}
			_ = root.Close()
		}
	}
}

// tree is one of the folders that a project's agent was granted.
type tree struct {
	*survey
	project *record.Project
	owner   people.User
	path    string
}

func (t tree) check(ctx context.Context, root *os.File) error {
	p := t.project
	isWritePath := slices.Contains(p.Granted, t.path)
	var st unix.Stat_t
	if err := unix.Fstat(int(root.Fd()), &st); err != nil {
		return err
	}
	if st.Uid != p.OwnerUID && !isWritePath {
		t.add(Warning, p.Name, "folder", "its folder %s now belongs to uid %d, not to %s", t.path, st.Uid, p.Owner).
			remedy("Give it back, or run: agentuser deprovision %s", p.Name)
		return nil
	}
	granted, err := projectdir.Admits(p, root)
	if err != nil {
		return err
	}
	check := acl.Check
	if p.Ownership == record.Mapped && !isWritePath {
		check = acl.CheckMark
	}
	report, err := check(ctx, root, provision.Parties(p), t.isStranger)
	if err != nil {
		return err
	}
	t.reportGrant(report, granted || isWritePath)
	t.reportSurplus(report.Surplus)
	t.reportForeign(report)
	t.list(Warning, "stray-file", "files of other agents, or of sudo or containers", report.AgentOwned, "Delete them, or give them to a person.")
	t.list(Warning, "setuid", "setuid or setgid files", report.SetID, "Find out who made them, then run on each: chmod ug-s FILE")
	t.list(Warning, "hard-link", "files with hard links outside the project", report.OutsideLinks,
		"Replace them with copies (pnpm: package-import-method=copy; uv: UV_LINK_MODE=copy).")
	t.list(Warning, "unchecked", "entries that could not be examined", report.Failed, "Look at them by hand.")
	return nil
}

// isStranger reports whether uid is an agent with no business in this tree. Two
// projects meet in a worktree's common directory and in shared write paths.
func (t tree) isStranger(uid uint32) bool {
	other := t.byUID[uid]
	if other == nil {
		return t.isAgent(uid)
	}
	return !slices.ContainsFunc(other.Trees(), func(path string) bool {
		return safepath.Within(path, t.path) || safepath.Within(t.path, path)
	})
}

func (t tree) list(severity Severity, check, what string, l acl.Listing, remedy string) {
	if l.Count > 0 {
		t.add(severity, t.project.Name, check, "%s: %s", what, describe(t.path, l)).remedy("%s", remedy)
	}
}

func (t tree) reportGrant(report acl.Report, rootGranted bool) {
	p := t.project
	for _, gap := range []struct {
		check, state string
		acl.Listing
	}{{"acl-missing", "missing", report.Missing}, {"acl-masked", "masked", report.Masked}} {
		if gap.Count == 0 {
			continue
		}
		effect := ""
		if !rootGranted && slices.Contains(gap.Paths, ".") {
			effect = "; no session can start"
		}
		t.add(Warning, p.Name, gap.check, "the ACL entry of %s is %s on %s%s", p.Account(), gap.state, describe(t.path, gap.Listing), effect).
			fixedBy(t.locked(func(ctx context.Context) error {
				_, err := provision.Grant(ctx, p, t.owner, t.path)
				return err
			})).remedy("Run: agentuser provision %s", p.Name)
	}
}

// reportSurplus is about entries that an earlier release made, or that were copied from the
// folder. They give the agent nothing that it lacks, but they change modes and override the umask.
func (t tree) reportSurplus(surplus acl.Listing) {
	if p := t.project; surplus.Count > 0 {
		t.add(Info, p.Name, "acl-surplus", "with mapped ownership, %s needs no ACL entries on %s", p.Account(), describe(t.path, surplus)).
			fixedBy(t.locked(func(ctx context.Context) error { return provision.Narrow(ctx, p, t.owner) })).
			remedy("Run: agentuser audit %s --fix", p.Name)
	}
}

func (t tree) reportForeign(report acl.Report) {
	if report.Foreign.Count == 0 {
		return
	}
	var names []string
	for _, uid := range report.ForeignUIDs {
		name, _ := t.agent(uid)
		names = append(names, name)
	}
	t.add(Warning, t.project.Name, "acl-foreign", "foreign ACL entries for %s are on %s", strings.Join(names, " and "), describe(t.path, report.Foreign)).
		fixedBy(t.locked(func(ctx context.Context) error {
			root, err := provision.OpenAs(t.owner, t.path)
			if err != nil {
				return err
			}
			defer root.Close()
			for _, uid := range report.ForeignUIDs {
				_, failure := acl.Revoke(ctx, root, agentAlone(uid), acl.Options{})
				err = errors.Join(err, failure)
			}
			return err
		})).remedy("Remove them with: setfacl -R -P -x u:UID,d:u:UID FOLDER")
}

func agentAlone(uid uint32) acl.Parties { return acl.Parties{Agent: acl.ID{UID: uid, GID: uid}} }

// locked keeps a repair from running beside, or after, the project's removal.
func (t tree) locked(fix func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		unlock, err := writes.LockTrees(t.project.Name)
		if err != nil {
			return err
		}
		defer unlock()
		if now, err := store.Load(t.project.Name); err != nil || now.UID != t.project.UID || now.State != record.Ready || now.Ownership != t.project.Ownership {
			return errors.Join(err, errors.New("the project is being removed or changed"))
		}
		return fix(ctx)
	}
}

// describe names the first of a listing's paths, which are relative to root.
func describe(root string, l acl.Listing) string {
	const most = 5
	var paths []string
	for _, path := range l.Paths[:min(len(l.Paths), most)] {
		paths = append(paths, filepath.Join(root, path))
	}
	if rest := l.Count - int64(len(paths)); rest > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(paths, ", "), rest)
	}
	return strings.Join(paths, ", ")
}

// checkParents looks for agents' entries on the folders above the projects.
// Provisioning puts none there.
func (s *survey) checkParents(projects []*record.Project) {
	seen := map[string]bool{}
	for _, p := range projects {
		for dir := filepath.Dir(p.Dir); !seen[dir]; dir = filepath.Dir(dir) {
			seen[dir] = true
			uids, err := namedUsers(dir)
			if err != nil && !safepath.IsGone(err) && !errors.Is(err, acl.ErrUnsupported) && !errors.Is(err, os.ErrPermission) {
				s.addError(p.Name, "acl-parent", err)
			}
			for _, uid := range uids {
				if s.isAgent(uid) && !s.grantCovers(uid, dir) {
					s.reportParent(p, dir, uid)
				}
			}
		}
	}
}

func (s *survey) reportParent(below *record.Project, dir string, uid uint32) {
	account, project := s.agent(uid)
	if project == "" || !s.concerns(project) {
		project = below.Name
	}
	s.add(Warning, project, "acl-parent", "%s has an ACL entry on %s, a parent of a project's folder", account, dir).
		fixedBy(func(context.Context) error {
			f, err := safepath.OpenExact(dir)
			if err != nil {
				return err
			}
			defer f.Close()
			return acl.RevokeOne(f, agentAlone(uid))
		}).remedy("Run: setfacl -x u:%d,d:u:%[1]d %s", uid, safetext.Shell(dir))
}

func (s *survey) grantCovers(uid uint32, path string) bool {
	p := s.byUID[uid]
	return p != nil && pathinfo.WithinAny(path, p.Trees()...)
}

// namedUsers reads the ACLs at a path that holds no link.
func namedUsers(path string) ([]uint32, error) {
	f, err := safepath.OpenExact(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return acl.Users(f)
}
