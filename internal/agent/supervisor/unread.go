package supervisor

// A process that is not dumpable keeps its memory from the supervisor. ssh-agent and gpg-agent
// make themselves so, and a program that may be executed but not read starts so. Its call goes on
// unread, and the supervisor watches what becomes of the process, as anybody may.
//
// A very brief program may get only a name, or only its parent. If the new program cannot be read
// either, keeps the caller's name and arguments, and starts another at once, it looks like a failed
// attempt and gets no line.

import (
	"cmp"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

const (
	watchEvery = 20 * time.Microsecond
	// watchTime bounds the wait for a call that is slow. Other calls wait meanwhile.
	watchTime = 250 * time.Millisecond
)

// execUnread lets the call go on, and records it then. It can only kill a program that a rule matches.
func (c *caller) execUnread(cmd *command) error {
	parent := c.commands.lineage.parentOf(cmd.by)
	c.reaping.Lock() // so the session does not end before the line is written
	defer c.reaping.Unlock()
	process, err := unix.PidfdOpen(cmd.by.pid, 0)
	if err != nil {
		c.Fail(errnoOf(err, unix.EIO))
		return nil
	}
	defer unix.Close(process)
	before := look(cmd.by.pid)
	c.Continue()
	if failed := c.watch(cmd, before); failed {
		return nil
	}
	rule := c.commands.refusing(cmd)
	if rule == nil {
		return c.commands.started(cmd, parent)
	}
	defer func() { _ = unix.PidfdSendSignal(process, unix.SIGKILL, nil, 0) }()
	return c.refuse(cmd, parent, rule)
}

// appearance is what changes when a process executes a program.
type appearance struct {
	process
	file string // empty if it is not dumpable
	args []string
}

// look reads the arguments last. If anything else is the new program's, so are they, or they are not there yet.
func look(pid int) (a appearance) {
	a.process, _ = processOf(pid)
	a.file, _ = readlink(unix.AT_FDCWD, procFile(pid, "exe"))
	a.args = commandLine(pid)
	return a
}

func (a appearance) differs(before appearance) bool {
	return a.name != before.name || a.forkedOnly != before.forkedOnly || a.file != before.file || !slices.Equal(a.args, before.args)
}

// watch fills in what it learns. The call has failed if the thread makes the next from the program that it had.
func (c *caller) watch(cmd *command, before appearance) (failed bool) {
	pid, pause := cmd.by.pid, unix.NsecToTimespec(watchEvery.Nanoseconds())
	cmd.program, cmd.args, cmd.note = "", nil, "it could not be read, nor whether it started"
	for deadline := time.Now().Add(watchTime); time.Now().Before(deadline); _ = unix.Nanosleep(&pause, nil) {
		again := c.triesAgain()
		now := look(pid)
		if now.pid == 0 || now.born != before.born {
			break
		}
		if now.name != before.name {
			cmd.args, cmd.note = []string{now.name}, "it ended before its arguments could be read"
		}
		switch {
		case now.args != nil && now.differs(before):
			root, _ := readlink(unix.AT_FDCWD, procFile(pid, "root"))
			dir, _ := readlink(unix.AT_FDCWD, procFile(pid, "cwd"))
			file, _ := readlink(unix.AT_FDCWD, procFile(pid, "exe"))
			cmd.dir, cmd.program = beneath(root, cmp.Or(dir, cmd.dir)), beneath(root, cmp.Or(file, now.file))
			cmd.args, cmd.note = now.args, "read just after it started"
			return false
		case again:
			return !now.differs(before)
		case now.state == 'Z' && c.Thread == pid:
			return false
		}
	}
	return false
}

// triesAgain takes a call that waits into the backlog, and reports whether it is this thread's next execve.
func (c *caller) triesAgain() bool {
	request, _ := c.listener.Receive(0) // a listener that has failed does so again later
	if request == nil {
		return false
	}
	c.backlog = append(c.backlog, request)
	return request.Thread == c.Thread && isExec(request)
}
