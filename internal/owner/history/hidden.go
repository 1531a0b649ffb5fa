package history

import (
	"errors"
	"slices"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/change"
	"agentuser/internal/model/record"
	"agentuser/internal/owner/snapshot"
	"agentuser/internal/sys/tree"
)

func (c *comparison) isHidden(path change.Path) bool {
	return path.Within(c.now.Hide...) || path.Within(c.then.Hide...)
}

// shows reports whether the caller may know of a path. A member may know what the agent can read.
func (c *comparison) shows(path change.Path) bool {
	if c.Manages {
		return true
	} else if c.isHidden(path) {
		return false
	}
	for ; path != ""; path = path.Parent() {
		for _, st := range []*state{c.now, c.then} {
			if e, err := c.saved(st).find(path); err != nil || c.isPrivate(e) {
				return false
			}
		}
	}
	return true
}

// isPrivate errs towards true. With `acl` ownership, the group's bits are the mask of the agent's entry.
func (c *comparison) isPrivate(e snapshot.Entry) bool {
	const everybody, group = 0o004, 0o040
	switch p := c.Project; {
	case e.Kind != tree.File && e.Kind != tree.Folder, e.Mode&everybody != 0:
		return false
	case p.Ownership == record.Mapped:
		return e.UID != p.OwnerUID
	case e.UID == p.UID:
		return false
	default:
		neverGranted := e.Kind == tree.File && (e.Links > 1 || e.Mode&(unix.S_ISUID|unix.S_ISGID) != 0)
		return e.UID != p.OwnerUID || e.Mode&group == 0 || neverGranted
	}
}

// hiddenSince returns the objects of the files that have been hidden since the
// checkpoint, so that one which had another name then does not show under that.
func (c *comparison) hiddenSince() (map[snapshot.Digest]bool, error) {
	secrets := map[snapshot.Digest]bool{}
	var add func(e snapshot.Entry) error
	add = func(e snapshot.Entry) error {
		if e.Kind == tree.File && e.Size > 0 && e.Holds() {
			secrets[e.Object] = true
		}
		listing, err := c.objects.Listing(e.Listing())
		for _, inside := range listing {
			err = errors.Join(err, add(inside))
		}
		return err
	}
	for _, path := range c.now.Hide {
		if slices.Contains(c.then.Hide, path) {
			continue // or a member could test guesses at its content
		}
		for _, st := range append(c.index.checkpoints(), c.now) {
			e, err := c.saved(st).find(path)
			if err := errors.Join(err, add(e)); err != nil {
				return nil, err
			}
		}
	}
	return secrets, nil
}
