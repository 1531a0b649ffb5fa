package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"agentuser/internal/root/mounts"
	"agentuser/internal/sys/detached"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/osthread"
	"agentuser/internal/sys/people"
	"agentuser/internal/sys/safepath"
)

// Sources is what Open needs beyond a Description.
type Sources struct {
	Owner people.User
	// Map is nil unless the project's ownership is mapped.
	Map *detached.IDMap
	// AgentControlled reports whether any project's agent can write at a path.
	// It is called with the owner's file credentials.
	AgentControlled func(path string) bool
}

// Contents is a Description with its sources opened.
type Contents struct {
	mounts.Additions
	// Writable holds the real paths of the policy's write list.
	Writable []string
	// Notices name the policy's paths that are missing or do not work as asked.
	Notices []string
}

// Close releases the mounts. Those that have been attached stay.
func (c *Contents) Close() {
	for _, tree := range c.Trees {
		_ = tree.Mount.Close()
	}
}

// Open makes a detached mount of everything that the sandbox shows beyond its
// skeleton and the project's own folders, which come from OpenProject or from a
// draft. The project's /tmp must exist.
func (d *Description) Open(sources Sources) (*Contents, error) {
	c, err := d.OpenSystem()
	if err != nil {
		return nil, err
	}
	if err = d.openOwn(c); err == nil {
		err = osthread.AsUser(sources.Owner, func() error { return d.openGrants(c, sources) })
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *Contents) add(source *os.File, tree mounts.Tree, opts detached.Options) (err error) {
	if tree.Mount, err = detached.Clone(source, opts); err == nil {
		c.Trees = append(c.Trees, tree)
	}
	return err
}

func (c *Contents) has(path string) bool {
	return slices.ContainsFunc(c.Trees, func(t mounts.Tree) bool { return t.Path == path })
}

// addOwn shows at place a folder that root keeps for the project.
func (c *Contents) addOwn(path string, place mounts.Tree, opts detached.Options) error {
	source, _, err := safepath.Resolve(path, nobody)
	if err != nil {
		return err
	}
	defer source.Close()
	return c.add(source, place, opts)
}

func nobody(string) bool { return false }

// OpenSystem is Open for a sandbox with nothing of the project's or the owner's.
func (d *Description) OpenSystem() (*Contents, error) {
	c := &Contents{Additions: mounts.Additions{Files: d.Files}}
	if err := d.openSystem(c); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (d *Description) openSystem(c *Contents) error {
	c.Links = []safepath.Link{{Path: "/etc/mtab", Target: "/proc/self/mounts"}}
	for _, path := range d.System {
		if _, err := os.Lstat(path); err != nil { // most are missing, and this is quicker than Resolve
			continue
		}
		source, links, err := safepath.Resolve(path, nobody)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		c.Links = append(c.Links, links...)
		if !safepath.Within(source.Name(), "/usr") {
			err = c.add(source, mounts.Tree{Path: source.Name()}, detached.Options{ReadOnly: true})
		}
		if err := errors.Join(err, source.Close()); err != nil {
			return err
		}
	}
	return nil
}

func (d *Description) openOwn(c *Contents) error {
	name, tmp := d.Project.Name, layout.Tmp(d.Project.Name, d.Draft)
	if err := errors.Join(
		c.addOwn(layout.Home(name), mounts.Tree{Path: d.home()}, detached.Options{}),
		c.addOwn(tmp, mounts.Tree{Path: "/tmp", Scratch: true}, detached.Options{}),
		c.addOwn(tmp, mounts.Tree{Path: "/var/tmp", Scratch: true}, detached.Options{}),
	); err != nil {
		return hint.Errorf("open the agent's home and /tmp: %w", err).Next("Repair them with: sudo agentuser provision %s", name)
	}
	if d.trusts {
		return c.addOwn(layout.Trust(name), mounts.Tree{Path: layout.TrustMount}, detached.Options{ReadOnly: true})
	}
	return nil
}

func (d *Description) openGrants(c *Contents, sources Sources) error {
	for _, list := range []struct {
		key   string
		paths []string
		open  func(source *os.File) error
	}{
		{"write", d.Write, func(f *os.File) error { return d.addGrant(c, f, true, sources.Map) }},
		{"read", d.Read, func(f *os.File) error { return d.addGrant(c, f, false, sources.Map) }},
		{"devices", d.Devices, func(f *os.File) error { return d.addDevice(c, f) }},
	} {
		for _, path := range list.paths {
			source, links, err := safepath.Resolve(path, sources.AgentControlled)
			if errors.Is(err, fs.ErrNotExist) {
				c.Notices = append(c.Notices, fmt.Sprintf("files.%s names %s, which does not exist", list.key, path))
				continue
			} else if err == nil {
				c.Links = append(c.Links, links...)
				err = errors.Join(list.open(source), source.Close())
			}
			if err != nil {
				return hint.Errorf("files.%s cannot grant %s: %w", list.key, path, err).Next("Change the policy with: agentuser edit %s", d.Project.Name)
			}
		}
	}
	return nil
}

func (d *Description) addGrant(c *Contents, source *os.File, write bool, idmap *detached.IDMap) error {
	path := source.Name()
	if err := CheckPlace(d.Project, path, write); err != nil {
		return err
	}
	if safepath.Within(path, d.Project.Dir) || c.has(path) || d.Project.GitCommonDir != "" && safepath.Within(path, d.Project.GitCommonDir) {
		return nil // it is there already, and a second mount would hide the covers
	}
	if err := d.ownerMay(source, write); err != nil {
		return err
	}
	if write {
		c.Writable = append(c.Writable, path)
	}
	tree, opts := mounts.Tree{Path: path, Guarded: write}, detached.Options{ReadOnly: !write || d.Draft != "", Recursive: !write, Map: idmap}
	err := c.add(source, tree, opts)
	if err == nil || idmap == nil {
		return err
	}
	// Unmapped, the agent has what everybody has there, which suits most tools.
	if write {
		c.Notices = append(c.Notices, fmt.Sprintf("%s is on a filesystem without ID-mapped mounts: the agent can write there only where anyone can", path))
	}
	opts.Map = nil
	return c.add(source, tree, opts)
}

// ownerMay checks the thread's file credentials, as opening with O_PATH does not.
func (d *Description) ownerMay(source *os.File, write bool) error {
	mode, verb := uint32(unix.R_OK), "read"
	if write {
		mode, verb = unix.R_OK|unix.W_OK, "write"
	}
	if err := unix.Faccessat2(int(source.Fd()), "", mode, unix.AT_EMPTY_PATH|unix.AT_EACCESS); err != nil {
		return fmt.Errorf("%s cannot %s it: %w", d.Project.Owner, verb, err)
	}
	return nil
}

// addDevice gives the agent a node of its own, as it is in none of the groups
// that devices belong to.
func (d *Description) addDevice(c *Contents, source *os.File) error {
	var st unix.Stat_t
	if err := unix.Fstat(int(source.Fd()), &st); err != nil {
		return err
	}
	if st.Mode&unix.S_IFMT != unix.S_IFCHR || !slices.Contains(d.Devices, source.Name()) {
		return errors.New("it is not itself a character device")
	}
	if err := d.ownerMay(source, true); err != nil {
		return err
	}
	c.Devices = append(c.Devices, mounts.Device{Path: source.Name(), Number: st.Rdev, UID: d.Project.UID, GID: d.Project.GID})
	return nil
}
