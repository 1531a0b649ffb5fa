package supervisor

import (
	"bytes"
	"errors"
	"io"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"agentuser/internal/sys/procstat"
)

// process is what a stat file in /proc says. Anybody may read that.
type process struct {
	pid, parent int
	// born tells it from another with the same pid.
	born  uint64
	name  string
	state byte
	// thread says that this is one of a process's further threads.
	thread bool
	// forkedOnly says that it has not executed anything since it was forked.
	forkedOnly bool
}

func processOf(pid int) (process, error) { return readProcess(unix.AT_FDCWD, procFile(pid, "stat")) }

func procFile(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

func readProcess(dir int, path string) (process, error) {
	fd, err := unix.Openat(dir, path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return process{}, err
	}
	defer unix.Close(fd)
	var line [2048]byte
	n, err := unix.Read(fd, line[:])
	if err != nil {
		return process{}, err
	}
	return parseProcess(string(line[:n]))
}

func parseProcess(text string) (process, error) {
	const forkNoExec = 0x40 // PF_FORKNOEXEC
	line, err := procstat.Parse(text)
	if err != nil {
		return process{}, err
	}
	number := func(field int) uint64 {
		n, failure := strconv.ParseUint(line[field], 10, 64)
		err = errors.Join(err, failure)
		return n
	}
	p := process{
		pid: int(number(procstat.PID)), parent: int(number(procstat.Parent)), born: number(procstat.StartTime), name: line[procstat.Name],
		state: line[procstat.State][0], thread: line[procstat.ExitSignal] == "-1", forkedOnly: number(procstat.Flags)&forkNoExec != 0,
	}
	return p, err
}

// commandLine returns the arguments that a process shows, or nil if it has none or has gone.
func commandLine(pid int) []string {
	file, err := os.Open(procFile(pid, "cmdline"))
	if err != nil {
		return nil
	}
	defer file.Close()
	line, _ := io.ReadAll(io.LimitReader(file, maxArguments))
	if len(line) == 0 {
		return nil
	}
	return strings.Split(string(bytes.TrimSuffix(line, []byte{0})), "\x00")
}

// childrenOf returns those of a process's first thread, or none if the kernel does not list them.
func childrenOf(pid int) (children []process) {
	list, _ := os.ReadFile(procFile(pid, "task/"+strconv.Itoa(pid)+"/children"))
	for field := range strings.FieldsSeq(string(list)) {
		if child, err := readProcess(unix.AT_FDCWD, "/proc/"+field+"/stat"); err == nil {
			children = append(children, child)
		}
	}
	return children
}
