package layer

import (
	"crypto/md5"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"agentuser/internal/sys/safepath"
	"agentuser/internal/sys/tree"
)

// sums holds the MD5 sums of packages' files, by path. With a diversion, a path can have several.
type sums map[string][]string

// shippedSums returns those of the packages that the project has unpacked, and of all conffiles.
func (u uppers) shippedSums(own status) (sums, error) {
	shipped := sums{}
	add := func(path, sum string) {
		if path = unalias(filepath.Join("/", path)); len(shipped) < maxPaths && !slices.Contains(shipped[path], sum) {
			shipped[path] = append(shipped[path], sum)
		}
	}
	err := u.eachInfoLine(".md5sums", func(line string) {
		if sum, path, ok := strings.Cut(line, "  "); ok {
			add(path, sum)
		}
	})
	for _, p := range own {
		for path, sum := range p.conffiles {
			add(path, sum)
		}
	}
	for _, d := range parseDiversions(u.lists.text("diversions")) {
		for _, sum := range shipped[d.from] {
			add(d.to, sum)
		}
	}
	return shipped, err
}

// sortOut divides the paths of the project's packages into those that a rebuild removes, and the
// edited ones that an install would overwrite. Edited conffiles, and links that may lead to a folder, are in neither.
func (u uppers) sortOut(own status) (remove, edited []string, _ error) {
	paths, pathsErr := u.packagesPaths()
	shipped, sumsErr := u.shippedSums(own)
	if err := errors.Join(pathsErr, sumsErr); err != nil {
		return nil, nil, err
	}
	conffiles := map[string]bool{}
	for _, p := range own {
		for path := range p.conffiles {
			conffiles[unalias(filepath.Join("/", path))] = true
		}
	}
	for path := range paths {
		if safepath.Within(path, "/usr") && !safepath.Within(path, "/usr/local") && !conffiles[path] {
			remove = append(remove, path)
			continue
		}
		in, inside := u.locate(path)
		info, _ := in.Find(inside) // what cannot be found stays
		switch {
		case info.Kind == tree.File && slices.Contains(shipped[path], in.sum(inside)):
			remove = append(remove, path)
		case conffiles[path]:
		case info.Kind == tree.File, info.Kind == tree.Link && shipped[path] != nil:
			edited = append(edited, path)
		case info.Kind == tree.Folder, info.Kind == tree.Special, info.Kind == tree.Link && shipped[in.target(inside, path)] != nil:
			remove = append(remove, path)
		}
	}
	return remove, edited, nil
}

// sum returns a file's MD5 sum, or a word that is none.
func (u upper) sum(path string) string {
	f, err := u.Read(path)
	if err != nil {
		return "not readable"
	}
	defer f.Close()
	hash := md5.New()
	if _, err := io.Copy(hash, f); err != nil {
		return "not readable"
	}
	return fmt.Sprintf("%x", hash.Sum(nil))
}

// target returns the path that a link names, given also the link's own path in a sandbox.
func (u upper) target(inside, path string) (target string) {
	if u.In(inside, func(parent *tree.Dir, name string) (err error) {
		target, err = parent.Target(name)
		return err
	}) != nil {
		return ""
	}
	if !filepath.IsAbs(target) {
		target = filepath.Join(filepath.Dir(path), target)
	}
	return unalias(filepath.Clean(target))
}

// keepCopies gives each file a second name beneath a folder of editedDir. That takes no
// room, and outlasts an install, as dpkg replaces a file and does not write into it.
func (u uppers) keepCopies(paths []string, folder string) error {
	if err := u.rest.makeFolders(editedDir[1:]); err != nil {
		return err
	}
	// A closed folder may have been all that kept a file from other users.
	err := u.rest.In(editedDir[1:], func(parent *tree.Dir, name string) error { return unix.Fchmodat(parent.FD(), name, 0o700, 0) })
	if err != nil {
		return err
	}
	for _, path := range paths {
		in, inside := u.locate(path)
		kept := filepath.Join(editedDir[1:], folder, path)
		err := u.rest.makeFolders(filepath.Dir(kept))
		if err == nil {
			err = in.In(inside, func(from *tree.Dir, name string) error {
				return u.rest.In(kept, func(to *tree.Dir, _ string) error { return unix.Linkat(from.FD(), name, to.FD(), name, 0) })
			})
		}
		if err != nil && !errors.Is(err, unix.EEXIST) { // a rebuild that was cut short has made it
			return fmt.Errorf("keep a copy of %q: %w", path, err)
		}
	}
	return nil
}
