package provision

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
	"agentuser/internal/admin/records"
	"agentuser/internal/admin/writes"
	"agentuser/internal/model/record"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/people"
	"agentuser/internal/sys/safepath"
	"agentuser/internal/sys/safetext"
	"agentuser/internal/sys/tree"
)

// This file gives a project's folder to a new owner.

// locate finds the project's folder, which an admin may have moved to wish. Unless
// the admin names it, it must be the very folder that was provisioned: somebody who
// can rename folders there could have put another of the old owner's in its place.
//
// After the admin has moved the folder to another filesystem, a draft's changes to files
// that checkpoints leave out count as conflicts.
func (h *Handover) locate(p *record.Project, wish string) (st unix.Statx_t, err error) {
	nameIt := fmt.Sprintf("Say where it is with: sudo agentuser transfer %s %s --dir FOLDER. Or run: sudo agentuser deprovision %[1]s", p.Name, h.To.Name)
	places := []string{p.Dir, wish}
	if p.Transfer != nil {
		places = append(places, p.Transfer.Dir)
	}
	for _, h.Dir = range places {
		switch st, err = statExact(h.Dir); {
		case safepath.IsGone(err):
			continue
		case err != nil:
			return st, err
		case h.Dir != wish && st.Ino != provisionedInode(p):
			return st, hint.Errorf("%s may not be the folder that was provisioned, as it lacks the agent's ACL entry", h.Dir).Next("%s", nameIt)
		case st.Mode&unix.S_IFMT != unix.S_IFDIR || st.Uid != p.OwnerUID && st.Uid != h.To.UID:
			return st, hint.Errorf("%s is not a folder of %s or %s", h.Dir, p.Owner, h.To.Name).Next("Give it to one of them with chown.")
		}
		return st, nil
	}
	return st, hint.Errorf("the folder %s was moved or deleted", p.Dir).Next("%s", nameIt)
}

// provisionedInode returns 0 if the folder cannot be told from another.
func provisionedInode(p *record.Project) uint64 {
	if p.State == record.Transferring {
		return p.Inode
	}
	root, err := safepath.OpenExact(p.Dir)
	if err != nil {
		return 0
	}
	defer root.Close()
	if users, _ := acl.Users(root); !slices.Contains(users, p.UID) {
		return 0
	}
	info, _ := tree.StatFile(root)
	return info.Inode
}

// chooseDestination sets where the folder is and is to be. It stays if the successor
// can reach it and the old owner has no hold on the way to it. Otherwise it moves
// into the successor's home.
func (h *Handover) chooseDestination(ctx context.Context, p *record.Project, others []*record.Project, wish string) error {
	source, err := h.locate(p, wish)
	if err != nil {
		return err
	}
	switch h.inode, h.NewDir = source.Ino, wish; {
	case wish != "":
	case p.Transfer != nil && p.Transfer.To == memberOf(h.To):
		h.NewDir = p.Transfer.Dir
	case mayStay(h.Dir, p.OwnerUID, h.To):
		h.NewDir = h.Dir
	default:
		h.NewDir = freePlace(withoutLinks(h.To.Home), p)
	}
	byHand := fmt.Sprintf("Choose a place, moving the folder there yourself if need be, and run: sudo agentuser transfer %s %s --dir FOLDER", p.Name, h.To.Name)
	above := filepath.Dir(h.NewDir)
	parent, err := statExact(above)
	switch _, free := os.Lstat(h.NewDir); {
	case err != nil:
		return hint.Errorf("%s is missing, or leads through a link", above).Next("%s", byHand)
	case !reaches(h.To, above+"/.") || safetext.Line(h.NewDir) != h.NewDir:
		return hint.Errorf("%s cannot use %s", h.To.Name, h.NewDir).Next("%s", byHand)
	case h.NewDir != h.Dir && free == nil:
		return hint.Errorf("%s exists, and so does %s", h.NewDir, h.Dir).Next("%s", byHand)
	case h.NewDir != h.Dir && parent.Mnt_id != source.Mnt_id:
		return hint.Errorf("%s and %s are on different mounts", h.Dir, above).Next("%s", byHand)
	}
	moved := *p
	moved.Dir = h.NewDir
	return errors.Join(checkPlace(ctx, folder{path: h.NewDir, uid: h.To.UID}, h.To), checkOverlap(&moved, others, Root("").User))
}

// statExact looks, as root, at a path that must hold no link.
func statExact(path string) (st unix.Statx_t, err error) {
	f, err := safepath.OpenExact(path)
	if err != nil {
		return st, err
	}
	defer f.Close()
	err = unix.Statx(int(f.Fd()), "", unix.AT_EMPTY_PATH, unix.STATX_BASIC_STATS|unix.STATX_MNT_ID, &st)
	return st, err
}

func reaches(user people.User, path string) bool {
	f, err := OpenAs(user, path)
	if err == nil {
		_ = f.Close()
	}
	return err == nil
}

func ownsFolder(user people.User, path string) bool {
	st, err := statExact(path)
	return err == nil && st.Uid == user.UID && reaches(user, path)
}

// mayStay is false in the old owner's home, which is likely to be deleted.
func mayStay(path string, owner uint32, to people.User) bool {
	for dir := filepath.Dir(path); dir != "/" && owner != 0; dir = filepath.Dir(dir) {
		if st, err := statExact(dir); err != nil || st.Uid == owner && st.Uid != to.UID {
			return false
		}
	}
	return reaches(to, path)
}

// freePlace returns a path in home that has nothing yet. The old owner chose the
// project's name, and one such as "bin" must not come to mean something there.
func freePlace(home string, p *record.Project) string {
	first := filepath.Join(home, p.Name+".from-"+filepath.Base(p.Owner))
	for path, n := first, 2; ; path, n = fmt.Sprint(first, ".", n), n+1 {
		if _, err := os.Lstat(path); err != nil {
			return path
		}
	}
}

// giveFolder moves the folder as p.Transfer says, unless that has been done, and
// makes the old owner's files in it the successor's.
func (pr Provisioner) giveFolder(ctx context.Context, p *record.Project, to people.User) (acl.Report, error) {
	dir := p.Transfer.Dir
	if dir != p.Dir {
		if err := move(p.Dir, dir); err != nil {
			return acl.Report{}, hint.Errorf("move %s to %s: %w", p.Dir, dir, err).Next("Move it yourself, and add: --dir FOLDER")
		}
	}
	root, err := OpenAs(to, dir)
	if err != nil {
		return acl.Report{}, err
	}
	defer root.Close()
	if info, err := tree.StatFile(root); err != nil || info.Inode != p.Inode {
		return acl.Report{}, errors.Join(err, fmt.Errorf("%s has been replaced", dir))
	}
	return acl.Transfer(ctx, root, Parties(p).Owner, acl.ID{UID: to.UID, GID: to.GID}, acl.Options{Progress: pr.Progress})
}

// move follows no link on either side, and replaces nothing.
func move(from, to string) error {
	source, sourceErr := safepath.OpenExact(filepath.Dir(from))
	target, targetErr := safepath.OpenExact(filepath.Dir(to))
	defer source.Close()
	defer target.Close()
	if err := errors.Join(sourceErr, targetErr); err != nil {
		return err
	}
	return unix.Renameat2(int(source.Fd()), filepath.Base(from), int(target.Fd()), filepath.Base(to), unix.RENAME_NOREPLACE)
}

func mappable(p *record.Project, owner people.User) bool {
	root, err := OpenAs(owner, p.Dir)
	if err != nil {
		return false
	}
	defer root.Close()
	return CheckMappable(p, root) == nil
}

// followRepository tells the projects that are worktrees of one that has moved from one folder to another.
func followRepository(from, to string) error {
	all, _ := records.All() // a damaged record has no sessions
	for _, other := range all {
		if from == to || !safepath.Within(other.GitCommonDir, from) {
			continue
		}
		if _, err := writes.Update(other.Name, func(p *record.Project) error {
			p.GitCommonDir = to + strings.TrimPrefix(other.GitCommonDir, from)
			return nil
		}); err != nil {
			return err
		}
	}
	return nil
}
