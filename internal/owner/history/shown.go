package history

import (
	"crypto/sha256"
	"fmt"

	"agentuser/internal/model/change"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/tree"
)

// digest stands for all that an undo would replace or remove, by content. It leaves out what git
// does by itself, so that an editor's status or fetch does not void an answer.
func (c comparison) digest() (string, error) {
	c.query.ID = "" // for matters
	hash := sha256.New()
	_, _ = fmt.Fprintln(hash, c.then.ID)
	note := func(s step) {
		switch {
		case s.shown.InGit() && s.Name == "index": // each status may write it anew
			_, _ = fmt.Fprintf(hash, "%q\n", s.shown)
		case s.Old.Kind != tree.File: // a folder's object would count its files' times
			_, _ = fmt.Fprintf(hash, "%q %#v\n", s.shown, sideOf(s.Old))
		default:
			_, _ = fmt.Fprintf(hash, "%q %#v %s\n", s.shown, sideOf(s.Old), s.Old.Object)
		}
	}
	w := c.steps()
	w.spared = func(s step, _ string) {
		if c.opens(s) {
			note(s)
		}
	}
	w.after = func(s step, stays bool) error {
		if !stays && c.matters(s) {
			note(s)
		}
		return nil
	}
	err := w.run(c.sides(c.now, c.then)...)
	return fmt.Sprintf("%x", hash.Sum(nil)), err
}

// checkShown refuses an undo that would do something else than the owner was shown.
func (c *comparison) checkShown() error {
	if c.query.Shown == "" || c.Again {
		return nil
	}
	digest, err := c.digest()
	if err == nil && digest != c.query.Shown {
		return hint.Errorf("nothing was undone: the project %w", change.ErrChanged).
			Next("Look again with: agentuser diff %[1]s --since %[2]s\nThen undo with: agentuser undo %[1]s --to %[2]s", c.Project.Name, c.then.ID)
	}
	return err
}
