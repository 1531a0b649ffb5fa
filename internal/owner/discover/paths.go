package discover

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"unicode"
	"unicode/utf8"

	"agentuser/internal/sys/safepath"
)

// ExpandPath resolves the entries of session.path that hold a *, each to the
// newest version that is installed. It reads folders with the caller's credentials.
func ExpandPath(folders []string) []string {
	var expanded []string
	for _, folder := range folders {
		if before, after, ok := strings.Cut(folder+"/", "/*/"); ok {
			var versions []string
			for _, entry := range readDir(before) {
				if versionOf(entry.Name()) != nil && isFolder(filepath.Join(before, entry.Name(), after)) {
					versions = append(versions, entry.Name())
				}
			}
			if versions == nil {
				continue
			}
			newest := slices.MaxFunc(versions, func(a, b string) int { return slices.Compare(versionOf(a), versionOf(b)) })
			folder = filepath.Join(before, newest, after)
		}
		if !slices.Contains(expanded, folder) && !strings.Contains(folder, ":") {
			expanded = append(expanded, folder)
		}
	}
	return expanded
}

// versionOf reads a name such as 3.12.1, v22.1.0 or 2.1.0-beta, and returns nil for any other.
func versionOf(name string) (numbers []int) {
	name, _, _ = strings.Cut(strings.TrimPrefix(name, "v"), "-")
	for part := range strings.SplitSeq(name, ".") {
		n, err := strconv.Atoi(part)
		if err != nil {
			return nil
		}
		numbers = append(numbers, n)
	}
	if len(numbers) < 2 {
		return nil
	}
	return numbers
}

// cutVersion splits a path around its first part that is a version.
func cutVersion(path string) (before, after string, found bool) {
	parts := strings.Split(path, "/")
	i := slices.IndexFunc(parts, func(part string) bool { return versionOf(part) != nil })
	if i < 2 {
		return "", "", false
	}
	return strings.Join(parts[:i], "/"), strings.Join(parts[i+1:], "/"), true
}

// step is one stage in following a path's links.
type step struct {
	whole string // the path as it then reads
	at    string // the link that is followed next, itself free of links; in the last step, the end
}

// resolve follows links as the kernel does, and returns each stage. A path that
// leads nowhere is followed as far as it goes.
func resolve(path string) (resolved string, steps []step) {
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
		steps = append(steps, step{whole: whole, at: next})
		if filepath.IsAbs(target) {
			resolved = "/"
		}
		rest = append(strings.Split(target, "/"), rest...)
		whole = filepath.Join(resolved, filepath.Join(rest...))
	}
	return resolved, append(steps, step{whole: resolved, at: resolved})
}

// Follow returns where an absolute path's links lead. safe is false if the way
// touches one of the projects' folders, so that an agent has a say in it.
func Follow(path string, projects []string) (resolved string, safe bool) {
	resolved, steps := resolve(path)
	return resolved, !slices.ContainsFunc(steps, func(s step) bool { return withinAny(s.at, projects...) })
}

func realOf(path string) string {
	resolved, _ := resolve(path)
	return resolved
}

// lasting follows links out of the folders that end with a login, where fnm keeps its own.
func lasting(path string) string {
	_, steps := resolve(path)
	for _, s := range steps {
		if !withinAny(s.whole, "/run", "/tmp") && !strings.Contains(s.whole, "/fnm_multishells/") {
			return s.whole
		}
	}
	return path
}

// interpreter returns the full path in a script's first line, or "".
func interpreter(path string) string {
	line, _, _ := strings.Cut(readStart(path, 256), "\n")
	line, isScript := strings.CutPrefix(line, "#!")
	if words := strings.Fields(line); isScript && len(words) > 0 && filepath.IsAbs(words[0]) {
		return filepath.Clean(words[0])
	}
	return ""
}

// readStart returns up to limit bytes of a file, and nothing if it cannot be read.
func readStart(path string, limit int) string {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return ""
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	data := make([]byte, limit)
	n, _ := f.Read(data)
	return string(data[:n])
}

// readDir lists a folder's first entries by name, and nothing if it cannot be read.
func readDir(path string) []os.DirEntry {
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

func systemPath() []string {
	return []string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"}
}

// isSystem reports whether every sandbox has path anyway.
func isSystem(path string) bool {
	return withinAny(path, "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32")
}

// isForeign reports whether a folder's programs cannot run in a sandbox: those
// of Windows under WSL, snaps and flatpaks. Games are merely of no use.
func isForeign(path string) bool {
	drive, _, _ := strings.Cut(strings.TrimPrefix(path, "/mnt/"), "/")
	return len(drive) == 1 || withinAny(path, "/snap", "/usr/games", "/usr/local/games") || strings.HasSuffix(path, "/flatpak/exports/bin")
}

func withinAny(path string, folders ...string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return safepath.Within(path, folder) })
}

func holdsAny(folder string, names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		_, err := os.Lstat(filepath.Join(folder, name))
		return err == nil
	})
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func isProgram(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode().Perm()&0o111 != 0
}

// isPlain reports whether text is one short line of UTF-8.
func isPlain(text string) bool {
	return len(text) <= 1024 && utf8.ValidString(text) && !strings.ContainsFunc(text, unicode.IsControl)
}
