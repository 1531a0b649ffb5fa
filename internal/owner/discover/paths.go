package discover

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"agentuser/internal/model/exposure"
	"agentuser/internal/sys/pathinfo"
)

// ExpandPath resolves the entries of session.path that hold a *, each to the
// newest version that is installed. It reads folders with the caller's credentials.
func ExpandPath(folders []string) []string {
	var expanded []string
	for _, folder := range folders {
		if before, after, ok := strings.Cut(folder+"/", "/*/"); ok {
			var versions []string
			for _, entry := range pathinfo.ReadDir(before) {
				if exposure.VersionOf(entry.Name()) != nil && pathinfo.IsFolder(filepath.Join(before, entry.Name(), after)) {
					versions = append(versions, entry.Name())
				}
			}
			if versions == nil {
				continue
			}
			newest := slices.MaxFunc(versions, func(a, b string) int { return slices.Compare(exposure.VersionOf(a), exposure.VersionOf(b)) })
			folder = filepath.Join(before, newest, after)
		}
		if !slices.Contains(expanded, folder) && !strings.Contains(folder, ":") {
			expanded = append(expanded, folder)
		}
	}
	return expanded
}

func realOf(path string) string {
	resolved, _ := pathinfo.Resolve(path)
	return resolved
}

// lasting follows links out of the folders that end with a login, where fnm keeps its own.
func lasting(path string) string {
	_, steps := pathinfo.Resolve(path)
	for _, s := range steps {
		if !pathinfo.WithinAny(s.Whole, "/run", "/tmp") && !strings.Contains(s.Whole, "/fnm_multishells/") {
			return s.Whole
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

func systemPath() []string {
	return []string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"}
}

// isForeign reports whether a folder's programs cannot run in a sandbox: those
// of Windows under WSL, snaps and flatpaks. Games are merely of no use.
func isForeign(path string) bool {
	drive, _, _ := strings.Cut(strings.TrimPrefix(path, "/mnt/"), "/")
	return len(drive) == 1 || pathinfo.WithinAny(path, "/snap", "/usr/games", "/usr/local/games") || strings.HasSuffix(path, "/flatpak/exports/bin")
}
