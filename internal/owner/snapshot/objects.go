package snapshot

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"agentuser/internal/sys/sparse"
	"agentuser/internal/sys/tree"
)

const (
	// smallFile is the size up to which a file is not worth a reflink.
	smallFile = 64 << 10
	// fewObjects are synced one by one. Syncing the filesystem waits for everybody's writes.
	fewObjects = 64
	// unfinished marks a store that may have objects which are not whole. No state names those.
	unfinished = "unfinished"
)

// ErrNoRoom means that the objects would take more than Objects.Room.
var ErrNoRoom = errors.New("there is no room")

// Objects is the content of a store. Its methods may be called concurrently, but
// only one process may write at a time.
type Objects struct {
	// Room is how many more bytes may be added.
	Room atomic.Int64

	dir   *os.File
	begin func() error
	found map[Digest]Listing

	mu      sync.Mutex
	added   []Digest          // the first few
	unsaved map[Digest]string // the listings of scans that only look
}

// Open returns the objects in a folder, which stays the caller's.
func Open(dir *os.File) *Objects {
	o := &Objects{dir: dir, found: map[Digest]Listing{}, unsaved: map[Digest]string{}}
	o.begin = sync.OnceValue(func() error {
		if err := os.WriteFile(o.Path(unfinished), nil, 0o600); err != nil {
			return err
		}
		return dir.Sync()
	})
	return o
}

// Path names a file of the store, whose folder the process may be unable to reach by its own path.
func (o *Objects) Path(name string) string {
	return fmt.Sprintf("/proc/self/fd/%d/%s", o.dir.Fd(), name)
}

// onDisk is about what a file of that many bytes takes.
func onDisk(size int64) int64 { return max(size+4095, 4096) &^ 4095 }

func (o *Objects) open(path string, flags int) (*os.File, error) {
	fd, err := unix.Openat(int(o.dir.Fd()), path, flags|unix.O_CLOEXEC|unix.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(fd), path), nil
}

// Read opens an object.
func (o *Objects) Read(d Digest) (*os.File, error) { return o.open(d.path(), unix.O_RDONLY) }

// Listing reads a folder's object.
func (o *Objects) Listing(d Digest) (Listing, error) {
	o.mu.Lock()
	text, known := o.unsaved[d]
	o.mu.Unlock()
	if known || d == (Digest{}) {
		return decode(text)
	}
	data, err := os.ReadFile(o.Path(d.path()))
	if err == nil && sha256.Sum256(data) != d {
		err = fmt.Errorf("%s is damaged", d.path())
	}
	if err != nil {
		return nil, err
	}
	return decode(string(data))
}

// Find returns the entry at a clean relative path beneath a folder. It keeps the
// listings that it reads, so it is not for concurrent use.
func (o *Objects) Find(top Digest, path string) (e Entry, err error) {
	e = Entry{Kind: tree.Folder, Object: top}
	for name := range strings.SplitSeq(path, "/") {
		l, known := o.found[e.Listing()]
		if !known {
			if l, err = o.Listing(e.Listing()); err != nil {
				return Entry{}, err
			}
			o.found[e.Listing()] = l
		}
		e = l.Find(name)
	}
	return e, nil
}

// remember keeps a listing for this process alone.
func (o *Objects) remember(text []byte) Digest {
	d := sha256.Sum256(text)
	o.mu.Lock()
	defer o.mu.Unlock()
	o.unsaved[d] = string(text)
	return d
}

// add has create make an object of that size, unless it exists.
func (o *Objects) add(d Digest, size int64, create func(path string) error) error {
	if err := o.begin(); err != nil {
		return err
	}
	path := d.path()
	err := create(path)
	if errors.Is(err, fs.ErrNotExist) {
		if err = os.MkdirAll(o.Path(filepath.Dir(path)), 0o700); err == nil {
			err = create(path)
		}
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.added) <= fewObjects {
		o.added = append(o.added, d)
	}
	if o.Room.Add(-onDisk(size)) < 0 {
		return ErrNoRoom
	}
	return nil
}

func (o *Objects) addBytes(data []byte) (Digest, error) {
	d := Digest(sha256.Sum256(data))
	return d, o.add(d, int64(len(data)), func(path string) error {
		f, err := o.open(path, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL)
		if err != nil {
			return err
		}
		_, err = f.Write(data)
		return errors.Join(err, f.Close())
	})
}

// addFile hashes the copy and not the file, which may be changing.
func (o *Objects) addFile(file *os.File, info tree.Info, isSparse bool) (d Digest, err error) {
	if o.Room.Load() < weight(info) {
		return d, ErrNoRoom
	}
	copied, err := o.open(".", unix.O_RDWR|unix.O_TMPFILE)
	if err != nil {
		return d, err
	}
	defer copied.Close()
	if err = sparse.Copy(copied, file, info.Size); err == nil {
		d, err = nameOf(copied, info.Size, isSparse)
	}
	if err != nil {
		return d, err
	}
	return d, o.add(d, weight(info), func(path string) error {
		return unix.Linkat(unix.AT_FDCWD, fmt.Sprint("/proc/self/fd/", copied.Fd()), int(o.dir.Fd()), path, unix.AT_SYMLINK_FOLLOW)
	})
}

// weight leaves out a file's holes.
func weight(info tree.Info) int64 { return onDisk(min(info.Size, info.Disk)) }

func nameOf(file *os.File, size int64, isSparse bool) (d Digest, err error) {
	if isSparse {
		return sparse.Digest(file, size)
	}
	hash := sha256.New()
	_, err = io.Copy(hash, io.NewSectionReader(file, 0, size))
	return Digest(hash.Sum(nil)), err
}

// Commit puts the new objects on disk, and then has record note the states that name them.
func (o *Objects) Commit(record func() error) (err error) {
	if len(o.added) > fewObjects {
		err = unix.Syncfs(int(o.dir.Fd()))
	} else if len(o.added) > 0 {
		paths := []string{".", "objects"}
		for _, d := range o.added {
			paths = append(paths, d.path(), filepath.Dir(d.path()))
		}
		for _, path := range paths {
			f, failure := o.open(path, unix.O_RDONLY)
			err = errors.Join(err, failure, f.Sync(), f.Close())
		}
	}
	if err == nil {
		err = record()
	}
	if err == nil && o.Unfinished() {
		err = os.Remove(o.Path(unfinished))
	}
	return err
}

// Unfinished reports whether objects were added and not committed. Sweep must come before any more are.
func (o *Objects) Unfinished() bool {
	_, err := os.Lstat(o.Path(unfinished))
	return err == nil
}
