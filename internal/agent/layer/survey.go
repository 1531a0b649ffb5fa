package layer

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"agentuser/internal/model/api"
	"agentuser/internal/model/layerjob"
	"agentuser/internal/sys/safepath"
	"agentuser/internal/sys/safetext"
	"agentuser/internal/sys/tree"
)

// The limits of a survey's answer.
const (
	maxPackages = 10_000
	maxFolders  = 200
	maxName     = 256
)

// A surveyor describes a layer that sessions may be changing.
type surveyor struct{ api.System }

func survey(ctx context.Context, folders layerjob.Folders) (api.System, error) {
	s := surveyor{api.System{Packages: []api.SystemPackage{}, Files: []api.SystemFolder{}}}
	var layerErr, engineErr error
	s.Size, layerErr = s.measure(ctx, folders.Layer)
	s.ContainersSize, engineErr = s.measure(ctx, folders.Engine)
	if err := errors.Join(layerErr, engineErr); err != nil {
		return api.System{}, err
	}
	l := layer(folders.Layer)
	before, found, err := l.readBase()
	if err != nil || !found {
		return s.System, err
	}
	u, err := l.openUppers()
	if err != nil {
		return api.System{}, err
	}
	defer u.close()
	s.listPackages(u, before)
	err = s.listFiles(ctx, l, u)
	return s.System, err
}

// walk calls visit for all beneath dir, with paths that start with prefix.
func (s *surveyor) walk(ctx context.Context, dir *tree.Dir, prefix string, visit func(path string, info tree.Info) (descend bool)) error {
	return tree.Walker[string]{
		MaxDepth: maxDepth,
		Visit: func(e tree.Entry[string]) (bool, error) {
			info, err := e.Parent.Stat(e.Name)
			return err == nil && info.Kind != tree.Absent && visit(e.State+"/"+e.Name, info) && info.Kind == tree.Folder, nil
		},
		Enter: func(e tree.Entry[string], _ *tree.Dir) (string, error) { return e.State + "/" + e.Name, nil },
		Leave: func(_ tree.Entry[string], reason error) error {
			s.Incomplete = s.Incomplete || reason != nil && !errors.Is(reason, tree.ErrGone)
			return nil
		},
	}.Run(ctx, dir, prefix)
}

func (s *surveyor) measure(ctx context.Context, folder string) (size int64, _ error) {
	dir, err := tree.OpenPath(folder)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	defer dir.Close()
	counted := map[uint64]bool{}
	err = s.walk(ctx, dir, "", func(_ string, info tree.Info) bool {
		if !counted[info.Inode] {
			size += info.Disk
		}
		if info.Kind == tree.File && info.Links > 1 {
			counted[info.Inode] = true
		}
		return true
	})
	return size, err
}

func (s *surveyor) listPackages(u uppers, before base) {
	all := map[string]api.SystemPackage{}
	add := func(name, version string, state api.PackageState) {
		all[name] = api.SystemPackage{Name: safetext.Clip(name, maxName), Version: safetext.Clip(version, maxName), State: state}
	}
	todo := parsePending(u.rest.text(pendingFile[1:]))
	for name, version := range todo.Install {
		add(name, version, api.ToInstall)
	}
	for _, name := range todo.Remove {
		add(name, before.Packages[name], api.ToRemove)
	}
	changed := u.changes(before)
	for name, version := range changed.automatic {
		add(name, version, api.Dependency)
	}
	for name, version := range changed.installed {
		add(name, version, api.Installed)
	}
	for _, name := range changed.removed {
		add(name, before.Packages[name], api.Removed)
	}
	for _, name := range slices.Sorted(maps.Keys(all))[:min(len(all), maxPackages)] {
		s.Packages = append(s.Packages, all[name])
	}
	s.Incomplete = s.Incomplete || len(all) > maxPackages
}

func (s *surveyor) listFiles(ctx context.Context, l layer, u uppers) error {
	owned, err := u.packagesPaths()
	if err != nil {
		return err
	}
	bookkeeping := []string{ownDir, "/var/lib/apt", "/var/lib/systemd", "/var/lib/ucf", "/var/cache", "/var/log", "/etc/alternatives"}
	folders := map[string]api.SystemFolder{}
	visit := func(path string, info tree.Info) bool {
		if info.Kind == tree.Folder {
			return !slices.Contains(bookkeeping, path) && filepath.Base(path) != "__pycache__"
		} else if info.Kind == tree.Special || owned[path] || l.isMountPoint(path, info) || info.Kind == tree.Link && !safepath.Within(path, "/usr/local") {
			return false // packages make links without listing them
		}
		name := foldedInto(path)
		f, listed := folders[name]
		if !listed && len(folders) == maxFolders {
			s.Incomplete = true
			return false
		}
		folders[name] = api.SystemFolder{Path: name, Files: f.Files + 1, Size: f.Size + info.Disk}
		return false
	}
	err = errors.Join(s.walk(ctx, u.local.Dir, "/usr/local", visit), s.walk(ctx, u.usr.Dir, "/usr", visit), s.walk(ctx, u.rest.Dir, "", visit))
	s.Files = append(s.Files, slices.SortedFunc(maps.Values(folders), func(a, b api.SystemFolder) int { return cmp.Compare(a.Path, b.Path) })...)
	return err
}

// foldedInto returns the folder under which a file is counted, such as /opt/tool or /var/lib/redis.
func foldedInto(path string) string {
	depth := 2
	switch {
	case safepath.Within(path, "/etc"), safepath.Within(path, "/root"):
		depth = 1
	case safepath.Within(path, "/usr"), safepath.Within(path, "/var"):
		depth = 3
	}
	names := strings.SplitN(filepath.Dir(path), "/", depth+2)
	return strings.Join(names[:min(len(names), depth+1)], "/")
}
