package layer

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/system"
	"agentuser/internal/sys/atomicfile"
	"agentuser/internal/sys/flock"
	"agentuser/internal/sys/safetext"
)

// replayLog holds the output of the last replay.
const replayLog = "/var/log/agentuser-replay.log"

// Replay is system.ReplayRole, with the arguments after that. Whatever becomes of the
// packages, it executes the command. It leaves standard input and output to that, as they may carry a protocol.
// Without arguments it is the part that runs through sudo.
func Replay(args []string) error {
	if len(args) == 0 {
		return replayAsRoot(os.Stderr)
	}
	if _, err := os.Stat(pendingFile); err == nil {
		sudo := exec.Command("/usr/bin/sudo", system.Program, system.ReplayRole)
		sudo.Dir, sudo.Stderr = "/", os.Stderr
		if err := sudo.Run(); err != nil {
			fmt.Fprintf(os.Stderr, "agentuser: this project's packages were not installed again (%v). The next session will try once more.\n", err)
		}
	}
	return &fs.PathError{Op: "execute", Path: args[0], Err: syscall.Exec(args[0], args[1:], os.Environ())}
}

func replayAsRoot(stderr io.Writer) error {
	lock, err := os.Open(ownDir)
	if err != nil {
		return err
	}
	defer lock.Close()
	if unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil {
		fmt.Fprintln(stderr, "agentuser: waiting for another session, which is installing this project's packages again")
		if err := flock.Wait(lock, unix.LOCK_EX); err != nil {
			return err
		}
	}
	text, err := os.ReadFile(pendingFile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	log, err := os.Create(replayLog)
	if err != nil {
		return err
	}
	defer log.Close()
	left := replayer{log, stderr}.replay(parsePending(string(text)))
	if left.isEmpty() {
		return os.Remove(pendingFile)
	}
	fmt.Fprint(stderr, left.advice())
	return atomicfile.WriteJSON(pendingFile, left, 0o644)
}

// A replayer runs the system's own tools, with their output in the log.
type replayer struct {
	log    *os.File
	stderr io.Writer
}

// replay returns what it could not do.
func (r replayer) replay(todo pending) pending {
	for _, folder := range todo.Edited {
		fmt.Fprintf(io.MultiWriter(r.stderr, r.log), "agentuser: installing this project's packages again overwrites files of theirs that were edited. Copies are in %s/%s\n", editedDir, folder)
	}
	todo.Edited = nil
	todo.Libraries = todo.Libraries && !r.run("ldconfig")
	todo.Certificates = todo.Certificates && !r.run("update-ca-certificates")
	todo.Architectures = slices.DeleteFunc(todo.Architectures, func(name string) bool { return r.run("dpkg", "--add-architecture", name) })

	r.dropInstalled(&todo) // the machine may have caught up, or the project may have seen to it by hand
	if len(todo.Install)+len(todo.Remove) > 0 {
		r.run("dpkg", "--force-confold", "--configure", "-a") // in case the last replay was cut short
	}
	if len(todo.Install) > 0 {
		fmt.Fprintf(r.stderr, "agentuser: the machine's packages have changed; installing this project's again: %s\n", some(slices.Sorted(maps.Keys(todo.Install))))
		r.install(&todo)
	}
	// Removals come last, as another package may need one of these or what replaces it.
	have := installed()
	todo.Remove = slices.DeleteFunc(todo.Remove, func(name string) bool { return have[name] == "" })
	if len(todo.Remove) > 0 {
		fmt.Fprintf(r.stderr, "agentuser: the machine's packages have changed; removing again: %s\n", some(todo.Remove))
		if r.apt("remove", todo.Remove...) {
			todo.Remove = nil
		}
	}
	r.hold(&todo)
	return todo
}

// dropInstalled takes out of Install what is there at that version or, unless it is to be held, at a later one.
func (r replayer) dropInstalled(todo *pending) {
	have := installed()
	maps.DeleteFunc(todo.Install, func(name, version string) bool {
		if slices.Contains(todo.Hold, name) {
			return have[name] == version
		}
		return have[name] != "" && r.run("dpkg", "--compare-versions", have[name], "ge", version)
	})
	r.hold(todo)
}

// hold puts on hold each package that waits for nothing else, so that no later install moves it.
func (r replayer) hold(todo *pending) {
	todo.Hold = slices.DeleteFunc(todo.Hold, func(name string) bool {
		return todo.Install[name] == "" && !slices.Contains(todo.Remove, name) && r.run("apt-mark", "hold", name)
	})
}

// operand returns how to ask apt for a package of Install.
func (p pending) operand(name string) string {
	if slices.Contains(p.Hold, name) {
		return name + "=" + p.Install[name]
	}
	return name
}

// install takes out of Install what it has installed.
func (r replayer) install(todo *pending) {
	wanted := todo.Install
	var files, names []string
	operand := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		plain, _, _ := strings.Cut(name, ":")
		file := fmt.Sprintf("%s/%s_%s.deb", debsDir, plain, wanted[name])
		if _, err := os.Stat(file); err == nil {
			files, operand[name] = append(files, name), file
		} else {
			names, operand[name] = append(names, name), todo.operand(name)
		}
	}
	try := func(names ...string) bool {
		var operands []string
		for _, name := range names {
			if _, missing := wanted[name]; missing {
				operands = append(operands, operand[name])
			}
		}
		if len(operands) > 0 && slices.ContainsFunc(names, func(name string) bool { return slices.Contains(todo.Hold, name) }) {
			operands = append(operands, "--allow-downgrades", "--allow-change-held-packages") // the machine may have a later one
		}
		if len(operands) > 0 && !r.apt("install", operands...) {
			r.dropInstalled(todo) // apt also fails for another package's sake
			return false
		}
		maps.DeleteFunc(wanted, func(name, _ string) bool { return slices.Contains(names, name) })
		r.hold(todo)
		return true
	}
	online := r.update()
	if try(slices.Concat(files, names)...) || len(wanted) == 1 {
		return
	}
	// One that is gone must not keep the others away. A file comes first, as it may add the source of another.
	for _, name := range files {
		try(name)
	}
	if len(files) > 0 && online {
		r.update()
	}
	for _, name := range names {
		if !online && len(names) > maxOfflineTries {
			break
		}
		try(name)
	}
}

// maxOfflineTries bounds how long each session waits while a source cannot be reached.
const maxOfflineTries = 10

func (r replayer) update() bool { return r.apt("update", "-o", "APT::Update::Error-Mode=any") }

func (r replayer) apt(command string, operands ...string) bool {
	return r.run("/usr/bin/apt-get", append([]string{
		"--quiet", "--yes", "-o", "Dpkg::Options::=--force-confold", "-o", "Dpkg::Use-Pty=false", "-o", "DPkg::Lock::Timeout=60",
		"-o", "APT::Cmd::Pattern-Only=true", "-o", "Acquire::Retries=0", "-o", "Acquire::http::Timeout=20", command,
	}, operands...)...)
}

// run reports whether a command succeeded.
func (r replayer) run(name string, args ...string) bool {
	fmt.Fprintln(r.log, "+", name, safetext.Shell(args...))
	cmd := exec.Command(name, args...)
	cmd.Env = append(os.Environ(), "DEBIAN_FRONTEND=noninteractive", "UCF_FORCE_CONFFOLD=1", "AGENTUSER_REPLAY=1")
	cmd.Stdout, cmd.Stderr = r.log, r.log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // without a terminal, nothing can ask a question
	err := cmd.Run()
	if err != nil {
		fmt.Fprintln(r.log, err)
	}
	return err == nil
}

// installed returns the versions of the packages whose install has finished.
func installed() map[string]string {
	s, _ := machine("/").status() // apt will say what is wrong with it
	maps.DeleteFunc(s, func(_ string, p pkg) bool { return p.state != "installed" })
	return s.versions()
}

// some names the first few.
func some(names []string) string {
	const most = 8
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

// advice says what is left, and what to type.
func (p pending) advice() string {
	var commands []string
	for _, name := range p.Architectures {
		commands = append(commands, "sudo dpkg --add-architecture "+name)
	}
	if p.Libraries {
		commands = append(commands, "sudo ldconfig")
	}
	if p.Certificates {
		commands = append(commands, "sudo update-ca-certificates")
	}
	if len(p.Remove) > 0 {
		commands = append(commands, "sudo apt-get remove "+strings.Join(p.Remove, " "))
	}
	var b strings.Builder
	if names := slices.Sorted(maps.Keys(p.Install)); len(names) > 0 {
		for i, name := range names {
			names[i] = p.operand(name)
		}
		commands = append(commands, "sudo apt-get update", "sudo apt-get install "+strings.Join(names, " "))
		fmt.Fprintf(&b, "agentuser: still missing: %s. Their data and settings are kept. %s says why.\n", some(names), replayLog)
	} else {
		fmt.Fprintf(&b, "agentuser: not all of this project's changes to the system are back. %s says why.\n", replayLog)
	}
	if len(p.Hold) > 0 {
		commands = append(commands, "sudo apt-mark hold "+strings.Join(p.Hold, " "))
	}
	fmt.Fprintf(&b, "The next session tries again. To try now: %s\nTo stop trying: sudo rm %s\n", strings.Join(commands, " && "), pendingFile)
	return b.String()
}
