// Package mounttable says which mount a path lies on, and by which other paths
// the same files can be reached.
package mounttable

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"

	"agentuser/internal/sys/safepath"
)

// Location names a file by its filesystem and its path there, so that it is the
// same through every bind mount.
type Location struct {
	Device [2]int
	Path   string
}

// Join returns the location of a path that is relative to l.
func (l Location) Join(rel string) Location { return Location{l.Device, filepath.Join(l.Path, rel)} }

// Within reports whether l is dir or lies beneath it.
func (l Location) Within(dir Location) bool {
	return l.Device == dir.Device && safepath.Within(l.Path, dir.Path)
}

// Mount shows Root at Point.
type Mount struct {
	Root     Location
	Point    string
	FSType   string
	ReadOnly bool
}

// Table holds the mounts that no other one covers.
type Table []Mount

// Read returns the calling process's table.
func Read() (Table, error) {
	mounts, err := mountinfo.GetMounts(nil)
	return New(mounts), err
}

// New makes a table of the kernel's list.
func New(mounts []*mountinfo.Info) (table Table) {
	children, listed := map[int][]*mountinfo.Info{}, map[int]bool{}
	for _, m := range mounts {
		listed[m.ID] = true
	}
	const top = -1
	for _, m := range mounts {
		parent := m.Parent
		if !listed[parent] || parent == m.ID {
			parent = top
		}
		children[parent] = append(children[parent], m)
	}
	// As a lookup does, this passes into the first mount that it meets.
	var add func(parent int, point string) (covered bool)
	add = func(parent int, point string) (covered bool) {
		points := map[string]bool{}
		for _, m := range children[parent] {
			points[m.Mountpoint] = true
		}
		for _, m := range children[parent] {
			if !beneathAny(m.Mountpoint, points) && !add(m.ID, m.Mountpoint) {
				table = append(table, Mount{
					Root: Location{[2]int{m.Major, m.Minor}, m.Root}, Point: m.Mountpoint, FSType: m.FSType,
					ReadOnly: slices.Contains(strings.Split(m.Options, ","), "ro"),
				})
			}
		}
		return points[point]
	}
	add(top, "")
	return table
}

func beneathAny(path string, folders map[string]bool) bool {
	for above := filepath.Dir(path); above != path; path, above = above, filepath.Dir(above) {
		if folders[above] {
			return true
		}
	}
	return false
}

// Locate finds an absolute path that holds no link.
func (t Table) Locate(path string) Location {
	var nearest Mount
	for _, m := range t {
		if len(m.Point) > len(nearest.Point) && safepath.Within(path, m.Point) {
			nearest = m
		}
	}
	return nearest.Root.Join(strings.TrimPrefix(path, nearest.Point))
}

// Beneath returns the mount points that lie in a folder.
func (t Table) Beneath(dir string) (points []string) {
	for _, m := range t {
		if m.Point != dir && safepath.Within(m.Point, dir) {
			points = append(points, m.Point)
		}
	}
	return points
}

// Alias says that Path and Other lead to the same file or folder.
type Alias struct{ Path, Other string }

// Aliases returns all the ways to path, itself included, and to parts of it that lie on its mount.
func (t Table) Aliases(path string) []Alias {
	aliases, at := []Alias{{path, path}}, t.Locate(path)
	for _, m := range t {
		var a Alias
		switch {
		case at.Within(m.Root):
			a = Alias{path, filepath.Join(m.Point, strings.TrimPrefix(at.Path, m.Root.Path))}
		case m.Root.Within(at):
			a = Alias{filepath.Join(path, strings.TrimPrefix(m.Root.Path, at.Path)), m.Point}
		}
		if a.Path != a.Other && t.Locate(a.Path) == t.Locate(a.Other) {
			aliases = append(aliases, a)
		}
	}
	return aliases
}
