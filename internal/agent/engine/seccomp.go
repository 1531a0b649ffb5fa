package engine

import (
	"golang.org/x/sys/unix"

	"agentuser/internal/sys/seccomp"
)

// refusals are a sandbox's (see package bwrap), but for those of setuid and setgid bits.
// Images need such files, and only the file server can put a file where anybody else looks.
func refusals(nested bool) seccomp.Filter {
	list := seccomp.Uncontained(unix.ENOSYS) // runc and crun go on without a keyring only if the kernel seems to have none
	if nested {
		return list
	}
	return append(list, seccomp.Namespaces(unix.CLONE_NEWUSER)...)
}
