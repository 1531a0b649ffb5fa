package diskwatch

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

const (
	// entrySize is the least that a file counts for, so that a limit on bytes
	// also bounds inodes.
	entrySize = 4 << 10
	// maxDepth bounds the descriptors that a measurement holds.
	maxDepth = 512
)

// errTooDeep means that a tree could hide any amount below maxDepth.
var errTooDeep = errors.New("folders are nested too deeply")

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
		if err := errors.Join(t.walk(ctx, dir, 0), dir.Close()); err != nil {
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

// walk passes over whatever vanishes or changes kind under it.
func (t *tally) walk(ctx context.Context, dir *os.File, depth int) error {
	for ctx.Err() == nil {
		names, err := dir.Readdirnames(256)
		if errors.Is(err, io.EOF) || errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err != nil {
			return err
		}
		for _, name := range names {
			var stat unix.Statx_t
			if unix.Statx(int(dir.Fd()), name, unix.AT_SYMLINK_NOFOLLOW|unix.AT_NO_AUTOMOUNT|unix.AT_STATX_DONT_SYNC, statxFields, &stat) != nil {
				continue
			}
			t.add(&stat)
			if stat.Mode&unix.S_IFMT == unix.S_IFDIR {
				if err := t.descend(ctx, dir, name, depth+1); err != nil {
					return err
				}
			}
		}
	}
	return ctx.Err()
}

func (t *tally) descend(ctx context.Context, parent *os.File, name string, depth int) error {
	if depth > maxDepth {
		t.tooDeep = true
		return nil
	}
	fd, err := unix.Openat2(int(parent.Fd()), name, &unix.OpenHow{
		Flags:   unix.O_RDONLY | unix.O_DIRECTORY | unix.O_CLOEXEC,
		Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS | unix.RESOLVE_NO_XDEV,
	})
	switch {
	case errors.Is(err, unix.ENOENT), errors.Is(err, unix.ENOTDIR), errors.Is(err, unix.ELOOP), errors.Is(err, unix.EXDEV):
		return nil
	case err != nil:
		return os.NewSyscallError("openat2", err)
	}
	dir := os.NewFile(uintptr(fd), "folder") // its name is the agent's text, and would end up in errors
	defer dir.Close()
	return t.walk(ctx, dir, depth)
}
