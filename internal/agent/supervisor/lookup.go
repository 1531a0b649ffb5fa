package supervisor

// The kernel would resolve a path from the supervisor's root, and with the
// supervisor as /proc/self. So it is given one name at a time, and follows no link.

import (
	"errors"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	maxLinks      = 40
	resolveCached = 0x20   // RESOLVE_CACHED
	noSymFollow   = 0x2000 // ST_NOSYMFOLLOW
)

// lookup resolves one path as the kernel would for the caller.
type lookup struct {
	*caller
	resolve   uint64 // openat2's RESOLVE_ flags
	noFollow  bool   // a link at the end of the path is the result
	create    bool   // the last name may be missing
	exclusive bool   // and it has to be

	root, at node
	above    []place // the folders from root down to at's, if the lookup is scoped
	links    int
}

// scoped reports whether the starting folder is the root.
func (l *lookup) scoped() bool { return l.resolve&(unix.RESOLVE_BENEATH|unix.RESOLVE_IN_ROOT) != 0 }

// find returns the node at path, for the caller to close. If that is yet to be
// created, it returns the folder and the missing name.
func (l lookup) find(dirfd int, path string) (found node, missing string, err error) {
	if path == "" {
		return found, "", unix.ENOENT
	}
	l.root.fd, l.at.fd = -1, -1
	defer func() { l.root.close() }()
	if err = l.start(dirfd, path[0] == '/'); err == nil {
		missing, err = l.walk(path)
	}
	if err != nil {
		l.at.close()
	}
	return l.at, missing, err
}

func (l *lookup) start(dirfd int, absolute bool) error {
	if absolute && l.resolve&unix.RESOLVE_BENEATH != 0 {
		return unix.EXDEV
	}
	var root node
	var err error
	if l.scoped() {
		root, err = l.file(dirfd)
	} else {
		root, err = l.own("root")
	}
	if err != nil {
		return err
	}
	l.root = root
	if absolute || l.scoped() {
		return l.move(l.root.clone())
	}
	return l.move(l.file(dirfd))
}

// move goes on to a node that has just been opened. No other function changes l.at.
func (l *lookup) move(next node, err error) error {
	if err != nil {
		return err
	}
	l.at.close()
	l.at = next
	return l.checkProc(next)
}

func (l *lookup) walk(path string) (missing string, err error) {
	for path != "" {
		if l.at.kind != unix.S_IFDIR {
			return "", unix.ENOTDIR
		}
		name, _, slash := strings.Cut(strings.TrimLeft(path, "/"), "/")
		path = strings.TrimLeft(path, "/")[len(name):]
		switch {
		case name == "":
		case name == ".":
			err = l.move(l.open("."))
		case name == "..":
			err = l.ascend()
		case l.create && slash && strings.Trim(path, "/") == "":
			err = unix.EISDIR
		default:
			var next node
			switch next, err = l.openName(name, strings.Trim(path, "/") == ""); {
			case errors.Is(err, unix.ENOENT) && l.create && !slash:
				return name, nil
			case err != nil:
			case next.kind == unix.S_IFLNK && (slash || !l.noFollow):
				var target string
				target, err = l.follow(next, name)
				path = target + path
				next.close()
			default:
				l.above = append(l.above, l.at.place)
				err = l.move(next, nil)
			}
		}
		if err != nil {
			return "", err
		}
	}
	return "", nil
}

func (l *lookup) open(name string) (node, error) {
	return openNode(l.at.fd, name, unix.O_NOFOLLOW, l.resolve&(unix.RESOLVE_NO_XDEV|resolveCached))
}

func (l *lookup) openName(name string, last bool) (node, error) {
	next, err := l.open(name)
	if err == nil && last {
		if err = l.checkSticky(next); err != nil {
			next.close()
		}
	}
	return next, err
}

func (l *lookup) ascend() error {
	if l.at.place == l.root.place {
		if l.resolve&unix.RESOLVE_BENEATH != 0 {
			return unix.EXDEV
		}
		return l.move(l.open("."))
	}
	if err := l.move(l.open("..")); err != nil || !l.scoped() {
		return err
	}
	last := len(l.above) - 1
	if last < 0 || l.above[last] != l.at.place { // a folder was moved meanwhile, perhaps out of the root
		return unix.EAGAIN
	}
	l.above = l.above[:last]
	return nil
}

// follow moves to where a link's target starts, and returns what is left to walk of that.
func (l *lookup) follow(link node, name string) (target string, err error) {
	if l.links++; l.links > maxLinks || l.resolve&unix.RESOLVE_NO_SYMLINKS != 0 || link.fs.Flags&noSymFollow != 0 {
		return "", unix.ELOOP
	}
	if link.inProc() {
		if l.at.isProcRoot() && (name == "self" || name == "thread-self") {
			return l.self(l.at, name == "thread-self")
		}
		entry := procEntryOf(link)
		if err := l.checkEntry(link, entry); err != nil {
			return "", err
		}
		if entry.pid != "" {
			return "", l.jump(link, entry)
		}
	}
	if target, err = readlink(link.fd, ""); err != nil || !strings.HasPrefix(target, "/") {
		return target, err
	}
	if l.resolve&unix.RESOLVE_BENEATH != 0 || l.resolve&unix.RESOLVE_NO_XDEV != 0 && l.at.mount != l.root.mount {
		return "", unix.EXDEV
	}
	l.above = nil
	return target, l.move(l.root.clone())
}

// jump follows a magic link, which leads to an open file and not to a path.
func (l *lookup) jump(link node, entry procEntry) error {
	from := l.at.mount
	switch err := l.move(l.followMagic(link, entry)); {
	case err != nil:
		return err
	case l.resolve&unix.RESOLVE_NO_MAGICLINKS != 0:
		return unix.ELOOP
	case l.scoped(), l.resolve&unix.RESOLVE_NO_XDEV != 0 && l.at.mount != from:
		return unix.EXDEV
	}
	return nil
}
