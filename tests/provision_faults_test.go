package tests

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/record"
	"agentuser/internal/root/store"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/osthread"
	"agentuser/tests/workstation"
)

// footprint differs after each step of provisioning or deprovisioning p. It is
// cheap enough to take at every system call.
func (p *project) footprint() string {
	var b strings.Builder
	for _, path := range []string{
		"/etc/passwd", "/etc/group", layout.Ledger, layout.RecordsDir, layout.PoliciesDir, store.Path(p.name),
		layout.Home(p.name), layout.Tmps(p.name), p.dir, p.path("README"),
	} {
		var st unix.Stat_t
		_ = unix.Lstat(path, &st) // a missing file is all zeros
		fmt.Fprintln(&b, st.Ino, st.Uid, st.Mode, st.Size)
		if path == layout.RecordsDir || path == layout.PoliciesDir {
			entries, _ := os.ReadDir(path)
			fmt.Fprintln(&b, len(entries))
		}
	}
	return b.String()
}

// signalAtStep runs agentuser under ptrace, and signals it at its first system
// call after the footprint has changed for the step'th time. It reports whether
// there was such a step.
func (p *project) signalAtStep(step int, signal syscall.Signal, args ...string) (signalled bool) {
	p.t.Helper()
	must(p.t, osthread.Run(func() error {
		cmd := exec.Command("agentuser", args...)
		cmd.Dir, cmd.Env, cmd.SysProcAttr = "/", []string{"PATH=" + workstation.Path}, &syscall.SysProcAttr{Ptrace: true}
		if err := cmd.Start(); err != nil {
			return err
		}
		defer func() { _ = cmd.Process.Release() }()
		pid, last := cmd.Process.Pid, p.footprint()
		for {
			var status unix.WaitStatus
			thread, err := unix.Wait4(-1, &status, unix.WALL|unix.WNOTHREAD, nil)
			if err != nil || thread == pid && !status.Stopped() {
				return err
			}
			deliver := status.StopSignal()
			switch deliver {
			case unix.SIGTRAP | 0x80:
				deliver = 0
				if now := p.footprint(); now != last {
					if last, step = now, step-1; step == 0 {
						signalled = unix.Kill(pid, signal) == nil
					}
				}
			case unix.SIGTRAP, unix.SIGSTOP: // the start of the program, or of a thread
				deliver = 0
				_ = unix.PtraceSetOptions(thread, unix.PTRACE_O_TRACECLONE|unix.PTRACE_O_TRACESYSGOOD|unix.PTRACE_O_EXITKILL)
			}
			_ = unix.PtraceSyscall(thread, int(deliver)) // fails for a thread that has ended
		}
	}))
	return signalled
}

// atEachStep calls after once for each step at which the command was signalled.
// It then deprovisions, and wants no trace of the project.
func atEachStep(t *testing.T, signal syscall.Signal, deprovision bool, after func(p *project)) {
	t.Helper()
	root.agentuser(t, "setup").ok()
	for step := 1; ; step++ {
		t.Log("step", step)
		p := newFolder(t, alice)
		before := permissionsOf(t, p.dir)
		args := []string{"provision", p.name, "--dir", p.dir}
		if deprovision {
			p.provision().ok()
			args = []string{"deprovision", p.name, "--yes"}
		}
		if !p.signalAtStep(step, signal, args...) {
			if step < 6 {
				t.Fatalf("%s has only %d steps", args[0], step-1)
			}
			return
		}
		after(p)
		if store.Exists(p.name) {
			p.deprovision().ok()
		}
		wantSame(t, "the tree", before, permissionsOf(t, p.dir))
		// A kill within the very first write leaves that write's hidden file, and nothing that names it.
		if traces := p.traces(); !strings.HasPrefix(traces, filepath.Join(layout.RecordsDir, ".")) || strings.Contains(traces, "\n") {
			p.wantGone()
		}
	}
}

func TestProvisionFinishesAfterAKillAtEachStep(t *testing.T) {
	t.Parallel()
	if alone(t) {
		atEachStep(t, syscall.SIGKILL, false, func(p *project) {
			p.provision().ok()
			p.ssh("touch ~/x; cat README").prints("hello")
			root.agentuser(t, "audit", p.name).ok().says("No findings")
		})
	}
}

func TestDeprovisionUndoesAProvisionKilledAtEachStep(t *testing.T) {
	t.Parallel()
	if alone(t) {
		atEachStep(t, syscall.SIGKILL, false, func(p *project) {
			if stored, err := store.Load(p.name); err == nil && stored.State != record.Ready {
				p.ssh("true").fails("provision")
				root.agentuser(t, "audit", p.name).exits(1).says("interrupted", "agentuser provision "+p.name)
			}
		})
	}
}

func TestDeprovisionFinishesAfterAKillAtEachStep(t *testing.T) {
	t.Parallel()
	if alone(t) {
		atEachStep(t, syscall.SIGKILL, true, func(p *project) {
			if stored, err := store.Load(p.name); err == nil && stored.State != record.Ready {
				p.provision().fails("partly removed", "deprovision "+p.name)
			}
		})
	}
}

func TestCtrlCAtEachStepLeavesAWholeProjectOrNone(t *testing.T) {
	t.Parallel()
	if alone(t) {
		atEachStep(t, syscall.SIGINT, false, func(p *project) {
			if store.Exists(p.name) {
				p.ssh("true").ok()
			}
		})
	}
}

func TestProvisionRollsBackWhenItsSessionFails(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	working, p := newProject(t), newFolder(t, alice)
	before := permissionsOf(t, p.dir)
	must(t, os.WriteFile("/root/bwrap", []byte("#!/bin/sh\n[ \"$1\" = --version ] && exec echo bubblewrap 0.12.0\necho out of order >&2; exit 1\n"), 0o755))
	root.run(t, "mount", "--bind", "/root/bwrap", "/usr/bin/bwrap").ok()
	p.provision().fails("was not provisioned", "out of order")
	p.wantGone()
	wantSame(t, "the tree", before, permissionsOf(t, p.dir))

	working.provision().fails("out of order")
	root.run(t, "umount", "/usr/bin/bwrap").ok()
	working.ssh("true").ok()
}

func TestProvisionOnAFullDiskLosesNothing(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	writeConfig(t, `disk.reserve = "1MiB"`)
	root.run(t, "mount", "-t", "tmpfs", "-o", "size=16m", "none", layout.StateDir).ok()
	old, p := newProject(t), newFolder(t, alice)
	root.sh(t, `cat /dev/zero >"$1/filler"`, layout.Home(old.name)).fails("No space")
	p.provision().fails("no space")
	p.wantGone()
	old.deprovision().ok()
	p.provision().ok()
}

func TestTwentyProvisionsAtOnce(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	contested := newFolder(t, alice)
	var projects []*project
	var separate, sameFolder, sameName []*process
	start := func(name, dir string) *process {
		return root.command(t, "agentuser", "provision", name, "--dir", dir).timeout(5 * patience).start()
	}
	for i := range 20 {
		p := newFolder(t, alice)
		projects, separate = append(projects, p), append(separate, start(p.name, p.dir))
		if i < 3 {
			sameFolder = append(sameFolder, start(unique("rival"), contested.dir))
			sameName = append(sameName, start("popular", newFolder(t, alice).dir))
		}
	}
	for _, run := range separate {
		run.wait().ok()
	}
	for refusal, rivals := range map[string][]*process{"already the folder": sameFolder, "is taken": sameName} {
		winners := 0
		for _, run := range rivals {
			if r := run.wait(); r.status == 0 {
				winners++
			} else {
				r.fails(refusal)
			}
		}
		if winners != 1 {
			t.Errorf("%d rivals escaped %q", winners, refusal)
		}
	}
	uids := map[uint32]bool{}
	for _, p := range projects {
		uids[p.listing().UID] = true
	}
	if len(uids) != 20 {
		t.Errorf("twenty projects have %d uids", len(uids))
	}
	root.agentuser(t, "audit").ok().says("No findings")
	root.sh(t, "pwck -rq; grpck -r").ok()
}
