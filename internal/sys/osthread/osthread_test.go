package osthread_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"agentuser/internal/sys/osthread"
	"agentuser/internal/sys/people"
	"agentuser/tests/workstation"
)

func TestMain(m *testing.M) { workstation.Main(m) }

func TestAThreadThatActsAsAUserHasNoOtherWayIn(t *testing.T) {
	const alice, bob = workstation.AliceUID, workstation.AliceUID + 1
	sleeper := exec.Command("sleep", "600")
	sleeper.Dir, sleeper.SysProcAttr = "/home/bob", &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: bob, Gid: bob}}
	if err := sleeper.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = sleeper.Process.Kill(), sleeper.Wait() }()
	look := func() error {
		_, err := os.Readlink(fmt.Sprintf("/proc/%d/cwd", sleeper.Process.Pid))
		return err
	}
	user := people.User{Name: "alice", UID: alice, GID: alice, Groups: []uint32{alice}}
	if err := osthread.AsUser(user, look, unix.CAP_SYS_ADMIN); !errors.Is(err, fs.ErrPermission) {
		t.Errorf("as alice: %v", err)
	}
	if err := errors.Join(osthread.AsUser(user, look, unix.CAP_SYS_PTRACE), look()); err != nil {
		t.Errorf("with the capability: %v", err)
	}
}
