// Package osthread runs code on an operating system thread that is destroyed
// afterwards, so that the code may change the thread's namespaces, cgroup or
// file credentials without any other goroutine ever seeing them.
//
// Goroutines that the code starts run on other threads, without those changes.
package osthread

import (
	"fmt"
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"

	"agentuser/internal/sys/people"
)

// Run calls f on a throwaway thread and waits for it.
func Run(f func() error) error {
	done := make(chan error, 1)
	go func() {
		runtime.LockOSThread() // never undone: the runtime ends the thread with the goroutine
		if unix.Gettid() != unix.Getpid() {
			done <- f()
			return
		}
		// The main thread cannot end, and /proc/self describes it. Holding
		// it makes the second attempt land on another one.
		defer runtime.UnlockOSThread()
		done <- Run(f)
	}()
	return <-done
}

// AsUser calls f on a throwaway thread where the kernel checks file access as
// it would for user. Unless that is root, the thread has no capability but those
// in keep: others, such as CAP_SYS_PTRACE, open paths too. f must start no program.
//
// A child process would do as well, but would add milliseconds to each login.
func AsUser(user people.User, f func() error, keep ...uintptr) error {
	return Run(func() error {
		if err := accessFilesAs(user); err != nil {
			return err
		}
		if user.UID != 0 {
			if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &Capabilities(keep)[0]); err != nil {
				return os.NewSyscallError("capset", err)
			}
		}
		return f()
	})
}

// Capabilities returns the kernel's sets for a thread that has just these. The
// inheritable set, which a change of uid would leave, is empty, and so the ambient one.
func Capabilities(list []uintptr) *[2]unix.CapUserData {
	sets := new([2]unix.CapUserData)
	for _, c := range list {
		sets[c/32].Permitted |= 1 << (c % 32)
		sets[c/32].Effective |= 1 << (c % 32)
	}
	return sets
}

// accessFilesAs gives the calling thread user's groups and filesystem ids.
// Call it only within Run.
func accessFilesAs(user people.User) error {
	// The wrapper in package syscall would change every thread.
	groups := unsafe.Pointer(unsafe.SliceData(user.Groups))
	if _, _, errno := unix.RawSyscall(unix.SYS_SETGROUPS, uintptr(len(user.Groups)), uintptr(groups), 0); errno != 0 {
		return os.NewSyscallError("setgroups", errno)
	}
	// These two calls report no failure, only the id that was in force.
	_, _ = unix.SetfsgidRetGid(int(user.GID))
	_, _ = unix.SetfsuidRetUid(int(user.UID))
	gid, _ := unix.SetfsgidRetGid(-1)
	uid, _ := unix.SetfsuidRetUid(-1)
	if uid != int(user.UID) || gid != int(user.GID) {
		return fmt.Errorf("cannot access files as %s: the ids are still %d:%d", user.Name, uid, gid)
	}
	return nil
}

// EnterMounts moves the calling thread into a mount namespace, and to its
// root. Call it only within Run.
func EnterMounts(namespace *os.File) error {
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return os.NewSyscallError("unshare", err)
	}
	defer runtime.KeepAlive(namespace)
	return os.NewSyscallError("setns", unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNS))
}

// NewMounts gives the calling thread a mount namespace of its own, and returns that. It
// follows the machine's, so that what the admin unmounts does not stay busy. Call it only within Run.
func NewMounts() (*os.File, error) {
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return nil, os.NewSyscallError("unshare", err)
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return nil, os.NewSyscallError("mount", err)
	}
	return os.Open("/proc/thread-self/ns/mnt")
}
