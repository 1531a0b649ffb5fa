package audit

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"agentuser/acl"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/mounttable"
	"agentuser/internal/sys/safepath"
)

// search is a walk of the local filesystems for traces of agents.
type search struct {
	*survey
	table mounttable.Table
	// places are where agents belong. The checks of each project cover them.
	places map[mounttable.Location]bool
}

func (s *survey) searchFilesystems(ctx context.Context) {
	table, err := mounttable.Read()
	if err != nil {
		s.addError(s.opts.Project, "unchecked", err)
		return
	}
	search := search{survey: s, table: table, places: map[mounttable.Location]bool{}}
	for _, dir := range []string{layout.HomesDir, layout.TmpsDir, layout.DraftsDir, layout.CopiesDir, layout.CheckpointsDir, layout.SystemsDir} {
		if resolved, err := filepath.EvalSymlinks(dir); err == nil {
			search.places[table.Locate(resolved)] = true
		}
	}
	for _, p := range s.projects {
		for _, path := range p.Trees() {
			search.places[table.Locate(path)] = true
		}
	}
	for _, m := range table {
		if isSearched(m) && !search.inPlace(m.Root) && ctx.Err() == nil {
			if err := search.mount(ctx, m); err != nil {
				s.addError(s.opts.Project, "unchecked", err)
			}
		}
	}
}

func (s search) inPlace(l mounttable.Location) bool {
	for !s.places[l] {
		if l.Path == "/" || l.Path == "." {
			return false
		}
		l = l.Join("..")
	}
	return true
}

func (s search) holdsPlace(dir mounttable.Location) bool {
	for place := range s.places {
		if place.Within(dir) {
			return true
		}
	}
	return false
}

func (s search) wanted(uid uint32) bool {
	p := s.byUID[s.holder(uid)]
	return s.isAgent(uid) && (s.opts.Project == "" || p != nil && p.Name == s.opts.Project)
}

func (s search) mount(ctx context.Context, m mounttable.Mount) error {
	root, err := safepath.OpenExact(m.Point)
	if safepath.IsGone(err) {
		return nil // a mount further up hides it
	} else if err != nil {
		return err
	}
	defer root.Close()
	if info, err := root.Stat(); err != nil || !info.IsDir() {
		return err
	}
	report, err := acl.Find(ctx, root, s.wanted, func(dir string) bool { return s.places[m.Root.Join(dir)] })
	if err != nil {
		return err
	}
	// A write path can be a single file, which the walk cannot be told to skip.
	for _, l := range []*acl.Listing{&report.Foreign, &report.AgentOwned} {
		listed := len(l.Paths)
		l.Paths = slices.DeleteFunc(l.Paths, func(path string) bool { return s.places[m.Root.Join(path)] })
		l.Count -= int64(listed - len(l.Paths))
	}
	if report.Foreign.Count > 0 {
		s.reportEntries(m, report)
	}
	if report.AgentOwned.Count > 0 {
		s.add(Warning, s.opts.Project, "stray-file", "agents own files outside their places: %s", s.describeOwned(m, report.AgentOwned)).
			remedy("Find out how they got there, then delete them or give them to a person.")
	}
	if report.Failed.Count > 0 {
		s.add(Info, s.opts.Project, "unchecked", "entries that could not be examined: %s", describe(m.Point, report.Failed)).remedy("Look at them by hand.")
	}
	return nil
}

func (s search) describeOwned(m mounttable.Mount, owned acl.Listing) string {
	text := describe(m.Point, owned)
	if len(owned.Paths) == 0 {
		return text
	}
	var st syscall.Stat_t
	if syscall.Lstat(filepath.Join(m.Point, owned.Paths[0]), &st) == nil && s.isAgent(st.Uid) {
		account, _ := s.agent(st.Uid)
		text += "; the first belongs to " + account
	}
	return text
}

func (s search) reportEntries(m mounttable.Mount, report acl.Report) {
	var accounts []string
	project := s.opts.Project
	for _, uid := range report.ForeignUIDs {
		account, name := s.agent(uid)
		if accounts = append(accounts, account); len(report.ForeignUIDs) == 1 {
			project = name
		}
	}
	s.add(Warning, project, "acl-stray", "ACL entries for %s are outside any project: %s", strings.Join(accounts, " and "), describe(m.Point, report.Foreign)).
		fixedBy(func(ctx context.Context) (err error) {
			for _, path := range report.Foreign.Paths {
				err = errors.Join(err, s.removeEntries(ctx, m, path))
			}
			return err
		}).remedy("Remove them with: setfacl -x u:UID,d:u:UID PATH")
}

// removeEntries takes agents' entries off one path and, as a listing is cut
// short, off all below it too, unless an agent's place lies there.
func (s search) removeEntries(ctx context.Context, m mounttable.Mount, rel string) error {
	f, err := safepath.OpenExact(filepath.Join(m.Point, rel))
	if err != nil {
		return err
	}
	defer f.Close()
	uids, err := acl.Users(f)
	if err != nil {
		return err
	}
	for _, uid := range uids {
		switch {
		case !s.wanted(uid):
		case isDir(f) && !s.holdsPlace(m.Root.Join(rel)):
			_, err = acl.Revoke(ctx, f, agentAlone(uid), acl.Options{})
		default:
			err = acl.RevokeOne(f, agentAlone(uid))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func isDir(f *os.File) bool {
	info, err := f.Stat()
	return err == nil && info.IsDir()
}

// isSearched holds for local filesystems. Read-only mounts are left out: they
// are snapshots, which hold old copies of projects, or second views of a writable one.
func isSearched(m mounttable.Mount) bool {
	return !m.ReadOnly && slices.Contains([]string{
		"bcachefs", "btrfs", "ext2", "ext3", "ext4", "f2fs", "jfs", "nilfs2", "ntfs3", "overlay", "reiserfs", "tmpfs", "xfs", "zfs",
	}, m.FSType)
}
