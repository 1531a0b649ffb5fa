package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/job"
	"agentuser/internal/model/record"
	"agentuser/internal/model/system"
	"agentuser/internal/root/mounts"
	"agentuser/internal/root/store"
	"agentuser/internal/sys/detached"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/osthread"
	"agentuser/internal/sys/people"
	"agentuser/internal/sys/safepath"
	"agentuser/internal/sys/wire"
)

// Sources is what Open needs beyond a Description.
type Sources struct {
	Owner people.User
	// Map is nil unless the project's ownership is mapped.
	Map *detached.IDMap
	// Ahead, if set, is in the sandbox already, and is left out. Call Unbury then.
	Ahead *Ahead
}

// Contents is a Description with its sources opened.
type Contents struct {
	mounts.Additions
	// Private is to be added after the rest.
	Private []mounts.Private
	// Writable holds the real paths of the policy's write list.
	Writable []string
	// Granted describes the Trees that the owner has chosen.
	Granted []job.Tree
	// Notices name the policy's paths that are missing or do not work as asked.
	Notices []string

	system []string // where the machine's own trees are, whether among the Trees or attached ahead
}

// Close releases the mounts. Those that have been attached stay.
func (c *Contents) Close() {
	for _, tree := range c.Trees {
		_ = tree.Mount.Close()
	}
	for _, private := range c.Private {
		for _, tree := range private.Trees {
			_ = tree.Mount.Close()
		}
	}
}

// Open makes a detached mount of everything that the sandbox shows beyond its
// skeleton and the project's own folders, which come from OpenProject or from a
// draft. The project's /tmp must exist.
func (d *Description) Open(sources Sources) (c *Contents, err error) {
	if ahead := sources.Ahead; ahead != nil {
		c = &Contents{Additions: mounts.Additions{Links: ahead.links}, system: ahead.trees}
	} else if c, err = d.OpenSystem(); err != nil {
		return nil, err
	}
	if err = d.openOwn(c); err == nil {
		err = osthread.AsUser(sources.Owner, func() error { return d.openGrants(c, sources.Map) }, unix.CAP_SYS_ADMIN)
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
	return slices.Contains(c.system, path) || slices.ContainsFunc(c.Trees, func(t mounts.Tree) bool { return t.Path == path })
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
		if there := safepath.Within(source.Name(), "/usr") || d.Layer != nil && safepath.Within(source.Name(), "/etc"); !there {
			err = c.add(source, mounts.Tree{Path: source.Name()}, detached.Options{ReadOnly: true, Recursive: true})
			c.system = append(c.system, source.Name())
		}
		if err := errors.Join(err, source.Close()); err != nil {
			return err
		}
	}
	return nil
}

// OpenHome returns a detached mount of the agent's home. A draft's sandbox gets a layer over it instead.
func OpenHome(p *record.Project) (*os.File, error) {
	var c Contents
	if err := c.addOwn(layout.Home(p.Name), mounts.Tree{}, detached.Options{}); err != nil {
		return nil, hint.Errorf("open the agent's home: %w", err).Next("Repair it with: sudo agentuser provision %s", p.Name)
	}
	return c.Trees[0].Mount, nil
}

func (d *Description) openOwn(c *Contents) error {
	name, tmp := d.Project.Name, layout.Tmp(d.Project.Name, d.Draft)
	if d.Draft == "" {
		home, err := OpenHome(d.Project)
		if err != nil {
			return err
		}
		c.Trees = append(c.Trees, mounts.Tree{Path: d.home(), Mount: home})
	}
	if err := errors.Join(
		c.addOwn(tmp, mounts.Tree{Path: "/tmp", Scratch: true}, detached.Options{}),
		c.addOwn(tmp, mounts.Tree{Path: "/var/tmp", Scratch: true}, detached.Options{}),
	); err != nil {
		return hint.Errorf("open the agent's /tmp: %w", err).Next("Repair it with: sudo agentuser provision %s", name)
	}
	if d.Layer != nil {
		self, err := os.Executable()
		if err == nil {
			err = c.addOwn(self, mounts.Tree{Path: system.Program}, detached.Options{ReadOnly: true})
		}
		if err != nil {
			return hint.Errorf("open agentuser itself, for sudo: %w", err).Next("Repair it with: sudo agentuser setup")
		}
	}
	if d.trusts {
		return d.openTrust(c)
	}
	return nil
}

func (d *Description) openGrants(c *Contents, idmap *detached.IDMap) error {
	for _, list := range []struct {
		key   string
		paths []string
		open  func(source *os.File) error
	}{
		{"write", d.Write, func(f *os.File) error { return d.addGrant(c, f, true, idmap) }},
		{"read", d.Read, func(f *os.File) error { return d.addGrant(c, f, false, idmap) }},
		{"", d.Managed, func(f *os.File) error { return d.addGrant(c, f, false, nil) }},
		{"devices", d.Devices, func(f *os.File) error { return d.addDevice(c, f) }},
	} {
		for _, path := range list.paths {
			source, links, err := safepath.Resolve(path, store.AgentControlled)
			if err == nil {
				if err = errors.Join(list.open(source), source.Close()); err == nil {
					c.Links = append(c.Links, links...)
					continue
				}
			}
			switch missing := errors.Is(err, fs.ErrNotExist); {
			case list.key == "" && (missing || errors.Is(err, fs.ErrPermission)):
			case list.key == "":
				return hint.Errorf("the machine's settings in %s cannot be shown: %w", path, err).Next("Ask an administrator to put the file itself there.")
			case missing:
				c.Notices = append(c.Notices, fmt.Sprintf("files.%s names %s, which does not exist", list.key, path))
			case errors.Is(err, safepath.ErrAgentControlled):
				return hint.Errorf("files.%s cannot grant %s: %w", list.key, path, err).
					Next("See where the link leads. If you mean that place, name it instead with: agentuser edit %s", d.Project.Name)
			default:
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
	if c.has(path) || d.inProject(source) {
		return nil // it is there already
	}
	if err := d.ownerMay(source, write); err != nil {
		return err
	}
	if write {
		c.Writable = append(c.Writable, path)
	}
	if write && d.Draft == "" {
		if err := store.NoteWritable(path); err != nil {
			return err
		}
	}
	tree, opts := mounts.Tree{Path: path, Guarded: write}, detached.Options{ReadOnly: !write || d.Draft != "", Recursive: !write, Map: idmap}
	err := c.add(source, tree, opts)
	if err != nil && idmap != nil {
		// Unmapped, the agent has what everybody has there, which suits most tools.
		if opts.ReadOnly = opts.ReadOnly || d.Layer != nil; write && d.Layer != nil { // only a map keeps root's ids out
			c.Notices = append(c.Notices, fmt.Sprintf("%s is on a filesystem without ID-mapped mounts, and so is read-only while sudo is on", path))
		} else if write {
			c.Notices = append(c.Notices, fmt.Sprintf("%s is on a filesystem without ID-mapped mounts: the agent can write there only where anyone can", path))
		}
		opts.Map = nil
		err = c.add(source, tree, opts)
	}
	c.Granted = append(c.Granted, job.Tree{Path: wire.Text(path), Writable: !opts.ReadOnly, Recursive: opts.Recursive, Mapped: opts.Map != nil})
	return err
}

// inProject reports whether the project's own trees show source. They leave out the mounts beneath them.
func (d *Description) inProject(source *os.File) bool {
	var st unix.Statx_t
	mounted := unix.Statx(int(source.Fd()), "", unix.AT_EMPTY_PATH, 0, &st) == nil && st.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0
	return slices.ContainsFunc([]string{d.Project.Dir, d.Project.GitCommonDir}, func(dir string) bool {
		return dir != "" && safepath.Within(source.Name(), dir) && (source.Name() == dir || !mounted)
	})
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
