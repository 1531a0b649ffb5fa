package discover

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agentuser/internal/sys/safepath"
)

// manager is a tool that installs others.
type manager struct {
	root     string // below the home; holds every version, and no credentials
	variable string // names the root, if the manager would look for it under HOME
	program  string // shows that the variable is needed
}

func managers() []manager {
	return []manager{
		{root: ".nvm"},
		{root: ".config/nvm"},
		{root: ".local/share/fnm"},
		{root: ".local/share/mise"},
		{root: ".local/share/pnpm"},
		{root: ".local/share/uv/python"},
		{root: ".local/share/uv/tools"},
		{root: ".local/share/pipx/venvs"},
		{root: ".local/pipx/venvs"},
		{root: ".sdkman/candidates"},
		{root: ".claude/local"},
		{root: ".codex/packages"},
		{".asdf", "ASDF_DATA_DIR", "asdf"},
		{".pyenv", "PYENV_ROOT", "pyenv"},
		{".rbenv", "RBENV_ROOT", "rbenv"},
		{".rustup", "RUSTUP_HOME", "rustup"},
		{".volta", "VOLTA_HOME", "volta"},
		{"", "GOROOT", "go"},
		{"", "JAVA_HOME", "java"},
	}
}

// rootOf returns what to show for a program or a folder of programs: its whole
// installation, with the versions beside it, if that is safe, and otherwise less.
// If even path itself is not safe, it returns the reason.
func (t *toolset) rootOf(path string) (root, refusal string) {
	for _, root = range append(t.installationsOf(path), path) {
		if refusal = t.refusal(root); refusal == "" {
			return root, ""
		}
	}
	return "", refusal
}

// installationsOf lists the folders above path that may be its installation, best first.
func (t *toolset) installationsOf(path string) []string {
	var roots []string
	known := []string{"/nix", "/home/linuxbrew/.linuxbrew"}
	for _, m := range managers() {
		if m.root != "" {
			known = append(known, filepath.Join(t.home, m.root), filepath.Join(t.realHome, m.root))
		}
	}
	if rest, ok := strings.CutPrefix(path, "/opt/"); ok {
		name, _, _ := strings.Cut(rest, "/")
		known = append(known, "/opt/"+name)
	}
	for _, root := range known {
		if safepath.Within(path, root) {
			roots = append(roots, root)
		}
	}
	if before, _, ok := cutVersion(path); ok && !holdsAny(before, ".git") {
		roots = append(roots, before)
	}
	if before, _, ok := strings.Cut(path, "/node_modules/"); ok {
		roots = append(roots, before+"/node_modules") // a package may need its siblings
	}
	bin := path
	if !isFolder(path) {
		bin = filepath.Dir(path)
	}
	// A checkout with a bin folder is somebody's work, not an installation.
	if prefix := filepath.Dir(bin); filepath.Base(bin) == "bin" && !holdsAny(prefix, ".git") && holdsAny(prefix, "lib", "libexec", "pkg/tool") {
		roots = append(roots, prefix)
	}
	if slices.Contains(t.path, bin) {
		roots = append(roots, bin)
	}
	return roots
}

// refusal says why a path must not be shown, as a predicate, or "" if it may be.
func (t *toolset) refusal(path string) string {
	verdict, known := t.verdicts[path]
	if !known {
		resolved, safe := Follow(path, t.projects)
		if verdict = t.judge(path); verdict == "" {
			verdict = t.judge(resolved)
		}
		if verdict == "" && !safe {
			verdict = "leads into a project"
		}
		t.verdicts[path] = verdict
	}
	return verdict
}

func (t *toolset) judge(path string) string {
	personal := []string{"Desktop", "Documents", "Downloads", ".cache"}
	info, err := os.Stat(path)
	switch {
	case safepath.Within(t.home, path), safepath.Within(t.realHome, path), filepath.Dir(path) == "/home", path == "/root":
		return "is a whole home"
	case filepath.Dir(path) == t.home && slices.Contains(personal, filepath.Base(path)):
		return "is a folder of personal files"
	case slices.ContainsFunc(t.projects, func(project string) bool { return safepath.Within(project, path) }):
		return "holds a project"
	case IsCredential(path), slices.ContainsFunc(readDir(path), func(entry os.DirEntry) bool { return isCredentialEntry(path, entry) }):
		return "holds credentials"
	case !safepath.Within(path, t.home) && !safepath.Within(path, t.realHome) && withinAny(path, "/dev", "/etc", "/proc", "/run", "/sys", "/tmp", "/var", "/snap"):
		return "is part of the running system"
	case filepath.Dir(path) == "/" && path != "/nix":
		return "is too broad"
	case err != nil || info.Mode().Perm()&0o002 != 0:
		return "can be changed by anyone"
	case !isPlain(path) || strings.ContainsAny(path, "*?:") || strings.TrimSpace(path) != path:
		return "has a name that a policy cannot hold"
	}
	return ""
}

// isCredentialEntry does not count a program that happens to be called "credentials".
func isCredentialEntry(folder string, entry os.DirEntry) bool {
	path := filepath.Join(folder, entry.Name())
	return IsCredential(path) && !isProgram(path)
}
