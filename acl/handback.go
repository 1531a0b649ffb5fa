package acl

import (
	"context"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// HandBack makes the owner the owner of what the agent created below root, and
// grants it to the agent, private or not, so that the agent can go on using it.
// It needs root, and is meant for a time when the agent has no process.
//
// It changes only entries that belong to the agent. No file keeps a setuid or setgid
// bit; a folder keeps setgid only with a group that it inherited. A file that also
// has a name outside the tree stays the agent's, and is listed in OutsideLinks.
func HandBack(ctx context.Context, root *os.File, who Parties, opts Options) (Report, error) {
	if err := who.validate(); err != nil {
		return Report{}, err
	}
	return (&handBack{who: who, grants: true}).walk(ctx, root, opts)
}

// Transfer is HandBack from one person to another. It changes no ACL.
func Transfer(ctx context.Context, root *os.File, from, to ID, opts Options) (Report, error) {
	return (&handBack{who: Parties{Agent: from, Owner: to}}).walk(ctx, root, opts)
}

func (h *handBack) walk(ctx context.Context, root *os.File, opts Options) (Report, error) {
	h.Options, h.pathOnly = opts, true
	h.visit = func(n *node) error {
		if n.stat.Uid != h.who.Agent.UID || !h.wholeInside(n) {
			return nil
		}
		if !h.DryRun {
			if err := h.give(n); err != nil {
				return err
			}
		}
		h.changed.Add(1)
		return nil
	}
	awaitFileClock(time.Now().UnixNano()) // so that no earlier work counts as touched
	err := h.run(ctx, root)
	h.report.OutsideLinks = h.links.outside()
	return h.result(), err
}

type handBack struct {
	walker
	who    Parties
	grants bool // the former owner keeps the use of each entry
	links  linkCount
}

// wholeInside reports whether n has no name outside the tree; of several names, it
// holds for the last. Linking and renaming move the change time, so a name that was
// moved into the walk's way to be counted twice is not counted at all.
func (h *handBack) wholeInside(n *node) bool {
	if n.hasLinks() {
		return !h.touched(n) && h.links.meet(n)
	}
	return h.stillNamed(n)
}

// give changes the owner last, so that a second run finishes what a killed one began.
func (h *handBack) give(n *node) error {
	gid, special := n.stat.Gid, uint32(unix.S_ISUID|unix.S_ISGID)
	if gid == h.who.Agent.GID {
		gid = h.who.Owner.GID
	} else if n.isDir() {
		special = unix.S_ISUID
	}
	if n.stat.Mode&special != 0 {
		if err := unix.Chmod(n.procPath(), n.stat.Mode&0o7777&^special); err != nil {
			return fmt.Errorf("chmod: %w", err)
		}
	}
	if h.grants && !n.is(unix.S_IFLNK) {
		if err := h.keepGranted(n); err != nil {
			return err
		}
	}
	// Should a file have become setuid again by now, the kernel clears that here.
	if err := unix.Fchownat(n.fd, "", int(h.who.Owner.UID), int(gid), unix.AT_EMPTY_PATH|unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return fmt.Errorf("chown: %w", err)
	}
	return nil
}

func (h *handBack) keepGranted(n *node) error {
	access, def, err := n.lists()
	if err != nil {
		return err
	}
	if n.isDir() {
		if err := h.applyDefault(n, change{def: def, newDef: h.who.grantDefault(def, access)}); err != nil {
			return err
		}
	}
	return n.write(accessAttr, h.who.keepAccess(access))
}
