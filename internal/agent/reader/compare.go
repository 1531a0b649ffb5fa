package reader

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"slices"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/change"
	"agentuser/internal/model/draftjob"
	"agentuser/internal/sys/tree"
)

// The reader's own reasons for leaving a change out.
const (
	unreadable = "the agent cannot read it"
	tooLong    = "its path is too long"
	notEmptied = "it holds files that are left out"
)

// comparison walks the touched paths of both sides together.
type comparison struct {
	query          Query
	rules          change.Rules
	stamps         change.Stamps
	project, draft *tree.Dir

	whole            change.Set
	touched, stamped map[change.Path][]string // names, by folder
	buffers          [2][32 << 10]byte

	report         change.Report
	reconciliation change.Reconciliation
}

// pair is one path on both sides.
type pair struct {
	path           change.Path
	oldDir, newDir *tree.Dir // that hold it
	old, new       tree.Info
	// whole says that the draft has an entry of its own here and beneath.
	whole bool
	// inNewFolder says that the draft may never have seen the real folder that holds it.
	inNewFolder bool
}

func (c *comparison) compare() error {
	c.whole, c.touched, c.stamped = change.Set{}, map[change.Path][]string{}, map[change.Path][]string{}
	for _, touch := range c.query.Inventory.Touched {
		c.whole[touch.Path] = touch.Whole
		c.touched[touch.Path.Parent()] = append(c.touched[touch.Path.Parent()], touch.Path.Name())
	}
	for path := range c.stamps {
		c.stamped[path.Parent()] = append(c.stamped[path.Parent()], path.Name())
	}
	c.report.Changes = []change.Change{}
	return c.entries("", c.touched[""], pair{oldDir: c.project, newDir: c.draft})
}

// entries compares names in a folder. like has what they share.
func (c *comparison) entries(folder change.Path, names []string, like pair) error {
	for _, name := range names {
		p, before := like, len(c.report.Changes)
		p.path = folder.Join(name)
		p.whole = like.whole || c.whole[p.path]
		if err := c.entry(p); err != nil {
			return err
		}
		if len(c.report.Changes) > change.MaxChanges {
			return change.TooMany()
		}
		if !like.whole && len(c.report.Changes) == before {
			c.reconciliation.Spent = append(c.reconciliation.Spent, p.path)
		}
	}
	return nil
}

func (c *comparison) entry(p pair) error {
	var oldErr, newErr error
	p.old, oldErr = p.oldDir.Stat(p.path.Name())
	p.new, newErr = p.newDir.Stat(p.path.Name())
	stamp, own := c.stamps.Of(p.path)
	found := change.Change{Path: p.path, Old: side(p.old), New: side(p.new), LeftOut: c.rules.LeavesOut(p.path, p.new.Kind)}
	err := errors.Join(oldErr, newErr)
	switch {
	case err != nil:
	case p.old.Kind == tree.Absent && p.new.Kind == tree.Absent:
		c.agree(p)
	case p.new.Kind == tree.Absent && p.inNewFolder && !own && change.NotBefore(cmp.Or(p.old.Born, p.old.Changed), stamp.Since):
		// The owner, or another draft, has made a folder of the same name as this draft's.
	case found.LeftOut == change.IsHidden:
		found.Old, found.New = change.Side{Kind: p.old.Kind}, change.Side{Kind: p.new.Kind}
		c.add(found)
	case found.LeftOut == change.IsGit:
		c.add(found)
	case !p.path.Valid():
		found.Path, found.LeftOut = p.path[:unix.PathMax-1], tooLong
		c.add(found)
	case p.new.Kind != tree.Folder && stamp.Agreed != 0 && stamp.Copy == change.CopyOf(p.new):
		// Applied, and left alone by the draft since. Any difference is the owner's.
	case p.old.Kind == tree.Folder || p.new.Kind == tree.Folder:
		err = c.folder(p, found, stamp)
	default:
		err = c.file(p, found)
	}
	if errors.Is(err, unix.EACCES) {
		found.LeftOut = unreadable
		c.add(found)
		return nil
	}
	return err
}

func side(info tree.Info) change.Side {
	s := change.Side{Kind: info.Kind, Mode: change.Mode(info.Perm())}
	if info.Kind == tree.File {
		s.Size = info.Size
	}
	return s
}

func (c *comparison) add(found change.Change) { c.insert(len(c.report.Changes), found) }

func (c *comparison) insert(at int, found change.Change) {
	switch {
	case found.Old.Kind == tree.Absent:
		found.Status = change.Added
	case found.New.Kind == tree.Absent:
		found.Status = change.Deleted
	default:
		found.Status = change.Modified
	}
	found.Runs = c.rules.Runs(found.Path, found.Old.Kind, found.New.Kind, c.project, c.draft)
	c.report.Changes = slices.Insert(c.report.Changes, at, found)
}

func (c *comparison) agree(p pair) {
	if c.query.Task == draftjob.ReadReconciliation {
		c.reconciliation.Equal = append(c.reconciliation.Equal, change.Agreement{Path: p.path, Copy: change.CopyOf(p.new)})
	}
}

// file compares a path that is a folder on neither side.
func (c *comparison) file(p pair, found change.Change) error {
	if err := readSides(p, &found); err != nil {
		return err
	}
	same := found.Old == found.New
	if same && p.new.Kind == tree.File {
		var err error
		if same, err = c.sameContent(p); err != nil {
			return err
		}
	}
	if same {
		c.agree(p)
	} else {
		c.add(found)
	}
	return nil
}

// readSides fills in the targets of links, and fails for a file that cannot be
// read. Such a file is not even deleted: it may have been moved, and then its
// new name could not be applied.
func readSides(p pair, found *change.Change) error {
	read := func(dir *tree.Dir, s *change.Side) (err error) {
		switch s.Kind {
		case tree.Link:
			var target string
			target, err = dir.Target(p.path.Name())
			s.Target = change.Path(target)
		case tree.File:
			err = unix.Faccessat(dir.FD(), p.path.Name(), unix.R_OK, 0)
		}
		return err
	}
	if err := errors.Join(read(p.oldDir, &found.Old), read(p.newDir, &found.New)); err != nil {
		return fmt.Errorf("read %q: %w", p.path, err)
	}
	return nil
}

// folder compares a path that is a folder on at least one side.
func (c *comparison) folder(p pair, found change.Change, stamp change.Stamp) error {
	if err := readSides(p, &found); err != nil {
		return err
	}
	at := len(c.report.Changes)
	if err := c.descend(p, stamp); err != nil {
		return err
	}
	inside := c.report.Changes[at:]

	// A draft copies a folder merely to hold a changed file, so a difference in
	// the folder itself may be the owner's doing.
	untouched := p.new.Kind == tree.Folder && !p.whole && stamp.Kind == tree.Folder && stamp.Mode == p.new.Perm()
	if stamp.Agreed != 0 {
		untouched = stamp.Copy == change.CopyOf(p.new)
	}
	switch {
	case found.Old == found.New:
		c.agree(p)
	case untouched && (p.old.Kind == tree.Folder || len(inside) == 0):
	default:
		if p.new.Kind != tree.Folder && slices.ContainsFunc(inside, func(c change.Change) bool { return c.LeftOut != "" }) {
			found.LeftOut = notEmptied
		}
		c.insert(at, found)
	}
	return nil
}

func (c *comparison) descend(p pair, stamp change.Stamp) error {
	oldDir, err := p.oldDir.Enter(p.path.Name())
	if err != nil {
		return fmt.Errorf("open %q: %w", p.path, err)
	}
	defer oldDir.Close()
	newDir, err := p.newDir.Enter(p.path.Name())
	if err != nil {
		return fmt.Errorf("open %q: %w", p.path, err)
	}
	defer newDir.Close()
	names := c.touched[p.path]
	if p.whole {
		oldNames, oldErr := oldDir.Names()
		newNames, newErr := newDir.Names()
		if err := errors.Join(oldErr, newErr); err != nil {
			return fmt.Errorf("list %q: %w", p.path, err)
		}
		names = slices.Concat(oldNames, newNames, c.stamped[p.path])
		slices.Sort(names)
		names = slices.Compact(names)
	}
	isNew := newDir != nil && (stamp.Agreed != 0 || change.NotBefore(p.old.Born, stamp.Since))
	return c.entries(p.path, names, pair{oldDir: oldDir, newDir: newDir, whole: p.whole, inNewFolder: p.whole && isNew})
}

func (c *comparison) sameContent(p pair) (bool, error) {
	a, err := p.oldDir.Read(p.path.Name())
	if err != nil {
		return false, fmt.Errorf("read %q: %w", p.path, err)
	}
	defer a.Close()
	b, err := p.newDir.Read(p.path.Name())
	if err != nil {
		return false, fmt.Errorf("read %q: %w", p.path, err)
	}
	defer b.Close()
	for {
		n, errA := io.ReadFull(a, c.buffers[0][:])
		m, errB := io.ReadFull(b, c.buffers[1][:])
		for _, err := range []error{errA, errB} {
			if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
				return false, fmt.Errorf("read %q: %w", p.path, err)
			}
		}
		if same := bytes.Equal(c.buffers[0][:n], c.buffers[1][:m]); !same || errA != nil {
			return same, nil
		}
	}
}

func digest(top *tree.Dir, path change.Path) (string, error) {
	f, err := top.Read(string(path))
	if err != nil {
		return "", fmt.Errorf("read %q: %w", path, err)
	}
	defer f.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, f)
	return fmt.Sprintf("%x", hash.Sum(nil)), err
}
