package bwrap

import (
	"slices"

	"golang.org/x/sys/unix"

	"agentuser/internal/sys/seccomp"
)

// Seccomp chooses the parts of the system call filter that vary. The filter is
// a short list of refusals, each closing a way around the other layers. It does
// not try to hide the rest of the kernel.
type Seccomp struct {
	// RefuseSetgid refuses the setgid bit as well as setuid. Where a mount maps
	// the agent to the owner, such a file would carry the owner's rights.
	RefuseSetgid bool
	// AllowUserNamespaces lets the sandbox build sandboxes of its own.
	AllowUserNamespaces bool
}

// creating holds the flags with which open reads its mode.
const creating = unix.O_CREAT | unix.O_TMPFILE&^unix.O_DIRECTORY

// namespaces holds the flags that make one. Root of a Sandbox's Users could use any of them.
const namespaces = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWNET | unix.CLONE_NEWPID |
	unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP | unix.CLONE_NEWTIME

// setID returns the bits that no file may get.
func (s Seccomp) setID() uint32 {
	if s.RefuseSetgid {
		return unix.S_ISUID | unix.S_ISGID
	}
	return unix.S_ISUID
}

// refuseChmod has a rule for each bit, so that a Supervisor can take over one alone.
func refuseChmod(call, modeArg, setid uint32) (list seccomp.Filter) {
	for _, bit := range []uint32{unix.S_ISUID, unix.S_ISGID} {
		if setid&bit != 0 {
			list = append(list, seccomp.Refuse(call, unix.EPERM, seccomp.Has(modeArg, bit)))
		}
	}
	return list
}

func (s Seccomp) refusals() seccomp.Filter {
	setid := s.setID()
	list := slices.Concat(olderRefusals(setid),
		refuseChmod(unix.SYS_FCHMOD, 1, setid), refuseChmod(unix.SYS_FCHMODAT, 2, setid), refuseChmod(unix.SYS_FCHMODAT2, 2, setid))
	list = append(list,
		seccomp.Refuse(unix.SYS_OPENAT, unix.EPERM, seccomp.Has(2, creating), seccomp.Has(3, setid)),
		seccomp.Refuse(unix.SYS_MKNODAT, unix.EPERM, seccomp.Has(2, setid)),
		seccomp.Refuse(unix.SYS_OPENAT2, unix.ENOSYS), // its mode is out of sight, and most programs fall back on this
	)
	if list = append(list, seccomp.Uncontained(unix.EPERM)...); s.AllowUserNamespaces {
		return list
	}
	return append(list, seccomp.Namespaces(namespaces)...)
}
