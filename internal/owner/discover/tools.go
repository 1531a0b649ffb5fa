package discover

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agentuser/internal/model/dotfiles"
	"agentuser/internal/model/exposure"
	"agentuser/internal/model/policy"
	"agentuser/internal/sys/pathinfo"
	"agentuser/internal/sys/safepath"
)

// toolset collects what a sandbox must see for the owner's commands to run there.
// A version manager's folder is shown with every version, so upgrades need no change to the policy.
type toolset struct {
	home     string
	projects []string
	judge    *exposure.Judge

	path    []string          // the usable part of the owner's PATH
	roots   map[string]bool   // what to show
	env     map[string]string // what the managers among them need
	leftOut []dotfiles.Omission
}

func newToolset(home string, projects []string) *toolset {
	return &toolset{
		home:     filepath.Clean(home),
		projects: projects,
		judge:    exposure.NewJudge(home, projects),
		roots:    map[string]bool{}, env: map[string]string{},
	}
}

// addPath takes in the folders of a PATH, and whatever their programs lead to.
func (t *toolset) addPath(folders []string) {
	for _, folder := range append(folders, systemPath()...) {
		if folder == "~" || strings.HasPrefix(folder, "~/") { // bash expands these when it searches
			folder = t.home + folder[1:]
		}
		if !filepath.IsAbs(folder) {
			continue
		}
		folder = lasting(filepath.Clean(folder))
		if pathinfo.IsFolder(folder) && !isForeign(folder) && !slices.Contains(t.path, folder) && t.need(folder) {
			t.path = append(t.path, folder)
		}
	}
	for _, folder := range t.path {
		t.addPrograms(folder)
	}
}

func (t *toolset) addPrograms(folder string) {
	// The distribution's own programs need nothing else, but a package in /opt may have a link here.
	packaged := exposure.IsSystem(folder) && !safepath.Within(folder, "/usr/local")
	if resolved, _ := pathinfo.Resolve(folder); packaged && resolved != folder {
		return // /bin, where it is /usr/bin again
	}
	for _, entry := range pathinfo.ReadDir(folder) {
		path := filepath.Join(folder, entry.Name())
		if !packaged {
			t.addProgram(path)
		} else if entry.Type()&os.ModeSymlink != 0 {
			if resolved, _ := pathinfo.Resolve(path); !exposure.IsSystem(resolved) {
				t.addProgram(path)
			}
		}
	}
}

// addProgram shows a program and its interpreter, and reports whether it can run.
func (t *toolset) addProgram(path string) bool {
	const mostInterpreters = 4 // as in the kernel
	for range mostInterpreters {
		if !pathinfo.IsProgram(path) || !t.need(path) {
			return false
		}
		// With `env NAME`, the interpreter is on the PATH and is taken in from there.
		if path = interpreter(path); path == "" {
			break
		}
	}
	return true
}

// need shows path and everything that its links lead through, or else none of it.
func (t *toolset) need(path string) bool {
	resolved, steps := pathinfo.Resolve(path)
	if _, safe := pathinfo.Follow(path, t.projects); !safe {
		t.leaveOut(path, "it leads into a project, where an agent could redirect it")
		return false
	}
	var roots []string
	for _, step := range steps {
		if exposure.IsSystem(step.Whole) || step.Whole != resolved && safepath.Within(step.Whole, "/etc/alternatives") {
			continue
		}
		root, refusal := t.judge.Installation(step.Whole, t.path)
		if refusal != "" {
			t.leaveOut(path, t.short(step.Whole)+" "+refusal)
			return false
		}
		// A link at or above a root is followed anew for each session, so where it
		// leads today need not be written down.
		roots = append(roots, root)
		if pathinfo.IsFolder(root) && !hasLinkBelow(root, step.Whole) {
			break
		}
	}
	for _, root := range roots {
		t.roots[root] = true
	}
	return true
}

func hasLinkBelow(root, path string) bool {
	for ; path != root; path = filepath.Dir(path) {
		if _, err := os.Readlink(path); err == nil {
			return true
		}
	}
	return false
}

// find returns the program that a name means on the usable PATH, or "".
func (t *toolset) find(name string) string {
	for _, folder := range t.path {
		path := filepath.Join(folder, name)
		if resolved, safe := pathinfo.Follow(path, t.projects); safe && pathinfo.IsProgram(path) && (exposure.IsSystem(resolved) || t.shows(resolved)) {
			return path
		}
	}
	return ""
}

func (t *toolset) shows(resolved string) bool {
	for root := range t.roots {
		if realRoot, _ := pathinfo.Resolve(root); safepath.Within(resolved, realRoot) {
			return true
		}
	}
	return false
}

// addVariables tells each manager where it lives, as HOME is another folder in a sandbox.
func (t *toolset) addVariables(login map[string]string) {
	for _, m := range exposure.Managers() {
		place := login[m.Variable]
		if place == "" && m.Root != "" {
			place = filepath.Join(t.home, m.Root)
		}
		if m.Variable == "" || !filepath.IsAbs(place) || !pathinfo.IsFolder(place) || t.find(m.Program) == "" {
			continue
		}
		if place = filepath.Clean(place); t.needWhole(place) {
			t.env[m.Variable] = t.short(place)
		}
	}
	// A project may pin a version where the owner has no default one.
	for _, m := range inUse(t.home, login) {
		if !m.shims && pathinfo.IsFolder(m.store()) && !t.shows(realOf(m.store())) {
			t.needWhole(m.store())
		}
	}
	// A company's own authority, for its mirror or its proxy.
	for _, name := range slices.Sorted(maps.Keys(authorityVariables)) {
		file := filepath.Clean(login[name])
		if filepath.IsAbs(file) && exposure.IsPlain(file) && readStart(file, 1) != "" && (safepath.Within(file, "/etc/ssl/certs") || t.needWhole(file)) {
			t.env[name] = t.short(file)
		}
	}
	// `pip install --user` leaves scripts in ~/.local/bin that look for their modules under HOME.
	if base := filepath.Join(t.home, ".local"); slices.Contains(t.path, filepath.Join(base, "bin")) {
		for _, entry := range pathinfo.ReadDir(filepath.Join(base, "lib")) {
			if strings.HasPrefix(entry.Name(), "python") && t.needWhole(filepath.Join(base, "lib", entry.Name())) {
				t.env["PYTHONUSERBASE"] = t.short(base)
			}
		}
	}
}

// needWhole shows a file or folder that is no program, and nothing around it.
func (t *toolset) needWhole(folder string) bool {
	if exposure.IsSystem(folder) {
		return t.need(folder)
	}
	if refusal := t.judge.Refusal(folder); refusal != "" {
		t.leaveOut(folder, "it "+refusal)
		return false
	}
	t.roots[folder] = true
	return true
}

// readable returns the roots that no other root contains.
func (t *toolset) readable() []string {
	var paths []string
	for _, root := range slices.Sorted(maps.Keys(t.roots)) {
		inner := false
		for parent := filepath.Dir(root); parent != "/"; parent = filepath.Dir(parent) {
			inner = inner || t.roots[parent]
		}
		if !inner {
			paths = append(paths, t.short(root))
		}
	}
	return t.bounded(paths)
}

// searchPath returns what must go before the system's PATH for names to mean what
// they mean to the owner.
func (t *toolset) searchPath() []string {
	var folders []string
	for i, folder := range t.path {
		if slices.Contains(systemPath(), folder) && !shadows(folder, t.path[i+1:]) {
			continue
		}
		folders = append(folders, t.short(folder))
		// For when the owner has replaced this version with a newer one.
		if before, after, ok := exposure.CutVersion(folder); ok && t.shows(realOf(before)) {
			folders = append(folders, t.short(filepath.Join(before, "*", after)))
		}
	}
	return t.bounded(folders)
}

// shadows reports whether a system folder has a program's name in common with a later one of the owner's.
func shadows(system string, later []string) bool {
	return slices.ContainsFunc(later, func(folder string) bool {
		return !slices.Contains(systemPath(), folder) &&
			slices.ContainsFunc(pathinfo.ReadDir(folder), func(entry os.DirEntry) bool { return pathinfo.HoldsAny(system, entry.Name()) })
	})
}

func (t *toolset) bounded(paths []string) []string {
	const most = policy.MaxPaths / 2 // the owner will want to add some
	if len(paths) > most {
		t.leaveOut(fmt.Sprintf("%d paths from %s on", len(paths)-most, paths[most]), "a policy holds only so many; add the folder that has them with `agentuser edit`")
	}
	return paths[:min(len(paths), most)]
}

func (t *toolset) leaveOut(what, why string) {
	const most = 12
	if left := (dotfiles.Omission{What: t.short(what), Why: why}); len(t.leftOut) < most && !slices.Contains(t.leftOut, left) {
		t.leftOut = append(t.leftOut, left)
	}
}

// short writes a path as a policy does.
func (t *toolset) short(path string) string {
	if t.home != "/" && safepath.Within(path, t.home) {
		return "~" + path[len(t.home):]
	}
	return path
}
