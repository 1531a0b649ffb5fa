package provision

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"agentuser/accounts"
	"agentuser/internal/model/exposure"
	"agentuser/internal/model/record"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/osthread"
	"agentuser/internal/sys/pathinfo"
	"agentuser/internal/sys/people"
	"agentuser/internal/sys/safepath"
	"agentuser/internal/sys/safetext"
)

// GuessFolder returns the folder that `provision name` means when it is typed
// in cwd without --dir: cwd if it has that name, else cwd/name, else cwd if it
// is the root of a repository. It returns "" if none of these holds.
func GuessFolder(name, cwd string) string {
	if filepath.Base(cwd) == name {
		return cwd
	}
	_, err := os.Lstat(filepath.Join(cwd, ".git"))
	isRepository, stat := err == nil, os.Stat
	if isRepository {
		stat = os.Lstat // a link in a clone is its author's choice
	}
	if info, err := stat(filepath.Join(cwd, name)); err == nil && info.IsDir() {
		return filepath.Join(cwd, name)
	}
	if isRepository {
		return cwd
	}
	return ""
}

// folder is a project's folder as it was found.
type folder struct {
	path  string // without links
	uid   uint32
	mode  fs.FileMode
	links []ownedLink // those that were followed on the way
}

type ownedLink struct {
	path string
	uid  uint32
}

// findFolder looks at path with the caller's credentials. It only reads names
// and owners: whatever acts on the folder opens it anew, as the owner.
func findFolder(caller people.User, path string) (found folder, err error) {
	if !filepath.IsAbs(path) || safetext.Line(path) != path {
		return found, hint.Errorf("%q cannot be a project's folder", path).
			Next("Give a folder whose path is valid UTF-8 without control characters.")
	}
	err = osthread.AsUser(caller, func() error {
		file, links, err := safepath.Resolve(path, func(string) bool { return false })
		if err != nil {
			return err
		}
		defer file.Close()
		info, err := file.Stat()
		if err != nil {
			return err
		}
		found = folder{path: file.Name(), uid: pathinfo.Owner(info), mode: info.Mode()}
		for _, link := range links {
			if info, err = os.Lstat(link.Path); err != nil {
				return err
			}
			found.links = append(found.links, ownedLink{link.Path, pathinfo.Owner(info)})
		}
		return nil
	})
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return found, hint.Errorf("the folder %s does not exist", path).Next("Create it, or name another with --dir.")
	case err != nil:
		return found, err
	case !found.mode.IsDir():
		return found, hint.Errorf("%s is not a folder", path).Next("Name the project's folder with --dir.")
	case path != found.path && safetext.Line(found.path) != found.path:
		return found, hint.Errorf("%s leads to %q", path, found.path).Next("Rename that folder.")
	}
	return found, nil
}

const narrowerFolder = "Name a folder that holds only the project, with --dir."

// checkPlace refuses a folder that is the system's or somebody's home, or that
// holds such a folder.
func checkPlace(ctx context.Context, dir folder, owner people.User) error {
	if isSystemFolder(dir.path, dir.uid) {
		return hint.Errorf("%s is a system folder", dir.path).Next(narrowerFolder)
	}
	users, err := accounts.All(ctx)
	if err != nil {
		return err
	}
	// Only the owner's home is looked at, which a directory server need not have
	// listed: looking at each of the others could mount it. But /home is often a link.
	users = append(users, accounts.User{Name: owner.Name, Home: withoutLinks(owner.Home)})
	parents := map[string]string{}
	for _, u := range users {
		parent, base := filepath.Split(filepath.Clean(u.Home))
		if parents[parent] == "" {
			parents[parent] = withoutLinks(parent)
		}
		home := filepath.Join(parents[parent], base)
		if home == dir.path {
			return hint.Errorf("%s is the home folder of %s", dir.path, u.Name).Next(narrowerFolder)
		} else if safepath.Within(home, dir.path) {
			return hint.Errorf("%s holds the home folder of %s", dir.path, u.Name).Next(narrowerFolder)
		}
	}
	if exposure.IsCredential(dir.path) {
		return hint.Errorf("%s is a folder that holds credentials", dir.path).Next(narrowerFolder)
	}
	return nil
}

func withoutLinks(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return path
}

// isSystemFolder judges a clean absolute path, whose folder belongs to uid.
func isSystemFolder(path string, uid uint32) bool {
	below := func(dirs ...string) bool {
		return slices.ContainsFunc(dirs, func(dir string) bool { return safepath.Within(path, dir) })
	}
	switch {
	case slices.Contains([]string{
		"/", "/home", "/media", "/mnt", "/opt", "/srv", "/tmp", "/var", "/var/tmp", "/var/home",
		"/var/lib", "/usr/src", "/usr/local/src", "/run/media",
	}, path):
		return true
	case below("/usr/src", "/usr/local/src", "/run/media"): // container images build in /usr/src/app
		return false
	case below(layout.StateDir, "/bin", "/boot", "/dev", "/etc", "/lib", "/lib32", "/lib64", "/libx32", "/nix",
		"/proc", "/run", "/sbin", "/snap", "/sys", "/usr", "/var/backups", "/var/log", "/var/mail", "/var/spool"):
		return true
	default: // services such as Jenkins keep their own workspaces here
		return uid == 0 && below("/var/lib", "/var/cache")
	}
}

// checkOverlap refuses a folder that is, holds or lies in another project's.
// It names that project only to a caller who may know of it.
func checkOverlap(p *record.Project, others []*record.Project, caller people.User) error {
	for _, other := range others {
		var relation string
		switch {
		case other.Name == p.Name:
			continue
		case other.Dir == p.Dir:
			relation = "is already the folder of"
		case safepath.Within(p.Dir, other.Dir):
			relation = "overlaps, as it lies inside,"
		case safepath.Within(other.Dir, p.Dir):
			relation = "overlaps, as it holds,"
		default:
			continue
		}
		if !other.ManagedBy(caller) {
			return hint.Errorf("%s %s another person's project", p.Dir, relation).Next("Choose another folder.")
		}
		return hint.Errorf("%s %s the project %s (%s)", p.Dir, relation, other.Name, other.Dir).
			Next("Use that project, or first run: sudo agentuser deprovision %s", other.Name)
	}
	return nil
}

// OpenAs opens a recorded path with user's credentials, following no link.
func OpenAs(user people.User, path string) (file *os.File, err error) {
	err = osthread.AsUser(user, func() error {
		file, err = safepath.OpenExact(path)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("as %s: %w", user.Name, err)
	}
	return file, nil
}
