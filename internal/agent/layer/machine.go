package layer

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agentuser/internal/model/system"
	"agentuser/internal/sys/stamp"
)

// A machine is the path of its root folder. Its methods take paths as the machine has them.
type machine string

func (m machine) path(path string) string { return filepath.Join(string(m), path) }

// text returns a file's content, or nothing if it is missing or not for everybody.
func (m machine) text(path string) string {
	data, _ := os.ReadFile(m.path(path))
	return string(data)
}

func (m machine) isFolder(path string) bool {
	info, err := os.Lstat(m.path(path))
	return err == nil && info.IsDir()
}

func (m machine) glob(pattern string) []string {
	paths, _ := filepath.Glob(m.path(pattern)) // the patterns are constants
	for i, path := range paths {
		paths[i] = m.own(path)
	}
	return paths
}

// own undoes path.
func (m machine) own(path string) string {
	return filepath.Join("/", strings.TrimPrefix(path, string(m)))
}

// status returns the machine's packages. There are none without dpkg.
func (m machine) status() (status, error) {
	data, err := os.ReadFile(m.path(system.ListsDir + "/status"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("read the machine's packages: %w", err)
	}
	return parseStatus(string(data)), nil
}

// sources stamps the files whose change calls for new seeds.
func (m machine) sources(shared []string) stamp.Files {
	sources := stamp.Files{}
	for _, path := range slices.Concat(shared, []string{
		system.ListsDir + "/status", system.ListsDir + "/diversions", system.ListsDir + "/alternatives",
		"/usr/bin", "/usr/local", "/usr/local/bin", "/usr/local/lib",
	}) {
		m.stamp(sources, path)
	}
	return sources
}

// stamp leaves out a path that is closed to this process, as root would find another stamp for it.
func (m machine) stamp(sources stamp.Files, path string) {
	if _, err := os.Stat(m.path(path)); !errors.Is(err, fs.ErrPermission) {
		sources.Add(m.path(path))
	}
}
