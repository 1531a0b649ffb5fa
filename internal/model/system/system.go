// Package system is what the parts behind session.sudo and session.containers agree on.
//
// Both run as root of a user namespace whose ids are the project's own. Such a root
// sees the sandbox through a mirror: a copy of its mounts in which all that is the
// owner's or the agent's comes from the file server, a process of the agent's.
//
// FUSE is needed because an ID map can neither make two ids the owner's, nor map a draft's
// overlay. A container's bind mount of the real folder would also miss a cover that is
// added later.
//
// With sudo, a sandbox's init joins that user namespace, while its mount, process and
// network namespaces stay those of the machine's root. So sudo's root can neither mount
// nor configure a network. What it adds to the kernel's exposed code is the checks of
// capabilities, writing to overlays, and FUSE, whose server it does not control.
//
// An engine's namespace owns its mounts and its network. A container can therefore also
// reach the code for overlays, tmpfs, proc, sysfs and cgroups, for nftables, virtual
// interfaces, traffic control and raw sockets, and can have the modules for those loaded.
// The project's network rules and limits stay out of reach, as they belong to the
// machine's root.
package system

import (
	"slices"
	"syscall"
)

// Every project's range has RangeSize ids, and lies in the block from FirstID up to EndID. That
// is above what sssd and systemd hand out. No mount of an owner's folder maps the
// block, so the kernel lets none of these ids own a file there.
const (
	RangeSize = 1 << 16
	FirstID   = 0x7800_0000
	EndID     = 0x7ffe_0000
)

// Range is a project's uids and gids, by the first, which is its root's on the machine.
type Range uint32

// Contains reports whether an id of the machine's is in the range. The zero Range has none.
func (r Range) Contains(id uint32) bool { return r != 0 && id-uint32(r) < RangeSize }

// Spare is the last id, which no account has, as 65535 once meant "none".
func (r Range) Spare() uint32 { return uint32(r) + RangeSize - 1 }

// Map returns a user namespace's map of the range, in which the agent's id stands for outside.
func (r Range) Map(agent, outside uint32) []syscall.SysProcIDMap {
	const last = RangeSize - 1
	own, first := int(agent), int(r)
	return slices.DeleteFunc([]syscall.SysProcIDMap{
		{ContainerID: 0, HostID: first, Size: min(own, last)},
		{ContainerID: own, HostID: int(outside), Size: 1},
		{ContainerID: own + 1, HostID: first + own + 1, Size: last - own - 1},
	}, func(m syscall.SysProcIDMap) bool { return m.Size <= 0 })
}

// Paths in a sandbox.
const (
	// Program is agentuser itself, where sudo is on. Called as "sudo", it is that.
	Program = "/.agentuser/program"
	// SudoSocket answers each connection with a SudoGrant, and reads nothing.
	SudoSocket = "/.agentuser/sudo.sock"
	// EngineSocket is the container engine's, which a connection starts.
	EngineSocket = "/run/docker.sock"
)
