// Package safepath opens paths that somebody else controls, without being led
// astray by a link.
package safepath

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// OpenExact opens an absolute path that must hold no link, as an O_PATH
// descriptor. Call it with the credentials of whoever controls the path
// (osthread.AsUser).
func OpenExact(path string) (*os.File, error) {
	fd, err := unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{
		Flags:   unix.O_PATH | unix.O_CLOEXEC,
		Resolve: unix.RESOLVE_NO_SYMLINKS,
	})
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(fd), path), nil
}

// Link is a symbolic link. Neither Path nor Target holds a link or "..".
type Link struct {
	Path   string `json:"path"`
	Target string `json:"target"`
}

// ErrAgentControlled means that a path leads through a link that an agent
// could have planted.
var ErrAgentControlled = errors.New("an agent can change this link, or once could")

// maxLinks is the kernel's own limit on links in one path.
const maxLinks = 40

// Resolve is OpenExact for a path that may hold links. The file's Name is the
// real path, and links are those that lead there. A link for which
// agentControlled is true is refused.
//
// Links are read as text and the result is opened with OpenExact, so a swap
// during the call can make it fail but cannot redirect it.
func Resolve(path string, agentControlled func(link string) bool) (file *os.File, links []Link, err error) {
	r := resolver{agentControlled: agentControlled}
	resolved, err := r.walk("/", path)
	if err != nil {
		return nil, nil, err
	}
	file, err = OpenExact(resolved)
	return file, r.links, err
}

type resolver struct {
	agentControlled func(string) bool
	links           []Link
	followed        int
}

func (r *resolver) walk(dir, path string) (string, error) {
	if filepath.IsAbs(path) {
		dir = "/"
	}
	for name := range strings.SplitSeq(path, "/") {
		next := filepath.Join(dir, name)
		target, err := readLink(next)
		if err != nil {
			return "", err
		}
		if target == "" {
			dir = next
			continue
		}
		if r.agentControlled(next) {
			return "", fmt.Errorf("%s: %w", next, ErrAgentControlled)
		}
		if r.followed++; r.followed > maxLinks {
			return "", &os.PathError{Op: "open", Path: next, Err: unix.ELOOP}
		}
		if dir, err = r.walk(dir, target); err != nil {
			return "", err
		}
		if link := (Link{Path: next, Target: dir}); !slices.Contains(r.links, link) {
			r.links = append(r.links, link)
		}
	}
	return dir, nil
}

// readLink returns "" if path exists and is no link.
func readLink(path string) (string, error) {
	fd, err := OpenNoLinks(unix.AT_FDCWD, path)
	if err != nil {
		return "", &os.PathError{Op: "open", Path: path, Err: err}
	}
	defer unix.Close(fd)
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil || st.Mode&unix.S_IFMT != unix.S_IFLNK {
		return "", os.NewSyscallError("fstat", err)
	}
	// The links in /proc tell a process about itself, whoever it is acting for.
	var fs unix.Statfs_t
	if err := unix.Fstatfs(fd, &fs); err != nil || fs.Type == unix.PROC_SUPER_MAGIC {
		return "", &os.PathError{Op: "follow", Path: path, Err: cmp.Or(err, error(unix.EACCES))}
	}
	target := make([]byte, unix.PathMax)
	n, err := unix.Readlinkat(fd, "", target)
	if err != nil {
		return "", &os.PathError{Op: "readlink", Path: path, Err: err}
	}
	return string(target[:n]), nil
}

// OpenNoLinks follows no link. If the last name is one, it opens the link.
func OpenNoLinks(dir int, path string) (int, error) {
	return unix.Openat2(dir, path, &unix.OpenHow{
		Flags:   unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC,
		Resolve: unix.RESOLVE_NO_SYMLINKS,
	})
}

// IsGone reports whether a path could not be opened because it is missing or holds a link by now.
func IsGone(err error) bool {
	return errors.Is(err, os.ErrNotExist) || errors.Is(err, unix.ELOOP) || errors.Is(err, unix.ENOTDIR)
}

// Within reports whether path is dir or lies beneath it. Both must be clean.
func Within(path, dir string) bool {
	rest, ok := strings.CutPrefix(path, strings.TrimSuffix(dir, "/"))
	return ok && (rest == "" || rest[0] == '/')
}

// BirthPrefix starts what Birth returns, and no absolute path.
const BirthPrefix = "born-"

// Birth names what is at path in a way that lasts through renames: by its inode and
// its time of birth. It returns "" if it cannot look, or the filesystem keeps no such time.
func Birth(path string) string {
	var st unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_INO|unix.STATX_BTIME, &st) != nil || st.Mask&unix.STATX_BTIME == 0 {
		return ""
	}
	return fmt.Sprintf("%s%d-%d.%d", BirthPrefix, st.Ino, st.Btime.Sec, st.Btime.Nsec)
}

// RenameAside gives an entry of dir a new name that nobody can guess, and returns
// that, or "" if there is no such entry. Nothing is overwritten.
func RenameAside(dir *os.File, name string) (string, error) {
	defer runtime.KeepAlive(dir)
	fd, aside := int(dir.Fd()), name+".set-aside-"+strings.ToLower(rand.Text()[:8])
	err := unix.Renameat2(fd, name, fd, aside, unix.RENAME_NOREPLACE)
	if errors.Is(err, unix.EINVAL) { // no such flag on this filesystem
		err = unix.Renameat(fd, name, fd, aside)
	}
	if errors.Is(err, unix.ENOENT) {
		return "", nil
	}
	return aside, err
}
