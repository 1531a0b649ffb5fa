package supervisor

// Root's capabilities end at sudo's namespace, so the kernel does not let it signal the agent's
// processes. The supervisor sends those signals in its place, with no right but the agent's own.
//
// A call that is handed over can fail with EINTR, which no program expects of kill. So the agent's
// calls must not be, and yet a filter cannot see who calls. It does see from which address: sudo gives
// root's programs the kernel's older layout of memory, in which the C library lies elsewhere.
// That only picks the calls. Whether the caller may signal is judged here.

import (
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"agentuser/internal/sys/seccomp"
)

func signallingCalls() []call {
	row := func(number uint32, serve func(*caller) error) call {
		// PostgreSQL wakes its processes with SIGURG all the time, and nobody types that.
		return call{seccomp.Call(number, append(fromOlderLayout(), seccomp.IsNot(1, uint32(unix.SIGURG)))...), serve, errLeaveToKernel}
	}
	return []call{row(unix.SYS_KILL, kill), row(unix.SYS_RT_SIGQUEUEINFO, sigqueue), row(unix.SYS_PIDFD_SEND_SIGNAL, signalByDescriptor)}
}

// maySignalAll reports whether the caller is root, and numbers processes as the supervisor does.
func (c *caller) maySignalAll() bool {
	return c.as.caps.has(unix.CAP_KILL) && len(strings.Fields(c.status["NSpid"])) == 1
}

// isAgents reports whether a process is the agent's, and not init.
func (c *caller) isAgents(process status) bool {
	uids, _ := process.ids("Uid")
	return len(uids) > 0 && uids[0] == c.agent.uid && process.number("Tgid", 10) > 1
}

func kill(c *caller) error {
	pid := c.intArg(0)
	if pid >= -1 {
		return c.signalProcess(pid, 0)
	}
	// Init is in no group but the first, which kill cannot name.
	if !c.maySignalAll() || !c.agentIsInGroup(-pid) {
		return errCannot
	}
	return c.answer(unix.Kill(pid, unix.Signal(c.intArg(1))))
}

func (c *caller) agentIsInGroup(group int) bool {
	entries, _ := os.ReadDir("/proc")
	return slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			return false
		}
		found, err := unix.Getpgid(pid)
		return err == nil && found == group && c.isAgents(readStatus(unix.AT_FDCWD, "/proc/"+entry.Name()+"/status"))
	})
}

func sigqueue(c *caller) error {
	if c.Args[2] == 0 {
		return errCannot
	}
	return c.signalProcess(c.intArg(0), c.Args[2])
}

// signalProcess holds the process by its folder, so that no other can take its number after the check.
func (c *caller) signalProcess(pid int, info uint64) error {
	if pid <= 0 || !c.maySignalAll() {
		return errCannot
	}
	process, err := unix.Open("/proc/"+strconv.Itoa(pid), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(process)
	return c.signal(process, readStatus(process, "status"), info)
}

// signalByDescriptor serves pidfd_send_signal, which takes a pidfd or a process's folder.
func signalByDescriptor(c *caller) error {
	if !c.maySignalAll() || c.intArg(3) != 0 {
		return errCannot
	}
	self, err := unix.PidfdOpen(int(c.status.number("Tgid", 10)), 0)
	if err != nil {
		return err
	}
	defer unix.Close(self)
	process, err := unix.PidfdGetfd(self, c.intArg(0), 0)
	if err != nil {
		return err
	}
	defer unix.Close(process)
	var fs unix.Statfs_t
	if unix.Fstatfs(process, &fs) == nil && fs.Type == unix.PROC_SUPER_MAGIC {
		return c.signal(process, readStatus(process, "status"), c.Args[2])
	}
	pid := readStatus(unix.AT_FDCWD, "/proc/self/fdinfo/"+strconv.Itoa(process))["Pid"]
	return c.signal(process, readStatus(unix.AT_FDCWD, "/proc/"+pid+"/status"), c.Args[2])
}

// signal sends the caller's signal, with the siginfo at that address unless it is 0.
func (c *caller) signal(process int, target status, address uint64) error {
	if !c.isAgents(target) || c.landlocked() || !c.Waits() {
		return errCannot
	}
	var info *unix.Siginfo
	if address != 0 {
		info = new(unix.Siginfo)
		data, err := c.memory(address, int(unsafe.Sizeof(*info)))
		if err != nil || len(data) < int(unsafe.Sizeof(*info)) {
			return errors.Join(err, errCannot)
		}
		copy(unsafe.Slice((*byte)(unsafe.Pointer(info)), len(data)), data)
	}
	return c.answer(unix.PidfdSendSignal(process, unix.Signal(c.intArg(1)), info, 0))
}
