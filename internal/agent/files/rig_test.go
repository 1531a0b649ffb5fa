package files_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"unsafe"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"agentuser/internal/model/control"
	"agentuser/internal/model/system"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/drop"
	"agentuser/internal/sys/people"
	"agentuser/internal/sys/seccomp"
	"agentuser/tests/workstation"
)

func TestMain(m *testing.M) {
	os.Exit(workstation.Run(workstation.Options{Product: true}, m.Run))
}

// The callers, by their ids in a project's user namespace. The agent is bob.
const (
	root     = 0
	somebody = 70
	agent    = workstation.BobUID

	ids = system.Range(system.FirstID + 3*system.RangeSize)
)

// A rig is the product's file server, for which the workstation is the sandbox.
type rig struct {
	t testing.TB
	// real is a folder of the agent's, and served a clone of it from the server's mount, which is at whole.
	real, served, whole string
	server              *child.Process
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// start starts a server. The calls in missing give it ENOSYS, as an older kernel would.
func start(t testing.TB, config system.FilesConfig, missing ...uint32) *rig {
	t.Helper()
	base, err := os.MkdirTemp("/srv", "files")
	must(t, err)
	must(t, os.Chmod(base, 0o755))
	r := &rig{t: t, real: base + "/real", served: base + "/served", whole: base + "/whole"}
	for _, folder := range []string{r.real, r.served, r.whole} {
		must(t, os.Mkdir(folder, 0o755))
	}
	must(t, os.Chown(r.real, agent, agent))

	connection := r.open("/dev/fuse", unix.O_RDWR)
	defer connection.Close()
	r.mount("files", r.whole, "fuse", unix.MS_NOSUID|unix.MS_NODEV, fmt.Sprintf("fd=%d,rootmode=40000,user_id=0,group_id=0,allow_other", connection.Fd()))
	namespace, mount := r.open("/proc/self/ns/mnt", unix.O_RDONLY), r.open(r.whole, unix.O_PATH)
	defer namespace.Close()
	defer mount.Close()

	bob := people.User{Name: "bob", UID: agent, GID: agent, Groups: []uint32{agent}}
	as := child.Identity{Identity: drop.Identity{User: bob, Sealed: true}, Offline: true, Enters: true}
	r.server, err = system.Files.Start(as, config, child.Options{
		Files: []*os.File{namespace, connection, mount},
		Start: func(cmd *exec.Cmd) error {
			cmd.Path = workstation.Product // a test's binary may have cgo
			if err := withhold(missing); err != nil {
				return err
			}
			return cmd.Start()
		},
	})
	must(t, err)
	t.Cleanup(func() { r.server.Kill() })
	must(t, connection.Close()) // if the server dies, its callers must get an error
	must(t, r.server.Receive(&control.None{}))
	r.mount(r.whole+r.real, r.served, "", unix.MS_BIND, "")
	return r
}

// withhold filters the calling thread alone, and what it starts.
func withhold(calls []uint32) error {
	if len(calls) == 0 {
		return nil
	}
	var filter seccomp.Filter
	for _, call := range calls {
		filter = append(filter, seccomp.Refuse(call, unix.ENOSYS))
	}
	raw, err := bpf.Assemble(filter.Program())
	if err != nil {
		return err
	}
	program := unix.SockFprog{Len: uint16(len(raw)), Filter: (*unix.SockFilter)(unsafe.Pointer(&raw[0]))}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return errno
	}
	return nil
}

func (r *rig) open(path string, flags int) *os.File {
	r.t.Helper()
	fd, err := unix.Open(path, flags|unix.O_CLOEXEC, 0o644)
	must(r.t, err)
	return os.NewFile(uintptr(fd), path)
}

func (r *rig) mount(source, target, kind string, flags uintptr, data string) {
	r.t.Helper()
	must(r.t, unix.Mount(source, target, kind, flags, data))
	r.t.Cleanup(func() { _ = unix.Unmount(target, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW) }) // a test may have done so
}

// command runs a script in a folder, as a user of the project's namespace.
func (r *rig) command(uid uint32, folder, script string) *exec.Cmd {
	cmd := exec.Command("bash", "-euc", `cd "$0"; `+script, folder)
	cmd.Env = []string{"PATH=" + workstation.Path, "HOME=" + folder, "LC_ALL=C", "REAL=" + r.real, "WHOLE=" + r.whole}
	cmd.Dir = "/"
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWUSER, UidMappings: ids.Map(agent, agent), GidMappings: ids.Map(agent, agent),
		GidMappingsEnableSetgroups: true, Credential: &syscall.Credential{Uid: uid, Gid: uid},
	}
	return cmd
}

func (r *rig) run(uid uint32, folder, script string) string {
	r.t.Helper()
	out, err := r.command(uid, folder, script).CombinedOutput()
	if err != nil {
		r.t.Fatalf("as %d in %s: %s\n%v\n%s", uid, filepath.Base(folder), script, err, out)
	}
	return strings.TrimSpace(string(out))
}

// through runs a script on the mount.
func (r *rig) through(uid uint32, script string) string {
	r.t.Helper()
	return r.run(uid, r.served, script)
}

// direct runs a script as the agent, on the real folder.
func (r *rig) direct(script string) string {
	r.t.Helper()
	return r.run(agent, r.real, script)
}

// refused requires a script on the mount to fail with that text.
func (r *rig) refused(uid uint32, script, text string) {
	r.t.Helper()
	if out, err := r.command(uid, r.served, script).CombinedOutput(); err == nil || !strings.Contains(string(out), text) {
		r.t.Errorf("as %d: %s\ngave %v and %q, want %q", uid, script, err, out, text)
	}
}

func (r *rig) equal(got string, want ...string) {
	r.t.Helper()
	if all := strings.Join(want, "\n"); got != all {
		r.t.Errorf("got:\n%s\nwant:\n%s", got, all)
	}
}
