// Package change is the vocabulary that the parts of a draft share: what a draft
// has touched and when, how it differs from the project, and which differences
// conflict with the owner's own work.
package change

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/sys/unix"
)

// Path is a file's name as bytes, which need not be UTF-8. In JSON, a path that
// is not UTF-8, or that starts with a double quote, is written as a quoted
// string with backslash escapes, as git does.
type Path string

// MarshalText implements encoding.TextMarshaler.
func (p Path) MarshalText() ([]byte, error) {
	if utf8.ValidString(string(p)) && !strings.HasPrefix(string(p), `"`) {
		return []byte(p), nil
	}
	return strconv.AppendQuote(nil, string(p)), nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *Path) UnmarshalText(text []byte) (err error) {
	s := string(text)
	if strings.HasPrefix(s, `"`) {
		s, err = strconv.Unquote(s)
	}
	*p = Path(s)
	return err
}

// Valid reports whether p is a clean path beneath a folder, of a length that
// system calls take.
func (p Path) Valid() bool {
	return len(p) < unix.PathMax && !p.hasName(func(name string) bool {
		return name == "" || name == "." || name == ".." || strings.ContainsRune(name, 0)
	})
}

// Paths converts strings.
func Paths(texts []string) []Path {
	paths := make([]Path, len(texts))
	for i, text := range texts {
		paths[i] = Path(text)
	}
	return paths
}

// CheckPaths refuses paths that are not Valid.
func CheckPaths(paths []Path) error {
	for _, p := range paths {
		if !p.Valid() {
			return fmt.Errorf("%.200q is not a clean path within the project", p)
		}
	}
	return nil
}

// InGit reports whether p is, or lies in, the .git of any repository. Case is
// ignored because some filesystems ignore it.
func (p Path) InGit() bool {
	return p.hasName(func(name string) bool { return strings.EqualFold(name, ".git") })
}

func (p Path) hasName(match func(string) bool) bool {
	return slices.ContainsFunc(strings.Split(string(p), "/"), match)
}

// Parent is the folder that holds p, and "" for the top one.
func (p Path) Parent() Path { return p[:max(strings.LastIndexByte(string(p), '/'), 0)] }

// Name is p's last element.
func (p Path) Name() string { return string(p[strings.LastIndexByte(string(p), '/')+1:]) }

// Join is the path of name in the folder p.
func (p Path) Join(name string) Path {
	if p == "" {
		return Path(name)
	}
	return p + "/" + Path(name)
}

// Within reports whether p is one of folders or lies beneath one.
func (p Path) Within(folders ...Path) bool {
	return slices.ContainsFunc(folders, func(folder Path) bool {
		rest, ok := strings.CutPrefix(string(p), string(folder))
		return ok && (rest == "" || rest[0] == '/')
	})
}

// Set is a set of paths.
type Set map[Path]bool

// Covers reports whether p, or a folder above it, is in the set.
func (s Set) Covers(p Path) bool {
	for ; p != ""; p = p.Parent() {
		if s[p] {
			return true
		}
	}
	return false
}

// AddParents adds the folders above p.
func (s Set) AddParents(p Path) {
	for p = p.Parent(); p != ""; p = p.Parent() {
		s[p] = true
	}
}
