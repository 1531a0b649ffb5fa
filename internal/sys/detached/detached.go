// Package detached makes mounts that are attached nowhere, with or without a map of ids.
package detached

import (
	"errors"
	"fmt"
	"math"
	"os"
	"runtime"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// Options say how Clone's mount differs from its source. Setuid bits and
// devices never work on it.
type Options struct {
	ReadOnly  bool
	Recursive bool   // with the mounts beneath the source
	Map       *IDMap // nil leaves ids as they are
}

// Clone returns a detached mount of source, which must lie in the calling
// thread's mount namespace. The mount vanishes if it is closed unattached.
func Clone(source *os.File, opts Options) (*os.File, error) {
	defer runtime.KeepAlive(source)
	defer runtime.KeepAlive(opts.Map)
	flags := uint(unix.AT_EMPTY_PATH)
	if opts.Recursive {
		flags |= unix.AT_RECURSIVE
	}
	fd, err := unix.OpenTree(int(source.Fd()), "", flags|unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return nil, &os.PathError{Op: "open_tree", Path: source.Name(), Err: err}
	}
	// A copy of a shared mount is its peer: what we mount on it would show
	// up on the machine.
	attr := unix.MountAttr{Attr_set: unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV, Propagation: unix.MS_PRIVATE}
	if opts.ReadOnly {
		attr.Attr_set |= unix.MOUNT_ATTR_RDONLY
	}
	if opts.Map != nil {
		attr.Attr_set |= unix.MOUNT_ATTR_IDMAP
		attr.Userns_fd = uint64(opts.Map.userns.Fd())
	}
	if err := unix.MountSetattr(fd, "", flags, &attr); err != nil {
		_ = unix.Close(fd)
		return nil, &os.PathError{Op: "mount_setattr", Path: source.Name(), Err: err}
	}
	return os.NewFile(uintptr(fd), source.Name()), nil
}

// Swap names the two pairs of ids that an IDMap exchanges.
type Swap struct {
	OwnerUID, OwnerGID uint32
	AgentUID, AgentGID uint32
	// The other ids from GapFrom up to GapTo are left out, and so can own no file on the mount.
	GapFrom, GapTo uint32
}

// IDMap makes a mount show the owner's files as the agent's and the agent's as
// the owner's. All other ids stay.
type IDMap struct{ userns *os.File }

// MapOf takes the map of a user namespace, whose descriptor stays the caller's.
func MapOf(userns *os.File) *IDMap { return &IDMap{userns} }

// NewIDMap makes the user namespace that the kernel takes the map from. No
// process lives in it.
func NewIDMap(swap Swap) (*IDMap, error) {
	if swap.OwnerUID == 0 || swap.OwnerGID == 0 {
		return nil, errors.New("root's user and group are never mapped to an agent")
	}
	if swap.OwnerUID == swap.AgentUID || swap.OwnerGID == swap.AgentGID {
		return nil, errors.New("the owner and the agent share an id")
	}
	// The child has nothing to do: its namespace can be opened until it is reaped.
	child, err := os.StartProcess("/bin/true", []string{"true"}, &os.ProcAttr{Env: []string{}, Sys: &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWUSER}})
	if err != nil {
		return nil, fmt.Errorf("create a user namespace: %w", err)
	}
	defer func() { _, _ = child.Wait() }()
	// Package syscall would open these without O_CLOEXEC, for another thread's child to inherit.
	for file, ids := range map[string][]byte{"uid_map": swap.text(swap.OwnerUID, swap.AgentUID), "gid_map": swap.text(swap.OwnerGID, swap.AgentGID)} {
		if err := os.WriteFile(fmt.Sprintf("/proc/%d/%s", child.Pid, file), ids, 0); err != nil {
			return nil, fmt.Errorf("create a user namespace: %w", err)
		}
	}
	userns, err := os.Open(fmt.Sprintf("/proc/%d/ns/user", child.Pid))
	if err != nil {
		return nil, err
	}
	return &IDMap{userns}, nil
}

// Close releases the map. Mounts that use it keep working.
func (m *IDMap) Close() error { return m.userns.Close() }

// text returns a map that exchanges a and b.
func (s Swap) text(a, b uint32) (text []byte) {
	edges := []uint32{0, a, a + 1, b, b + 1, s.GapFrom, s.GapTo, math.MaxUint32}
	slices.Sort(edges)
	edges = slices.Compact(edges)
	for i, inside := range edges[:len(edges)-1] {
		outside := inside
		switch {
		case inside == a:
			outside = b
		case inside == b:
			outside = a
		case s.GapFrom <= inside && inside < s.GapTo:
			continue
		}
		text = fmt.Appendln(text, inside, outside, edges[i+1]-inside)
	}
	return text
}
