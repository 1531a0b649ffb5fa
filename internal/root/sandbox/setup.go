package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/dotfiles"
	"agentuser/internal/root/mounts"
	"agentuser/internal/root/store"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/osthread"
	"agentuser/internal/sys/safepath"
)

// AddSetup adds the owner's dotfiles to what Open has returned. A part that
// cannot be shown becomes a notice, as the owner has not asked for it by name.
func (d *Description) AddSetup(c *Contents, set dotfiles.Set, sources Sources) error {
	room := dotfiles.MaxBytes + 1<<20 // and the list of what is left out
	for _, file := range bounded(set.Files) {
		if room -= len(file.Data); room < 0 || !d.mayMake(file.Path) || !withinAny(file.Path, sources.Owner.Home, "/etc") {
			c.Notices = append(c.Notices, fmt.Sprintf("the sandbox cannot have the owner's %.200s", file.Path))
		} else if !d.taken(c, file.Path) {
			c.Files = append(c.Files, mounts.File{Path: file.Path, Content: file.Data, Executable: file.Executable})
		}
	}
	err := osthread.AsUser(sources.Owner, func() error {
		for _, path := range bounded(set.Read) {
			if err := d.addTool(c, path, sources); err != nil && !errors.Is(err, fs.ErrNotExist) {
				c.Notices = append(c.Notices, fmt.Sprintf("the sandbox cannot have the owner's %.200s: %v", path, err))
			}
		}
		return nil
	}, unix.CAP_SYS_ADMIN)
	for _, path := range bounded(set.Private) {
		d.addPrivate(c, path)
	}
	return err
}

// taken reports whether one of the sandbox's files, or of the machine's trees, is in the way of a file at path.
func (d *Description) taken(c *Contents, path string) bool {
	inTheWay := func(file mounts.File) bool { return nested(file.Path, path) }
	return slices.ContainsFunc(d.Files, inTheWay) || slices.ContainsFunc(c.Files, inTheWay) ||
		slices.ContainsFunc(c.system, func(tree string) bool { return nested(tree, path) })
}

func bounded[T any](list []T) []T { return list[:min(len(list), dotfiles.MaxPaths+1)] }

func nested(a, b string) bool { return safepath.Within(a, b) || safepath.Within(b, a) }

func withinAny(path string, tops ...string) bool {
	return slices.ContainsFunc(tops, func(top string) bool { return top != "" && safepath.Within(path, top) })
}

// mayMake reports whether the sandbox may get a file or a folder of the owner's choice at path.
func (d *Description) mayMake(path string) bool {
	closed := append(layout.ManagedSettings(), mounts.StagingDir, "/usr")
	return filepath.IsAbs(path) && path == filepath.Clean(path) && CheckPlace(d.Project, path, false) == nil &&
		!slices.ContainsFunc(closed, func(place string) bool { return nested(path, place) })
}

// addTool is like a path of files.read.
func (d *Description) addTool(c *Contents, path string, sources Sources) error {
	source, links, err := safepath.Resolve(path, store.AgentControlled)
	if err != nil {
		return err
	}
	defer source.Close()
	if !withinAny(source.Name(), c.Writable...) {
		if err := d.addGrant(c, source, false, sources.Map); err != nil {
			return err
		}
	}
	c.Links = append(c.Links, links...)
	return nil
}

// addPrivate moves all that lies beneath path into a new Private. Where the agent
// can write the owner's own files, the owner has chosen that, and it stays so.
func (d *Description) addPrivate(c *Contents, path string) {
	if path != filepath.Clean("/"+path) {
		return
	}
	source := filepath.Join(d.home(), dotfiles.PrivateDir(path))
	path = throughLinks(path, c.Links)
	taken := append([]string{d.Project.Dir, d.Project.GitCommonDir, "/etc", "/tmp", "/var/tmp"}, c.Writable...)
	for _, other := range c.Private {
		taken = append(taken, other.Path)
	}
	if !d.mayMake(path) || slices.ContainsFunc(taken, func(other string) bool { return other != "" && nested(path, other) }) {
		return
	}
	private := mounts.Private{Path: path, Home: d.home(), Source: source}
	beneath := func(other string) bool { return other != path && safepath.Within(other, path) }
	c.Trees, private.Trees = split(c.Trees, func(tree mounts.Tree) bool { return beneath(tree.Path) })
	c.Links, private.Links = split(c.Links, func(link safepath.Link) bool { return beneath(link.Path) })
	c.Folders, c.Private = append(c.Folders, path), append(c.Private, private)
}

// throughLinks returns where a path leads in the sandbox, as when ~/.cache is a link to another disk.
func throughLinks(path string, links []safepath.Link) string {
	for range links {
		i := slices.IndexFunc(links, func(link safepath.Link) bool { return safepath.Within(path, link.Path) })
		if i < 0 {
			break
		}
		target := links[i].Target
		if !filepath.IsAbs(target) {
			target = filepath.Join(filepath.Dir(links[i].Path), target)
		}
		path = filepath.Join(target, path[len(links[i].Path):])
	}
	return path
}

func split[T any](list []T, take func(T) bool) (rest, taken []T) {
	for _, item := range list {
		if take(item) {
			taken = append(taken, item)
		} else {
			rest = append(rest, item)
		}
	}
	return rest, taken
}
