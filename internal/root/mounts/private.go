package mounts

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"agentuser/internal/sys/osthread"
	"agentuser/internal/sys/people"
	"agentuser/internal/sys/safepath"
)

// Private is a folder of the agent's home that is shown at another path as well.
//
// It serves a store that a tool must write. pnpm and uv note the store's path in the
// project, so the owner's path must lead to it. An overlay of the owner's store would also
// show the packages of their other projects.
type Private struct {
	Path string
	// Home is the sandbox's, and Source lies in it.
	Home, Source string
	// Trees and Links lie beneath Path. The agent can move them, so no tree may be writable.
	Trees []Tree
	Links []safepath.Link
}

// ErrUncovered means that what a sandbox had at a Private's path may still be in sight. No command may start there.
var ErrUncovered = errors.New("the owner's folder could not be covered")

// AddPrivate follows Add. All that it makes in the home is made as the agent, who may have put
// anything in the way. It carries on after such a failure: any error but ErrUncovered is a warning.
func (n *Namespace) AddPrivate(agent people.User, private Private) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	var failures []error
	err := osthread.AsUser(agent, func() error {
		if err := osthread.EnterMounts(n.file); err != nil {
			return err
		}
		p := placer{}
		place, err := p.folder(private.Path)
		if err != nil { // so there is no folder that the agent could see
			failures = append(failures, err)
			return nil
		}
		defer unix.Close(place)
		if err := p.showAgain(private, place); err != nil {
			failures = append(failures, err)
			if err := mountEmpty(place); err != nil {
				return err
			}
		}
		if err := p.allow(private.Path); err != nil {
			return err
		}
		for _, tree := range outerFirst(private.Trees) {
			if err := p.attach(tree); err != nil {
				failures = append(failures, fmt.Errorf("%s: %w", tree.Path, err))
			}
		}
		for _, link := range private.Links {
			if err := p.link(link); err != nil {
				failures = append(failures, fmt.Errorf("%s: %w", link.Path, err))
			}
		}
		return nil
	}, unix.CAP_SYS_ADMIN, unix.CAP_SYS_CHROOT)
	if err != nil {
		return fmt.Errorf("%s: %w: %w", private.Path, ErrUncovered, err)
	}
	return errors.Join(failures...)
}

func (p placer) showAgain(private Private, place int) error {
	if err := p.allow(private.Home); err != nil {
		return err
	}
	source, err := p.folder(private.Source)
	if err != nil {
		return fmt.Errorf("%s: %w", private.Source, err)
	}
	defer unix.Close(source)
	return bind(source, "", place, unix.MountAttr{Attr_set: unix.MOUNT_ATTR_NOSUID})
}

// mountEmpty mounts a folder that has room only for mount points. It changes the thread's working directory.
func mountEmpty(place int) error {
	if err := unix.Fchdir(place); err != nil {
		return os.NewSyscallError("fchdir", err)
	}
	return os.NewSyscallError("mount", unix.Mount("tmpfs", ".", "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "size=4k,nr_inodes=4096,mode=0755"))
}
