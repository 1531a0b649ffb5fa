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
// pid 1 is the caller's own binary, which must call Init when its first
// argument is InitRole; init drops to the account before anything else runs.
//
// What this package does not do: bwrap follows links, so every path in a
// Sandbox must be one that only root controls; and the sandbox has the network
// of the thread that starts it.
package bwrap

import (
	"os/exec"

	"agentuser/internal/sys/bubblewrap"
)

// The parent's half is in package bubblewrap, where each of these is described.
type (
	// Sandbox describes a sandbox whose root is empty but for its Mounts.
	Sandbox = bubblewrap.Sandbox
	// Seccomp chooses the parts of the system call filter that vary.
	Seccomp = bubblewrap.Seccomp
	// Mount is one entry of a sandbox's root.
	Mount = bubblewrap.Mount
	// MountKind is a way to put something at a path.
	MountKind = bubblewrap.MountKind
	// Process is a sandbox, from its start until Close.
	Process = bubblewrap.Process
	// Command is what runs in a sandbox.
	Command = bubblewrap.Command
	// Terminal describes a new pseudo-terminal.
	Terminal = bubblewrap.Terminal
	// Stdio is the outer end of a command's input and output.
	Stdio = bubblewrap.Stdio
	// Exit is how a command ended.
	Exit = bubblewrap.Exit
)

// The kinds of Mount.
const (
	ReadOnly = bubblewrap.ReadOnly // the machine's own Path, if there is one
	Symlink  = bubblewrap.Symlink  // a link to Target
	Dir      = bubblewrap.Dir      // an empty folder that anybody may enter
	Tmpfs    = bubblewrap.Tmpfs    // an empty filesystem with Mode, owned by root
	Proc     = bubblewrap.Proc     // the sandbox's own processes
	Dev      = bubblewrap.Dev      // the harmless devices and the sandbox's own terminals
)

// InitRole is the first argument that makes the binary call Init.
const InitRole = bubblewrap.InitRole

// Start launches bwrap by calling start, which is (*exec.Cmd).Start or a
// function that also chooses a network and a cgroup. It is called on a thread
// that ends afterwards. Start does not wait for the sandbox.
func Start(sandbox Sandbox, start func(*exec.Cmd) error) (*Process, error) {
	return bubblewrap.Start(sandbox, start)
}

// Path finds bwrap. It ignores PATH, as root runs the result.
func Path() (string, error) { return bubblewrap.Path() }
