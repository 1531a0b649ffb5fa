package reader

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"agentuser/internal/model/change"
	"agentuser/internal/sys/tree"
)

// maxTexts bounds the text that is held for merges.
const maxTexts = 32 << 20

// file compares a path that is a folder on neither side.
func (c *comparison) file(ctx context.Context, p pair, found change.Change, base change.Base) error {
	if err := readSides(p, &found); err != nil {
		return err
	}
	untouched := isBase(p, found, base)
	if p.new.Kind == tree.File && p.old.Kind == tree.File && base.Kind == tree.File && found.New.Mode == base.Mode {
		found.New.Mode = found.Old.Mode // if that differs, it is the owner's doing
	}
	same := found.Old == found.New
	var err error
	if same && p.new.Kind == tree.File {
		same, err = c.sameContent(p)
	}
	if err == nil && !same && !untouched && base.HasText {
		same, err = c.offerMerge(ctx, p, &found)
	}
	switch {
	case err != nil:
		return err
	case same:
		c.agree(p, found.Text...)
	case !untouched:
		found.Source = c.source(p)
		c.add(found)
	}
	return nil
}

// isBase reports whether the draft has the file or link that it began with, and so has changed nothing.
func isBase(p pair, found change.Change, base change.Base) bool {
	if p.new.Kind != tree.File && p.new.Kind != tree.Link || found.New.Mode != base.Mode || base.Unknown {
		return false
	}
	same, err := base.IsAt(p.newDir, p.new)
	return same && err == nil
}

// offerMerge gives a change its text. It reports whether the project's file has all of it already.
func (c *comparison) offerMerge(ctx context.Context, p pair, found *change.Change) (merged bool, err error) {
	if p.new.Kind != tree.File || p.old.Kind != tree.File || p.new.Size > change.MaxText || c.texts+p.new.Size > maxTexts {
		return false, nil
	}
	name := change.Path(p.path.Name())
	ours, oursErr := change.ReadStart(p.oldDir, name, change.MaxText+1)
	theirs, theirsErr := change.ReadStart(p.newDir, name, change.MaxText+1)
	if err := errors.Join(oursErr, theirsErr); err != nil || int64(len(theirs)) != p.new.Size {
		return false, err
	}
	found.Text, found.HasText, c.texts = theirs, true, c.texts+p.new.Size
	verdict, err := c.bases.Judge(ctx, &c.origins, *found)
	return verdict.Merged && bytes.Equal(verdict.Text, ours) && found.Old.Mode == found.New.Mode, err
}

// source returns where the project has a file that the draft only shows under another name.
func (c *comparison) source(p pair) change.Path {
	origin := change.Origin(c.renamed, p.path)
	if origin == "" || p.new.Kind != tree.File {
		return ""
	}
	if info, err := c.origins.Find(string(origin)); err != nil || change.CopyOf(info) != change.CopyOf(p.new) {
		return ""
	}
	return origin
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
	same, err := c.stream.Equal(a, b, p.new.Size)
	if err != nil {
		return false, fmt.Errorf("read %q: %w", p.path, err)
	}
	return same, nil
}
