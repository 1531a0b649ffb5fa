package doctor

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"

	"agentuser/bwrap"
	"agentuser/internal/admin/setup"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/wire"
)

// checkBubblewrap goes beyond the version if it can. A security module or a
// container may keep a bubblewrap that is new enough from building a sandbox.
func checkBubblewrap(ctx context.Context) Check {
	version, err := setup.CheckBwrap(ctx)
	fine := "version " + version
	if err == nil && os.Geteuid() == 0 {
		fine += ", starts a sandbox"
		if err = trySandbox(); err != nil {
			err = hint.Errorf("%w", err).Next("Root must be free to make namespaces and mounts. A container, AppArmor or SELinux may forbid that; see: sudo dmesg")
		}
	}
	return judge("bubblewrap", Failed, err, fine)
}

// trySandbox runs true as nobody, with each kind of mount that a session has.
func trySandbox() error {
	sandbox := bwrap.Sandbox{Hostname: "probe", UID: nobody, GID: nobody, Mounts: []bwrap.Mount{
		{Kind: bwrap.Proc, Path: "/proc"},
		{Kind: bwrap.Dev, Path: "/dev"},
		{Kind: bwrap.Tmpfs, Path: "/tmp", Mode: fs.ModeSticky | 0o777},
		{Kind: bwrap.Dir, Path: "/var"},
		{Kind: bwrap.Symlink, Path: "/var/tmp", Target: "/tmp"},
	}}
	for _, path := range []string{"/usr", "/bin", "/lib", "/lib64"} {
		sandbox.Mounts = append(sandbox.Mounts, bwrap.Mount{Kind: bwrap.ReadOnly, Path: path})
	}
	p, err := bwrap.Start(sandbox, (*exec.Cmd).Start)
	if err != nil {
		return err
	}
	defer p.Close()
	namespace, err := p.Ready()
	if err != nil {
		return err
	}
	defer namespace.Close()
	stdio, err := p.Run(bwrap.Command{Argv: [][]byte{[]byte("/bin/true")}, Shells: []string{"/bin/sh"}, Dir: "/"})
	if err != nil {
		return err
	}
	defer wire.CloseAll([]*os.File{stdio.Stdin, stdio.Stdout, stdio.Stderr})
	if exit := p.Wait(); exit.Status != 0 {
		return fmt.Errorf("/bin/true ends with status %d in a sandbox", exit.Status)
	}
	return nil
}
