// Package drop gives up root for good. It is the only code that changes a
// process's identity, and only a freshly executed child calls To.
package drop

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"agentuser/internal/sys/osthread"
	"agentuser/internal/sys/people"
)

// Identity is what is left of a process after To.
type Identity struct {
	// User, unless Sealed, has the process like any other. If that is root, it stays root.
	User people.User
	// Sealed also empties every capability set and sets no_new_privs, so that no
	// setuid program helps. It refuses root, and needs a binary built without cgo.
	Sealed bool
	// Keep lists the capabilities that a Sealed process has all the same. No
	// program that it runs gets them.
	Keep []uintptr
	// FilesOf gives a Sealed process that person's access to files, in place of
	// User's. The person cannot signal it, and it counts towards none of their limits.
	FilesOf *people.User
	// Namespaced says that the process is root only of a user namespace, which has nobody's ids but
	// a project's. It may Keep the right to be that root again, and it keeps its bounding set.
	Namespaced bool
}

// LimitChildren leaves the programs that this thread starts only the capabilities
// that To needs, and more. It also saves time: one thread gives up a capability
// far faster than all of a child's can. Call it on a thread that ends afterwards.
func LimitChildren(more ...uintptr) error {
	keep := append([]uintptr{unix.CAP_SETUID, unix.CAP_SETGID, unix.CAP_SETPCAP}, more...)
	return shrinkBoundingSet(unix.RawSyscall6, keep)
}

// To gives every thread of the process the identity, reads the result back, and
// checks that root cannot be regained. After an error the caller must exit.
func To(id Identity) error {
	files := cmp.Or(id.FilesOf, &id.User)
	if id.Sealed && (id.User.UID == 0 || id.User.GID == 0 || files.UID == 0) {
		return errors.New("refusing to confine a process as root")
	}
	uid, gid := int(id.User.UID), int(id.User.GID)
	groups := make([]int, len(files.Groups))
	for i, group := range files.Groups {
		groups[i] = int(group)
	}

	if id.Sealed && !id.Namespaced {
		if err := shrinkBoundingSet(syscall.AllThreadsSyscall6, nil); err != nil { // needs CAP_SETPCAP, so it comes first
			return err
		}
	}
	if id.Keep != nil || id.FilesOf != nil {
		if err := everywhere("prctl", unix.SYS_PRCTL, unix.PR_SET_KEEPCAPS, 1); err != nil {
			return err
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
	if id.Sealed {
		if err := seal(id); err != nil {
			return err
		}
	}
	// Whatever fs.suid_dumpable says, the user may not trace this process or
	// take its descriptors.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return os.NewSyscallError("prctl", err)
	}
	return verify(id, files, groups)
}

func shrinkBoundingSet(call func(trap, a1, a2, a3, a4, a5, a6 uintptr) (r1, r2 uintptr, errno syscall.Errno), keep []uintptr) error {
	for capability := uintptr(0); ; capability++ {
		held, err := unix.PrctlRetInt(unix.PR_CAPBSET_READ, capability, 0, 0, 0)
		if errors.Is(err, unix.EINVAL) && capability > 0 {
			return nil // past the last one that this kernel has
		} else if err != nil {
			return os.NewSyscallError("prctl", err)
		}
		if held == 0 || slices.Contains(keep, capability) {
			continue
		}
		if _, _, errno := call(unix.SYS_PRCTL, unix.PR_CAPBSET_DROP, capability, 0, 0, 0, 0); errno != 0 {
			return fmt.Errorf("shrink the bounding set: %w", errno)
		}
	}
}

// everywhere makes a system call on every thread.
func everywhere(name string, trap, a1, a2 uintptr) error {
	if _, _, errno := syscall.AllThreadsSyscall6(trap, a1, a2, 0, 0, 0, 0); errno != 0 {
		return os.NewSyscallError(name, errno)
	}
	return nil
}

func seal(id Identity) error {
	if files := id.FilesOf; files != nil {
		err := errors.Join(setCapabilities([]uintptr{unix.CAP_SETUID, unix.CAP_SETGID}),
			everywhere("setfsgid", unix.SYS_SETFSGID, uintptr(files.GID), 0), everywhere("setfsuid", unix.SYS_SETFSUID, uintptr(files.UID), 0))
		if err != nil {
			return err
		}
	}
	return errors.Join(setCapabilities(id.Keep), everywhere("prctl", unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1))
}

func setCapabilities(capabilities []uintptr) error {
	header := &unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	if _, _, errno := syscall.AllThreadsSyscall(unix.SYS_CAPSET, uintptr(unsafe.Pointer(header)), uintptr(unsafe.Pointer(osthread.Capabilities(capabilities))), 0); errno != 0 {
		return os.NewSyscallError("capset", errno)
	}
	return nil
}

func verify(id Identity, files *people.User, groups []int) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	uid, gid := int(id.User.UID), int(id.User.GID)
	ruid, euid, suid := unix.Getresuid()
	rgid, egid, sgid := unix.Getresgid()
	fsuid, _ := unix.SetfsuidRetUid(-1) // changes nothing, and returns the id in force
	fsgid, _ := unix.SetfsgidRetGid(-1)
	if [...]int{ruid, euid, suid, fsuid, rgid, egid, sgid, fsgid} != [...]int{uid, uid, uid, int(files.UID), gid, gid, gid, int(files.GID)} {
		return fmt.Errorf("the ids are %d:%d, and for files %d:%d, after dropping to %d:%d", euid, egid, fsuid, fsgid, uid, gid)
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
	if !id.Sealed {
		sets[0].Inheritable, sets[1].Inheritable = 0, 0
	}
	if sets != *osthread.Capabilities(id.Keep) {
		return errors.New("capabilities remain after dropping root")
	}
	if id.Namespaced {
		return nil
	}
	if _, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, 0, 0, 0); errno == 0 {
		return errors.New("root could be regained after dropping it")
	}
	return nil
}
