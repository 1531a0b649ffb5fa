package main

import (
	"context"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"syscall"

	"agentuser/internal/admin/provision"
	"agentuser/internal/model/logchain"
	"agentuser/internal/root/eventlog"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/safetext"
)

// needRoot returns nil only to root. At a terminal it replaces the process with
// the same command under sudo, and elsewhere it says what to type.
func (a *app) needRoot() error {
	if os.Geteuid() == 0 {
		return nil
	}
	typed := safetext.Line(safetext.Shell(os.Args...))
	sudo, err := exec.LookPath("sudo")
	if err != nil {
		return hint.Errorf("this needs root, and sudo is not installed").Next("Run as root: %s", typed)
	}
	if !isTerminal(a.in) {
		return hint.Errorf("this needs root").Next("Run: sudo %s", typed)
	}
	self, err := os.Executable() // sudo has a PATH of its own
	if err != nil {
		return err
	}
	a.notef("This needs root: sudo %s\n", typed)
	return os.NewSyscallError("exec "+sudo, syscall.Exec(sudo, append([]string{"sudo", "--", self}, os.Args[1:]...), os.Environ()))
}

// asRoot calls work once the process is root. The first Ctrl-C or SIGTERM ends
// work's context, so that it can stop in good order; a second ends the process.
func (a *app) asRoot(ctx context.Context, work func(context.Context, provision.Provisioner) error) error {
	if err := a.needRoot(); err != nil {
		return err
	}
	// Those that nohup or a script's & has turned off stay off.
	signals := slices.DeleteFunc([]os.Signal{os.Interrupt, syscall.SIGHUP}, signal.Ignored)
	ctx, stop := signal.NotifyContext(ctx, append(signals, syscall.SIGTERM)...)
	defer stop()
	context.AfterFunc(ctx, stop)
	log := logchain.Open(eventlog.Machine().Access)
	defer log.Close()
	sudoer := os.Getenv("SUDO_USER")
	if sudoer == "root" {
		sudoer = ""
	}
	return work(ctx, provision.Provisioner{Caller: provision.Root(sudoer), Journal: log})
}
