// Package drop gives up root for good. It is the only code that changes a
// process's identity, and only a freshly executed child calls it.
package drop

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"agentuser/internal/people"
)

// Depth says how much a process gives up.
type Depth int

const (
	// Ordinary leaves a process like any other of that user's. If the user
	// is root, it stays root.
	Ordinary Depth = iota
	// Sealed also empties every capability set and sets no_new_privs, so
	// that no setuid program helps. It refuses root, and needs a binary
	// built without cgo.
	Sealed
)

// To makes every thread of the process run as user, reads the result back, and
// checks that root cannot be regained. After an error the caller must exit.
func To(user people.User, depth Depth) error {
	if depth == Sealed && (user.UID == 0 || user.GID == 0) {
		return errors.New("refusing to confine a process as root")
	}
	uid, gid := int(user.UID), int(user.GID)
	groups := make([]int, len(user.Groups))
	for i, group := range user.Groups {
		groups[i] = int(group)
	}

	if depth == Sealed {
		if err := emptyBoundingSet(); err != nil { // needs CAP_SETPCAP, so it comes first
			return fmt.Errorf("empty the bounding set: %w", err)
		}
	}
	if err := syscall.Setgroups(groups); err != nil {
		return os.NewSyscallError("setgroups", err)
	}
	if err := syscall.Setresgid(gid, gid, gid); err != nil {
		return os.NewSyscallError("setresgid", err)
	}
	if err := syscall.Setresuid(uid, uid, uid); err != nil {
		return os.NewSyscallError("setresuid", err)
	}
	if depth == Sealed {
		if err := seal(); err != nil {
			return err
		}
	}
	// Whatever fs.suid_dumpable says, the user may not trace this process or
	// take its descriptors.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return os.NewSyscallError("prctl", err)
	}
	return verify(uid, gid, groups, depth)
}

func emptyBoundingSet() error {
	for capability := uintptr(0); ; capability++ {
		held, err := unix.PrctlRetInt(unix.PR_CAPBSET_READ, capability, 0, 0, 0)
		if errors.Is(err, unix.EINVAL) && capability > 0 {
			return nil // past the last one that this kernel has
		} else if err != nil {
			return err
		}
		if held == 0 {
			continue
		}
		if _, _, errno := syscall.AllThreadsSyscall(unix.SYS_PRCTL, unix.PR_CAPBSET_DROP, capability, 0); errno != 0 {
			return errno
		}
	}
}

// seal clears the inheritable set, which a change of uid leaves, and with it
// the ambient one.
func seal() error {
	header := &unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	none := new([2]unix.CapUserData)
	if _, _, errno := syscall.AllThreadsSyscall(unix.SYS_CAPSET, uintptr(unsafe.Pointer(header)), uintptr(unsafe.Pointer(none)), 0); errno != 0 {
		return os.NewSyscallError("capset", errno)
	}
	if _, _, errno := syscall.AllThreadsSyscall6(unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0, 0); errno != 0 {
		return os.NewSyscallError("prctl", errno)
	}
	return nil
}

func verify(uid, gid int, groups []int, depth Depth) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	ruid, euid, suid := unix.Getresuid()
	rgid, egid, sgid := unix.Getresgid()
	if [...]int{ruid, euid, suid, rgid, egid, sgid} != [...]int{uid, uid, uid, gid, gid, gid} {
		return fmt.Errorf("the ids are %d:%d after dropping to %d:%d", euid, egid, uid, gid)
	}
	have, err := unix.Getgroups()
	if err != nil {
		return os.NewSyscallError("getgroups", err)
	}
	slices.Sort(have)
	slices.Sort(groups)
	if !slices.Equal(have, groups) {
		return fmt.Errorf("the groups are %v after dropping to %v", have, groups)
	}
	if uid == 0 {
		return nil
	}

	var sets [2]unix.CapUserData
	if err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]); err != nil {
		return os.NewSyscallError("capget", err)
	}
	for _, set := range sets {
		if set.Permitted != 0 || set.Effective != 0 || depth == Sealed && set.Inheritable != 0 {
			return errors.New("capabilities remain after dropping root")
		}
	}
	if _, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, 0, 0, 0); errno == 0 {
		return errors.New("root could be regained after dropping it")
	}
	return nil
}
