// Package bwrap runs one command in a bubblewrap sandbox, as an unprivileged
// account, with no capabilities and under a seccomp filter.
//
//	p, err := bwrap.Start(sandbox, (*exec.Cmd).Start)
//	mounts, err := p.Ready() // the caller may add mounts of its own now
//	stdio, err := p.Run(bwrap.Command{Argv: argv, Dir: dir})
//	exit := p.Wait()
//	p.Close()
//
// The caller is root, and bwrap starts as root without a user namespace. Its
// pid 1 is the caller's own binary, which must call Init or InitSupervised when
// its first argument is InitRole; init drops to the account before anything else runs.
//
// What this package does not do: bwrap follows links, so every path in a
// Sandbox must be one that only root controls; and the sandbox has the network
// of the thread that starts it.
package bwrap

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"

	"agentuser/internal/sys/distro"
	"agentuser/internal/sys/hint"
)

// Sandbox describes a sandbox whose root is empty but for Mounts.
type Sandbox struct {
	Hostname string
	UID, GID uint32
	Mounts   []Mount
	Seccomp  Seccomp
	// Users, if set, is a user namespace that root has made, with a root of its own and with
	// UID and GID at their usual numbers. Init joins it before it starts, and keeps some capabilities there
	// for the Supervisor. The sandbox's other namespaces stay beyond that root's reach.
	Users *os.File
}

// MountKind is a way to put something at a path.
type MountKind int

const (
	// ReadOnly shows the machine's own Path, or else Target if that is set, if there is one.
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
	controlFD = 3
	binaryFD  = 4
	usersFD   = 5
)

// Nsenter joins a user namespace for init. The kernel lets no process with threads do that, and so no Go program.
const Nsenter = "/usr/bin/nsenter"

// InitRole is the first argument that makes the binary call Init.
const InitRole = "__init"

// args returns bwrap's arguments. They must work with bubblewrap 0.6.1, Ubuntu 22.04's:
// the newest is --perms, of 0.5. The seccomp filter does the job of 0.8's --disable-userns.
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
			args = append(args, "--ro-bind-try", cmp.Or(m.Target, m.Path), m.Path)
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
	if s.Users != nil {
		args = append(args, "--", Nsenter, fmt.Sprintf("--user=/proc/self/fd/%d", usersFD))
	}
	return append(args, "--", fmt.Sprintf("/proc/self/fd/%d", binaryFD), InitRole)
}

// Path finds bwrap. It ignores PATH, as root runs the result.
func Path() (string, error) {
	for _, path := range []string{"/usr/local/bin/bwrap", "/usr/bin/bwrap", "/bin/bwrap"} {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return path, nil
		}
	}
	return "", hint.Errorf("bubblewrap (bwrap) is not installed").Next("%s", distro.Install(distro.Bubblewrap))
}
