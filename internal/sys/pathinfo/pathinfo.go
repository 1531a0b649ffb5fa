// Package pathinfo says what a path is and where its links lead, with the caller's
// credentials. What cannot be read counts as absent. An answer can be out of date
// at once, so it suits a proposal. To enforce a rule, use package safepath.
package pathinfo

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"agentuser/internal/sys/safepath"
)

// Step is one stage in following a path's links.
type Step struct {
	Whole string // the path as it then reads
	At    string // the link that is followed next, itself free of links; in the last step, the end
}

// Resolve follows links as the kernel does, and returns each stage. A path that
// leads nowhere is followed as far as it goes.
func Resolve(path string) (resolved string, steps []Step) {
	const mostLinks = 40
	whole, resolved, rest := path, "/", strings.Split(path, "/")
	for len(rest) > 0 {
		next := filepath.Join(resolved, rest[0])
		rest = rest[1:]
		target, err := os.Readlink(next)
		if err != nil || len(steps) == mostLinks {
			resolved = next
			continue
		}
		steps = append(steps, Step{Whole: whole, At: next})
		if filepath.IsAbs(target) {
			resolved = "/"
		}
		rest = append(strings.Split(target, "/"), rest...)
		whole = filepath.Join(resolved, filepath.Join(rest...))
	}
	return resolved, append(steps, Step{Whole: resolved, At: resolved})
}

// Follow returns where an absolute path's links lead. safe is false if the way
// touches one of the projects' folders, so that an agent has a say in it. A folder
// may also be given by its safepath.Birth, and then only the links in it count.
func Follow(path string, projects []string) (resolved string, safe bool) {
	resolved, steps := Resolve(path)
	for _, link := range steps[:len(steps)-1] {
		for dir := filepath.Dir(link.At); dir != "/"; dir = filepath.Dir(dir) {
			if birth := safepath.Birth(dir); birth != "" && slices.Contains(projects, birth) {
				return resolved, false
			}
		}
	}
	return resolved, !slices.ContainsFunc(steps, func(s Step) bool { return WithinAny(s.At, projects...) })
}

// ReadDir lists a folder's first entries by name, and nothing if it cannot be read.
func ReadDir(path string) []os.DirEntry {
	const most = 10000
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil
	}
	defer f.Close()
	entries, _ := f.ReadDir(most)
	slices.SortFunc(entries, func(a, b os.DirEntry) int { return cmp.Compare(a.Name(), b.Name()) })
	return entries
}

// WithinAny reports whether path is one of the folders or lies in one, by its name alone.
func WithinAny(path string, folders ...string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return safepath.Within(path, folder) })
}

// WithinSet is WithinAny for a set of clean paths, in which "/" and "." do not count.
func WithinSet(path string, folders map[string]bool) bool {
	for ; path != "." && path != "/"; path = filepath.Dir(path) {
		if folders[path] {
			return true
		}
	}
	return false
}

// HoldsAny reports whether folder has an entry with one of the names.
func HoldsAny(folder string, names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		_, err := os.Lstat(filepath.Join(folder, name))
		return err == nil
	})
}

// IsFolder reports whether path leads to a folder.
func IsFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// IsProgram reports whether path leads to a regular file that somebody may execute.
func IsProgram(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode().Perm()&0o111 != 0
}

// Owner returns the uid of a file, or one that nobody has if info does not say.
func Owner(info os.FileInfo) uint32 {
	if st, ok := info.Sys().(*syscall.Stat_t); ok {
		return st.Uid
	}
	return ^uint32(0)
}
