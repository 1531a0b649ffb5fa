package change

import (
	"path/filepath"
	"slices"
	"strings"

	"agentuser/internal/model/ownerside"
	"agentuser/internal/sys/tree"
)

// The reasons for which Rules leave a change out.
const (
	IsHidden = "hidden by the policy"
	IsGit    = "part of a repository's .git"
	isHook   = "git takes hooks or settings from it"
	isDevice = "a device, socket or named pipe"
	isSpare  = "an apply needs that name"
)

// Spare begins the names in the project's folder that belong to the writer.
const Spare = ".agentuser-apply"

// Rules say which paths of a project are special. They are relative to it.
type Rules struct {
	Hide    []Path `json:"hide"`
	Protect []Path `json:"protect"`
	// Git lists the places that git takes hooks or settings from.
	Git []Path `json:"git"`
}

// Resolve also hides what the hidden paths lead to through links, within the
// project at dir.
func (r Rules) Resolve(dir string) Rules {
	hide := slices.Clone(r.Hide)
	for _, path := range r.Hide {
		if rel, ok := strings.CutPrefix(followLinks(filepath.Join(dir, string(path))), dir+"/"); ok {
			hide = append(hide, Path(rel))
		}
	}
	r.Hide = hide
	return r
}

// followLinks resolves as much of a clean absolute path as exists.
func followLinks(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return filepath.Join(followLinks(filepath.Dir(path)), filepath.Base(path))
}

// affects reports whether putting kind at path changes what is found at one of
// places. A link above a place does.
func affects(path Path, kind tree.Kind, places []Path) bool {
	return path.Within(places...) || (kind == tree.Link && slices.ContainsFunc(places, func(place Path) bool { return place.Within(path) }))
}

// LeavesOut says why kind is never put at path, or returns "".
func (r Rules) LeavesOut(path Path, kind tree.Kind) string {
	switch {
	case path.Within(r.Hide...):
		return IsHidden
	case path.InGit():
		return IsGit
	case affects(path, kind, r.Git):
		return isHook
	case kind == tree.Special || kind == tree.Mount:
		return isDevice
	case strings.HasPrefix(string(path), Spare):
		return isSpare
	}
	return ""
}

// Runs reports whether replacing was with kind at path needs the owner's
// confirmation. Folders as such never do. Bare repositories are looked for in sides.
func (r Rules) Runs(path Path, was, kind tree.Kind, sides ...*tree.Dir) bool {
	plain := func(kind tree.Kind) bool { return kind == tree.Folder || kind == tree.Absent }
	if plain(was) && plain(kind) {
		return false
	}
	// With a HEAD, git takes any folder for a repository and obeys its config.
	return path.Name() == "HEAD" || ownerside.Runs(string(path)) || affects(path, kind, r.Protect) || affects(path, kind, r.Git) ||
		runsInBareRepo(path, sides)
}

// runsInBareRepo reports whether path is among the hooks or settings of a folder
// that has a HEAD, or may have one.
func runsInBareRepo(path Path, sides []*tree.Dir) bool {
	if !ownerside.Runs(".git/any/" + string(path)) {
		return false // as for most names, wherever the repository begins
	}
	for repo := path; repo != ""; {
		repo = repo.Parent()
		hasHead := func(side *tree.Dir) bool {
			head, err := side.Find(string(repo.Join("HEAD")))
			return err != nil || head.Kind != tree.Absent
		}
		if ownerside.Runs(".git/"+string(path[len(repo):])) && slices.ContainsFunc(sides, hasHead) {
			return true
		}
	}
	return false
}
