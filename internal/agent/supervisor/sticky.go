package supervisor

// In a folder such as /tmp, the kernel keeps one user from following another's link, and from taking another's
// file for a new one. It cannot do so for the supervisor, which reads links itself and opens by descriptor.

import (
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// checkSticky judges the last name of a path, which has been found in l.at. A sandbox without sudo has one user only.
func (l *lookup) checkSticky(last node) error {
	if !l.sudo() || l.at.mode&unix.S_ISVTX == 0 || last.uid == l.at.uid || int(last.uid) == l.as.uid {
		return nil
	}
	var setting string
	switch {
	case last.kind == unix.S_IFLNK && !l.noFollow:
		setting = "symlinks"
	case last.kind == unix.S_IFREG && l.create && !l.exclusive:
		setting = "regular"
	case last.kind == unix.S_IFIFO && l.create && !l.exclusive:
		setting = "fifos"
	default:
		return nil
	}
	text, _ := os.ReadFile("/proc/sys/fs/protected_" + setting)
	level := strings.TrimSpace(string(text)) // where it cannot be read, it counts as 1
	if level != "0" && l.at.mode&unix.S_IWOTH != 0 || level == "2" && l.at.mode&unix.S_IWGRP != 0 {
		return unix.EACCES
	}
	return nil
}
