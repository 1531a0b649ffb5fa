package guard

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/cover"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/safetext"
)

// Limits on one look at a project. Past one, a session does not start: passing over
// the excess would let an agent crowd out the files that matter.
const (
	maxLookups   = 20_000
	maxReadBytes = 8 << 20
	maxLinks     = 40 // in one path, as in the kernel
)

// A view is one look at the files around a project. It takes a path one name at a
// time, from descriptors, and remembers what it found, so its answers agree with
// each other.
type view struct {
	cfg *Config
	// watch, if set, is called before a name inside the trees is first looked up.
	watch func(dir int, name string) error

	// roaming lets lookups leave the way to the trees: see trust.
	roaming bool
	// closed holds others' folders in the trees that cannot be searched or watched.
	closed []string

	found       map[string]*item
	lookups     int
	readBytes   int64
	hashedBytes int64
	err         error // the first thing that could not be examined
}

// An item is what a name stood for. Folders are kept open.
type item struct {
	fd     int
	stat   unix.Stat_t
	target string // of a link
}

func (i *item) is(kind uint32) bool { return i != nil && i.stat.Mode&unix.S_IFMT == kind }

// A place is where a path leads.
type place struct {
	path string        // without links
	item *item         // nil if nothing is there; a link if that leaves the trees
	via  []cover.Cover // what keeps the path leading here
}

func newView(cfg *Config, watch func(int, string) error) *view {
	v := &view{cfg: cfg, watch: watch, found: map[string]*item{}}
	root, err := openItem(unix.AT_FDCWD, "/")
	v.found["/"], v.err = root, err
	return v
}

func (v *view) close() {
	for _, i := range v.found {
		if i.is(unix.S_IFDIR) {
			_ = unix.Close(i.fd)
		}
	}
}

func (v *view) fail(err error) {
	if v.err == nil {
		v.err = err
	}
}

// unreadable records a failure: an agent can chmod, and must gain nothing by locking
// a folder until its next session. A folder of somebody else's is hidden instead.
func (v *view) unreadable(path string, i *item, err error) {
	if !v.cfg.inside(path) {
		return
	} else if errors.Is(err, unix.EACCES) && !v.cfg.ours(i.stat.Uid) && (v.cfg.Visitor == "" || v.cfg.below(path)) {
		if i.is(unix.S_IFDIR) {
			v.closed = append(v.closed, path)
		}
		return
	}
	v.fail(hint.Errorf("cannot work out what to protect: %s: %w", safetext.Line(path), err).
		Next("Let %s read it: chmod u+rX %s", v.cfg.Owner.Name, safetext.Line(safetext.Shell(path))))
}

func (v *view) tooMuch(path string) {
	v.fail(hint.Errorf("cannot work out what to protect: too many repositories, links or settings at %s", safetext.Line(path)).
		Next("Remove those that you do not need, or shorten `protect` with: agentuser edit %s", v.cfg.Project.Name))
}

func (v *view) spend(path string) bool {
	if v.lookups++; v.lookups > maxLookups {
		v.tooMuch(path)
	}
	return v.lookups <= maxLookups
}

func openItem(dir int, name string) (*item, error) {
	fd, err := unix.Openat(dir, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	i := &item{fd: fd}
	if err = unix.Fstat(fd, &i.stat); err == nil && i.is(unix.S_IFDIR) {
		return i, nil
	}
	defer unix.Close(fd)
	if err == nil && i.is(unix.S_IFLNK) {
		var size int
		target := make([]byte, unix.PathMax)
		size, err = unix.Readlinkat(fd, "", target)
		i.target = string(target[:max(size, 0)])
	}
	if err != nil {
		return nil, err
	}
	i.fd = -1
	return i, nil
}

// lookup returns what is at name in dir, a folder that was looked up before.
func (v *view) lookup(dir, name string) *item {
	path, parent := filepath.Join(dir, name), v.found[dir]
	if i, known := v.found[path]; known || !v.spend(dir) || !parent.is(unix.S_IFDIR) || len(path) >= unix.PathMax {
		return i
	} else if !v.roaming && !v.cfg.onTheWay(path) {
		return nil
	}
	if v.watch != nil && v.cfg.inside(dir) {
		if err := v.watch(parent.fd, name); errors.Is(err, unix.EACCES) {
			v.unreadable(dir, parent, err)
		} else if err != nil {
			v.fail(err)
		}
	}
	i, err := openItem(parent.fd, name)
	if err != nil && !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.ENAMETOOLONG) && !errors.Is(err, unix.EINVAL) {
		v.unreadable(dir, parent, err)
	}
	v.found[path] = i
	return i
}

// trust looks up a path that no agent can have chosen, wherever it leads, so that
// resolve can follow it.
func (v *view) trust(path string) {
	v.roaming = true
	v.resolve(path)
	v.roaming = false
}

// resolve follows an absolute path as the kernel would, but stops at a link that
// leads out of the trees. What lies outside and is not trusted counts as missing,
// and ".." leads back out of a missing folder, so the result says nothing of either.
func (v *view) resolve(path string) place {
	p := place{path: "/", item: v.found["/"]}
	if len(path) >= unix.PathMax {
		return place{}
	}
	for names, links := strings.Split(path, "/"), 0; len(names) > 0; {
		if v.lookups > maxLookups {
			return place{}
		}
		name, dir := names[0], p.path
		names = names[1:]
		if name == "" || name == "." {
			continue
		}
		p.path = filepath.Join(dir, name)
		if name == ".." {
			p.item = v.found[p.path]
			continue
		}
		p.item = v.lookup(dir, name)
		switch {
		case p.item.is(unix.S_IFDIR) && v.cfg.below(p.path):
			p.via = append(p.via, cover.Cover{Path: p.path, Kind: cover.Pin})
		case p.item.is(unix.S_IFLNK):
			target := p.item.target
			if filepath.IsAbs(target) {
				dir = "/"
			}
			if v.cfg.inside(p.path) {
				v.roaming = false
				p.via = append(p.via, cover.Cover{Path: p.path, Kind: cover.ReadOnly})
				if !v.cfg.inside(filepath.Join(dir, target)) {
					return p
				}
			}
			if links++; links > maxLinks || !v.spend(p.path) {
				return p
			}
			names = slices.Concat(strings.Split(target, "/"), names)
			p.path, p.item = dir, v.found[dir]
		}
	}
	return p
}

// read returns a regular file's content, and "" for anything else. It takes only as
// many bytes as the file claims to have, which for /proc and its kin is none.
func (v *view) read(p place) string {
	if !p.item.is(unix.S_IFREG) || p.item.stat.Size == 0 {
		return ""
	}
	if v.readBytes += min(p.item.stat.Size, maxReadBytes+1); v.readBytes > maxReadBytes {
		v.tooMuch(p.path)
		return ""
	}
	content, err := v.content(p)
	if err != nil && !errors.Is(err, unix.ENOENT) {
		v.unreadable(p.path, p.item, err)
	}
	return string(content)
}

// content opens the file for reading only once it is known to be a regular one. If
// the owner has just replaced it, that is the new one.
func (v *view) content(p place) ([]byte, error) {
	fd, err := unix.Openat(v.found[filepath.Dir(p.path)].fd, filepath.Base(p.path), unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	var now item
	if err := unix.Fstat(fd, &now.stat); err != nil || !now.is(unix.S_IFREG) {
		return nil, err
	}
	f, err := os.OpenFile(fdPath(fd), os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, min(now.stat.Size, maxReadBytes)))
}

// entries lists a folder inside the trees, and returns nil for anything else.
func (v *view) entries(p place) []os.DirEntry {
	if !p.item.is(unix.S_IFDIR) || !v.cfg.inside(p.path) {
		return nil
	}
	dir, err := openFolder(p.item.fd, ".")
	if err != nil {
		v.unreadable(p.path, p.item, err)
		return nil
	}
	defer dir.Close()
	entries, err := dir.ReadDir(max(maxLookups-v.lookups, 1))
	if err != nil && !errors.Is(err, io.EOF) {
		v.fail(fmt.Errorf("list %s: %w", safetext.Line(p.path), err))
	}
	if v.lookups += len(entries); !v.spend(p.path) {
		return nil
	}
	return entries
}

// openFolder opens a folder for listing, through no link and across no mount.
func openFolder(dir int, name string) (*os.File, error) {
	fd, err := unix.Openat2(dir, name, &unix.OpenHow{
		Flags:   unix.O_RDONLY | unix.O_DIRECTORY | unix.O_CLOEXEC,
		Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS | unix.RESOLVE_NO_XDEV,
	})
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), fdPath(fd)), nil
}

// fdPath names an open file, for calls that take no descriptor.
func fdPath(fd int) string { return "/proc/thread-self/fd/" + strconv.Itoa(fd) }
