package provision

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"agentuser/acl"
	"agentuser/internal/model/record"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/people"
	"agentuser/internal/sys/safepath"
	"agentuser/internal/sys/safetext"
)

// This file gives a project's folder to a new owner.

// chooseDestination returns where the folder is to be. It stays where it is if the
// successor can reach it and the old owner has no hold on the way to it. Otherwise
// it moves into the successor's home.
func chooseDestination(ctx context.Context, p *record.Project, others []*record.Project, to people.User, wish string) (string, error) {
	if wish == "" && p.Transfer != nil {
		wish = p.Transfer.Dir
	}
	byHand := fmt.Sprintf("Move it to where %s can reach it, then run: sudo agentuser transfer %s %s --dir FOLDER", to.Name, p.Name, to.Name)
	source, err := statExact(p.Dir)
	switch {
	case IsGone(err) && wish != "":
		if source, err = statExact(wish); err != nil {
			return "", hint.Errorf("%w", err).Next("Name the folder in full, without links.")
		}
	case IsGone(err):
		return "", hint.Errorf("the folder %s was moved or deleted", p.Dir).Next("Say where it is with: sudo agentuser transfer %s %s --dir FOLDER", p.Name, to.Name)
	case err != nil:
		return "", err
	case wish == p.Dir || wish == "" && mayStay(p, to):
		wish = p.Dir
	default:
		if wish == "" {
			wish = freePlace(withoutLinks(to.Home), p)
		}
		parent, err := statExact(filepath.Dir(wish))
		if _, taken := os.Lstat(wish); err != nil || !errors.Is(taken, fs.ErrNotExist) || parent.Mnt_id != source.Mnt_id {
			return "", hint.Errorf("%s cannot be moved to %s, which must be a new name on the same filesystem", p.Dir, wish).Next("%s", byHand)
		}
	}
	if source.Mode&unix.S_IFMT != unix.S_IFDIR || source.Uid != p.OwnerUID && source.Uid != to.UID {
		return "", hint.Errorf("the project's folder belongs to neither %s nor %s", p.Owner, to.Name).Next("Give it to one of them first.")
	}
	if !reaches(to, filepath.Dir(wish)+"/.") || safetext.Line(wish) != wish {
		return "", hint.Errorf("%s cannot use %s", to.Name, wish).Next("%s", byHand)
	}
	moved := *p
	moved.Dir = wish
	return wish, errors.Join(checkPlace(ctx, folder{path: wish, uid: to.UID}, to), checkOverlap(&moved, others, Root("").User))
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
func mayStay(p *record.Project, to people.User) bool {
	for dir := filepath.Dir(p.Dir); dir != "/" && p.OwnerUID != 0; dir = filepath.Dir(dir) {
		if st, err := statExact(dir); err != nil || st.Uid == p.OwnerUID && st.Uid != to.UID {
			return false
		}
	}
	return reaches(to, p.Dir)
}

// freePlace returns a path in home that has nothing yet. It is named after the project, as no other is.
func freePlace(home string, p *record.Project) string {
	path := filepath.Join(home, p.Name)
	for n := 2; ; n++ {
		if _, err := os.Lstat(path); err != nil {
			return path
		}
		path = filepath.Join(home, fmt.Sprintf("%s.%d", p.Name, n))
	}
}

// giveFolder moves the folder as p.Transfer says, unless that has been done, and
// makes the old owner's files in it the successor's.
func (pr Provisioner) giveFolder(ctx context.Context, p *record.Project, to people.User) (acl.Report, error) {
	dir := p.Transfer.Dir
	if _, err := statExact(p.Dir); dir != p.Dir && !IsGone(err) {
		if err := move(p.Dir, dir); err != nil {
			return acl.Report{}, hint.Errorf("move %s to %s: %w", p.Dir, dir, err).Next("Move it yourself, and add: --dir FOLDER")
		}
	}
	root, err := OpenAs(to, dir)
	if err != nil {
		return acl.Report{}, err
	}
	defer root.Close()
	if info, err := root.Stat(); err != nil || ownerOf(info) != p.OwnerUID && ownerOf(info) != to.UID {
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
