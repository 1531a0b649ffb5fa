package child_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"agentuser/internal/sys/child"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/osthread"
	"agentuser/internal/sys/people"
	"agentuser/internal/sys/task"
	"agentuser/tests/workstation"
)

const shell child.Job[string, string] = "shell"

func runShell(ctx context.Context, call *task.Call, script string) (string, error) {
	call.Report("started")
	cmd := exec.CommandContext(ctx, "sh", "-c", script)
	cmd.ExtraFiles = call.Files
	out, err := cmd.CombinedOutput()
	if err != nil {
		return "", hint.Errorf("%s", out).Next("Try less.")
	}
	return string(out), nil
}

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == child.Role {
		if child.Main(task.Handler(shell, runShell), task.Handler(read, runRead), task.Handler(ask, runAsk)) != nil {
			os.Exit(1)
		}
		return
	}
	workstation.Main(m)
}

func bob(t *testing.T) people.User {
	t.Helper()
	user, err := people.ByName(t.Context(), "bob")
	if err != nil {
		t.Fatal(err)
	}
	return user
}

func TestAJobInheritsNothingOfRoots(t *testing.T) {
	t.Setenv("ROOTS_SECRET", "x")
	leaked, err := unix.Open("/etc/shadow", unix.O_RDONLY, 0) // without O_CLOEXEC, as a careless caller leaves one
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Close(leaked)

	out, err := shell.Run(t.Context(), child.As(bob(t)), `id; pwd; env; ls -l /proc/$$/fd; grep CapPrm /proc/$$/status`, child.Options{})
	for _, want := range []string{"uid=1001(bob) gid=1001(bob) groups=1001(bob)\n/\n", "HOME=/home/bob", "CapPrm:\t0000000000000000"} {
		if !strings.Contains(out, want) {
			t.Errorf("no %q in %q, %v", want, out, err)
		}
	}
	for _, unwanted := range []string{"ROOTS_SECRET", "shadow", "socket"} {
		if strings.Contains(out, unwanted) {
			t.Errorf("%q in %q", unwanted, out)
		}
	}
	if _, err := shell.Run(t.Context(), child.As(bob(t)), "cat /etc/shadow", child.Options{}); hint.Of(err) != "Try less." || !strings.Contains(err.Error(), "denied") {
		t.Errorf("reading root's file: %v", err)
	}
}

func TestCancellingEndsTheJobsChildrenToo(t *testing.T) {
	r, w, _ := os.Pipe()
	defer r.Close()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	go func() {
		_, _ = r.Read(make([]byte, 1))
		cancel()
	}()
	var reports []string
	_, err := shell.Run(ctx, child.As(bob(t)), "sleep 1000 & printf x >&3; wait", child.Options{
		Files: []*os.File{w}, Progress: func(report json.RawMessage) { reports = append(reports, string(report)) },
	})
	if !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v, after %v", err, reports)
	}
	_ = w.Close()
	if n, _ := r.Read(make([]byte, 1)); n != 0 { // blocks while sleep holds the pipe
		t.Error("the pipe is still written to")
	}
}

func TestAThreadsCredentialsStayWithIt(t *testing.T) {
	read := func() error {
		_, err := os.ReadFile("/etc/shadow")
		return err
	}
	user := bob(t)
	for range 200 {
		err := osthread.AsUser(user, func() error {
			if err := osthread.Run(read); err != nil {
				return fmt.Errorf("another thread lost root: %s", err.Error())
			}
			return read()
		})
		if !errors.Is(err, os.ErrPermission) || read() != nil {
			t.Fatalf("as bob: %v; afterwards: %v", err, read())
		}
	}
}
