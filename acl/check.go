package acl

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// Check compares a tree with what Grant would make of it, and changes nothing.
// isAgent says which users are agents, and is called from many goroutines.
//
// It fills Missing and Masked, which Grant repairs; Foreign and AgentOwned, for
// the entries and files of other agents; and all that Grant fills.
func Check(ctx context.Context, root *os.File, who Parties, isAgent func(uid uint32) bool) (Report, error) {
	s := &survey{who: who}
	agent := who.Agent.UID
	foreign := func(uid uint32) bool { return uid != agent && isAgent(uid) }
	s.visit = func(n *node) error {
		if foreign(n.stat.Uid) {
			s.list(&s.report.AgentOwned, n)
		}
		if !s.eligible(n) {
			return s.inspect(n, foreign)
		}
		c, err := s.plan(n)
		if err != nil {
			return err
		}
		s.spotForeign(n, c.access, c.def, foreign)
		switch {
		case !c.access.has(tagUser, agent) || n.isDir() && !c.def.has(tagUser, agent):
			s.list(&s.report.Missing, n)
		case c.newAccess.effective(agent)&^c.access.effective(agent) != 0,
			c.newDef.effective(agent)&^c.def.effective(agent) != 0:
			s.list(&s.report.Masked, n)
		}
		return nil
	}
	err := s.start(ctx, root)
	return s.result(), err
}

// Find searches one mount for traces of agents: it fills Foreign with entries whose
// ACLs name one, and AgentOwned with those that belong to one. It passes over the
// folders, relative to root, for which skip holds. Both functions are called from
// many goroutines. The filesystem need not have ACLs.
func Find(ctx context.Context, root *os.File, isAgent func(uid uint32) bool, skip func(dir string) bool) (Report, error) {
	w := &walker{pathOnly: true} // opening every file of a machine would disturb it
	w.visit = func(n *node) error {
		if n.parent != nil && n.isDir() && skip(n.path()) {
			return fs.SkipDir
		}
		if isAgent(n.stat.Uid) {
			w.list(&w.report.AgentOwned, n)
		}
		if err := w.inspect(n, isAgent); !errors.Is(err, ErrUnsupported) {
			return err
		}
		return nil
	}
	err := w.run(ctx, root)
	return w.result(), err
}

// inspect reads n's ACLs for spotForeign.
func (w *walker) inspect(n *node, foreign func(uint32) bool) error {
	if n.is(unix.S_IFLNK) {
		return nil
	}
	access, def, err := n.lists()
	w.spotForeign(n, access, def, foreign)
	return err
}

func (w *walker) spotForeign(n *node, access, def list, foreign func(uint32) bool) {
	uids := slices.DeleteFunc(namedUsers(access, def), func(uid uint32) bool { return !foreign(uid) })
	if len(uids) == 0 {
		return
	}
	w.list(&w.report.Foreign, n)
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, uid := range uids {
		if at, known := slices.BinarySearch(w.report.ForeignUIDs, uid); !known {
			w.report.ForeignUIDs = slices.Insert(w.report.ForeignUIDs, at, uid)
		}
	}
}
