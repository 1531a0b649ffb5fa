// Package bubblewrap is the parent's half of package bwrap: it starts bwrap, and
// talks to the sandbox's init. The half that runs inside is not imported here.
package bubblewrap

import (
	"fmt"
	"io/fs"
	"os"

	"agentuser/internal/sys/hint"
)

// Sandbox describes a sandbox whose root is empty but for Mounts.
type Sandbox struct {
	Hostname string
	UID, GID uint32
	Mounts   []Mount
	Seccomp  Seccomp
}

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

// MountKind is a way to put something at a path.
type MountKind int

const (
	// ReadOnly shows the machine's own Path, if there is one.
	ReadOnly MountKind = iota
	// Symlink makes a link to Target.
	Symlink
	// Dir makes an empty folder that anybody may enter.
	Dir
	// Tmpfs makes an empty filesystem with Mode, owned by root.
	Tmpfs
	// Proc shows the sandbox's own processes.
	Proc
	// Dev holds the harmless devices and the sandbox's own terminals.
	Dev
)

// Mount is one entry of a sandbox's root.
type Mount struct {
	Kind   MountKind
	Path   string
	Target string
	Mode   fs.FileMode // permission bits and fs.ModeSticky
}

// The descriptors that init inherits.
const (
	ControlFD = 3
	BinaryFD  = 4
)

// InitRole is the first argument that makes the binary call Init.
const InitRole = "__init"

// args returns bwrap's arguments.
//
// There is no --die-with-parent, which follows the thread that forked: init
// ends when its control connection does. There is no --new-session, as bwrap
// starts without a terminal and the command gets a session of its own.
func (s Sandbox) args() []string {
	args := []string{
		"--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try",
		"--hostname", s.Hostname,
		"--cap-drop", "ALL", "--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID", "--cap-add", "CAP_SETPCAP",
		"--as-pid-1", "--chdir", "/",
		"--setenv", "GOMAXPROCS", "1", // for init alone: fewer threads start sooner and weigh less
	}
	for _, m := range s.Mounts {
		switch m.Kind {
		case ReadOnly:
			args = append(args, "--ro-bind-try", m.Path, m.Path)
		case Symlink:
			args = append(args, "--symlink", m.Target, m.Path)
		case Dir:
			args = append(args, "--dir", m.Path)
		case Tmpfs:
			mode := uint32(m.Mode.Perm())
			if m.Mode&fs.ModeSticky != 0 {
				mode |= 0o1000
			}
			args = append(args, "--perms", fmt.Sprintf("%04o", mode), "--tmpfs", m.Path)
		case Proc:
			args = append(args, "--proc", m.Path)
		case Dev:
			args = append(args, "--dev", m.Path)
		}
	}
	return append(args, "--", fmt.Sprintf("/proc/self/fd/%d", BinaryFD), InitRole)
}

// Path finds bwrap. It ignores PATH, as root runs the result.
func Path() (string, error) {
	for _, path := range []string{"/usr/local/bin/bwrap", "/usr/bin/bwrap", "/bin/bwrap"} {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return path, nil
		}
	}
	return "", hint.Errorf("bubblewrap (bwrap) is not installed").Next("Install it with: sudo apt-get install bubblewrap")
}
