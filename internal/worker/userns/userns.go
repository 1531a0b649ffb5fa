// Package userns is the helper that makes the two user namespaces of session.sudo.
//
// It is started as root of the first, in which the project's sandboxes will run. The second lies
// within that, has the same ids, and is made with the agent's uid. The kernel gives whoever
// has made a namespace all capabilities in it, so any process of the agent's can join it and be root.
package userns

import (
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/system"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/osthread"
)

// Handler must be given to child.Main.
func Handler() child.Handler {
	return system.MakeNamespaces.Handler(func(call *child.Call, agent system.Account) error {
		outer, err := os.Open("/proc/self/ns/user")
		if err != nil {
			return call.Parent.Send(hint.Pack(err))
		}
		var inner *os.File
		if err = osthread.Run(func() (err error) { inner, err = makeAs(agent); return err }); err != nil {
			return call.Parent.Send(hint.Pack(err))
		}
		return call.Parent.Send(hint.Pack(nil), outer, inner)
	})
}

// makeAs changes the calling thread's uid.
func makeAs(agent system.Account) (*os.File, error) {
	if _, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, 0, uintptr(agent.UID), 0); errno != 0 {
		return nil, os.NewSyscallError("setresuid", errno)
	}
	// That has turned off the capabilities, which writing the maps takes.
	needed := []uintptr{unix.CAP_SETUID, unix.CAP_SETGID, unix.CAP_SETFCAP, unix.CAP_DAC_OVERRIDE, unix.CAP_SYS_PTRACE, unix.CAP_SYS_ADMIN}
	if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &osthread.Capabilities(needed)[0]); err != nil {
		return nil, os.NewSyscallError("capset", err)
	}
	const same system.Range = 0
	// The child has nothing to do: its namespace can be opened until it is reaped.
	process, err := os.StartProcess("/bin/true", []string{"true"}, &os.ProcAttr{Env: []string{}, Sys: &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWUSER, GidMappingsEnableSetgroups: true,
		UidMappings: same.Map(agent.UID, agent.UID), GidMappings: same.Map(agent.GID, agent.GID),
	}})
	if err != nil {
		return nil, err
	}
	defer func() { _, _ = process.Wait() }()
	return os.Open(fmt.Sprintf("/proc/%d/ns/user", process.Pid))
}
