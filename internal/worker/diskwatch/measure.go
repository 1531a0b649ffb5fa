package diskwatch

import (
	"context"
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"agentuser/internal/sys/tree"
)

const (
	// entrySize is the least that a file counts for, so that a limit on bytes
	// also bounds inodes.
	entrySize = 4 << 10
	// maxDepth bounds the descriptors that a measurement holds.
	maxDepth = 512
)

// errTooDeep means that a tree could hide any amount below maxDepth.
var errTooDeep = tree.ErrTooDeep

// tally adds up what files take on disk, each file once.
type tally struct {
	bytes   int64
	shared  map[fileID]bool // files that more than one name or descriptor may lead to
	tooDeep bool
}

type fileID struct{ device, inode uint64 }

// measure returns what a project's folders take, with the files that its
// processes have deleted but keep open. It follows no link and enters no mount.
func measure(ctx context.Context, p Project, pids []string) (int64, error) {
	t := tally{shared: map[fileID]bool{}}
	for _, path := range p.Dirs {
		dir, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return 0, err
		}
		if err := errors.Join(t.walk(ctx, dir), dir.Close()); err != nil {
			return 0, err
		}
	}
	for _, pid := range pids {
		t.addDeleted(pid)
	}
	if t.tooDeep {
		return t.bytes, errTooDeep
	}
	return t.bytes, nil
}

func (t *tally) add(stat *unix.Statx_t) {
	if stat.Mode&unix.S_IFMT != unix.S_IFDIR && stat.Nlink != 1 {
		id := fileID{unix.Mkdev(stat.Dev_major, stat.Dev_minor), stat.Ino}
		if t.shared[id] {
			return
		}
		t.shared[id] = true
	}
	t.bytes += max(int64(stat.Blocks)*512, entrySize)
}

const statxFields = unix.STATX_TYPE | unix.STATX_NLINK | unix.STATX_INO | unix.STATX_BLOCKS

// walk passes over whatever vanishes or changes kind under it. Its errors hold no
// name from the tree, as those are the agent's text.
func (t *tally) walk(ctx context.Context, dir *os.File) error {
	top, err := tree.Open(dir)
	if err != nil {
		return err
	}
	defer top.Close()
	return tree.Walker[struct{}]{
		MaxDepth: maxDepth + 1, // the entries of the deepest folder
		Visit:    t.visit,
		Leave:    t.leave,
	}.Run(ctx, top, struct{}{})
}

func (t *tally) visit(e tree.Entry[struct{}]) (descend bool, _ error) {
	const flags = unix.AT_SYMLINK_NOFOLLOW | unix.AT_NO_AUTOMOUNT | unix.AT_STATX_DONT_SYNC
	var stat unix.Statx_t
	if unix.Statx(e.Parent.FD(), e.Name, flags, statxFields, &stat) != nil {
		return false, nil
	}
	t.add(&stat)
	return stat.Mode&unix.S_IFMT == unix.S_IFDIR, nil
}

func (t *tally) leave(_ tree.Entry[struct{}], reason error) error {
	switch {
	case errors.Is(reason, tree.ErrTooDeep):
		t.tooDeep = true
		return nil
	case errors.Is(reason, tree.ErrGone), errors.Is(reason, tree.ErrMount):
		return nil
	default:
		return reason
	}
}
