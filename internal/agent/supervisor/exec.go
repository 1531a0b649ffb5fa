package supervisor

// Only the kernel can start a program. So for execve the supervisor looks, writes its line, and lets the
// call go on. A caller that changes its memory or the file at that moment makes the line wrong and
// escapes the rules, but there is a line: a call that looks as if it would fail is answered here, and never goes on.
//
// A file that is executable and still fails to start, such as a script whose interpreter is missing,
// has a line. Code that a program loads into itself has none, as nothing is started.
//
// A signal that arrives before the supervisor has taken the call makes execve fail with EINTR, unless
// its handler has SA_RESTART. Programs that fork first are not affected, and bash restarts the call.
// dash is affected if a background job ends just as the same shell runs exec.

import (
	"errors"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/cmdrule"
	"agentuser/internal/sys/seccomp"
)

// errRefused is the answer to a command that a rule matches. After EACCES, execvp would try the rest of PATH.
const errRefused = unix.EPERM

// execCalls are those that start a program. A kernel that does not know AT_EXECVE_CHECK refuses it.
func execCalls() []seccomp.Match {
	return []seccomp.Match{seccomp.Call(unix.SYS_EXECVE), seccomp.Call(unix.SYS_EXECVEAT, seccomp.Lacks(4, unix.AT_EXECVE_CHECK))}
}

func isExec(request *seccomp.Request) bool {
	return request.Call == unix.SYS_EXECVE || request.Call == unix.SYS_EXECVEAT
}

// command is a program that a process asks for.
type command struct {
	by process
	// program is the path that was named, and file is where its links lead, if that matters.
	program, file string
	args          []string
	dir           string
	// byInit says that init is starting the session's own command.
	byInit bool
	note   string
}

func (c *command) forRules() cmdrule.Command {
	return cmdrule.Command{Files: []string{c.program, c.file}, Args: c.args}
}

// exec serves execve and execveat. After an error the record is broken, and the sandbox must end.
func (s *server) exec(request *seccomp.Request) error {
	c, err := s.openCaller(request)
	if err != nil {
		request.Fail(errnoOf(err, unix.EIO))
		return nil
	}
	defer unix.Close(c.proc)
	cmd := new(command)
	switch err := c.readCommand(cmd); {
	case errors.Is(err, errCannot) && c.Waits():
		return c.execUnread(cmd)
	case err != nil:
		c.Fail(errnoOf(err, unix.EIO))
		return nil
	}
	parent := s.commands.lineage.parentOf(cmd.by)
	if rule := s.commands.refusing(cmd); rule != nil {
		defer c.Fail(errRefused)
		return c.refuse(cmd, parent, rule)
	}
	if err := s.commands.started(cmd, parent); err != nil {
		return err
	}
	c.Continue()
	return nil
}

// readCommand returns the error with which the call would fail, or errCannot if the caller cannot be looked into.
func (c *caller) readCommand(cmd *command) (err error) {
	target, err := c.execTarget()
	if err == nil {
		err = c.findProgram(target, cmd)
	}
	if err != nil && !errors.Is(err, errCannot) {
		return err // as for most attempts of a search along PATH
	}
	if cmd.by, err = c.process(); err != nil {
		return err
	} else if cmd.program == "" {
		return errCannot
	}
	if cmd.args, err = c.commands.window.arguments(target.argv); !c.Waits() {
		return unix.ESRCH
	}
	return err
}

// execTarget is what execve or execveat is given, but for the environment, which is never read.
type execTarget struct {
	dir   int
	path  string
	argv  uint64
	flags int
}

func (c *caller) execTarget() (target execTarget, err error) {
	if c.sudo() {
		if err := c.actAsCaller(); err != nil {
			return target, err
		}
	}
	target, pathArg := execTarget{dir: unix.AT_FDCWD, argv: c.Args[1]}, 0
	if c.Call == unix.SYS_EXECVEAT {
		target, pathArg = execTarget{dir: c.intArg(0), argv: c.Args[2], flags: c.intArg(4)}, 1
	}
	c.commands.window.open(c.Thread)
	if target.path, err = c.commands.window.text(c.Args[pathArg], unix.PathMax); errors.Is(err, unix.E2BIG) || len(target.path) >= unix.PathMax {
		err = unix.ENAMETOOLONG
	}
	return target, err
}

// process returns the one that the calling thread belongs to.
func (c *caller) process() (process, error) {
	p, err := readProcess(c.proc, "stat")
	if err != nil || !p.thread {
		return p, err
	}
	return processOf(int(readStatus(c.proc, "status").number("Tgid", 10)))
}
