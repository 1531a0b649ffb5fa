package acl

import (
	"errors"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// Unmapped reports whether the ACLs in dir cannot name uid, because dir lies on an
// ID-mapped mount that leaves uid out, as a home of systemd-homed does. It tries on
// a file that has no name, and says false if the caller cannot make one there.
func Unmapped(dir *os.File, uid uint32) bool {
	defer runtime.KeepAlive(dir)
	fd, err := unix.Openat(int(dir.Fd()), ".", unix.O_TMPFILE|unix.O_EXCL|unix.O_WRONLY|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	n := node{fd: fd}
	err = n.write(accessAttr, fromMode(0o600).with(tagUser, uid, 0).with(tagMask, noID, 0))
	return errors.Is(err, unix.EINVAL)
}
