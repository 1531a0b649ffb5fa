package layer

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"agentuser/internal/sys/sparse"
)

// A seed is the plan of one, by clean path from "/", which stands for the seed's folder.
// The first entry for a path stays.
type seed map[string]entry

// An entry is a folder, a link or a file, which is a copy of source or else has content.
type entry struct {
	kind            fs.FileMode // fs.ModeDir, fs.ModeSymlink or 0
	mode            uint32
	uid, gid        int
	content, source string
}

// add also adds the folders on the way. It leaves out an entry beneath a link or a file.
func (s seed) add(path string, e entry) {
	if _, taken := s[path]; taken || path == "/" {
		return
	}
	if parent := filepath.Dir(path); parent != "/" {
		if s.folder(parent, 0o755); s[parent].kind != fs.ModeDir {
			return
		}
	}
	s[path] = e
}

func (s seed) folder(path string, mode uint32) { s.add(path, entry{kind: fs.ModeDir, mode: mode}) }

func (s seed) link(path, target string) { s.add(path, entry{kind: fs.ModeSymlink, content: target}) }

func (s seed) file(path, content string, mode uint32) {
	s.add(path, entry{content: content, mode: mode})
}

// copy adds what everybody can read of the tree at source. Links stay links.
func (s seed) copy(path, source string) {
	info, err := os.Lstat(source)
	switch {
	case err != nil:
	case info.Mode().Type() == fs.ModeSymlink:
		if target, err := os.Readlink(source); err == nil {
			s.link(path, target)
		}
	case info.Mode().IsRegular() && info.Mode()&0o004 != 0:
		s.add(path, entry{source: source, mode: uint32(info.Mode()&0o755) | 0o644})
	case isPublic(info):
		s.folder(path, 0o755)
		entries, _ := os.ReadDir(source) // what cannot be listed is left out
		for _, e := range entries {
			s.copy(filepath.Join(path, e.Name()), filepath.Join(source, e.Name()))
		}
	}
}

// isPublic reports whether a folder is one that everybody can list and enter.
func isPublic(info fs.FileInfo) bool { return info.IsDir() && info.Mode()&0o005 == 0o005 }

// write replaces the content of the seed's folder.
func (s seed) write(folder string) error {
	if err := empty(folder); err != nil {
		return err
	}
	for _, path := range slices.Sorted(maps.Keys(s)) {
		if err := s[path].create(filepath.Join(folder, path)); err != nil {
			return err
		}
	}
	return nil
}

func (e entry) create(path string) (err error) {
	switch {
	case e.kind == fs.ModeSymlink:
		return os.Symlink(e.content, path)
	case e.kind == fs.ModeDir:
		err = os.Mkdir(path, 0o700)
	case e.source == "":
		err = os.WriteFile(path, []byte(e.content), 0o600)
	default:
		from, openErr := os.OpenFile(e.source, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOFOLLOW, 0)
		if openErr != nil {
			return nil // it has gone, or an ACL closes it
		}
		defer from.Close()
		err = copyFile(path, from)
	}
	if err != nil {
		return err
	}
	// A folder may have passed on its group.
	return errors.Join(os.Lchown(path, e.uid, e.gid), os.NewSyscallError("chmod", unix.Chmod(path, e.mode)))
}

// copyFile keeps the time, by which caches such as Python's and fontconfig's tell a change.
func copyFile(path string, from *os.File) error {
	info, err := from.Stat()
	if err != nil {
		return err
	}
	to, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(sparse.Copy(to, from, info.Size()), to.Close(), os.Chtimes(path, info.ModTime(), info.ModTime()))
}
