package monitor

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"agentuser/bwrap"
	"agentuser/internal/model/control"
	"agentuser/internal/model/job"
	"agentuser/internal/model/record"
	"agentuser/internal/root/mounts"
	"agentuser/internal/root/sandbox"
	"agentuser/internal/sys/wire"
)

// helper is a role of this binary that runs as a project's agent.
type helper struct {
	Stdin, Stdout *os.File
	// Wait returns when it has ended, with its last words if it failed. It
	// closes the pipes and frees everything, and may be called again.
	Wait func() error
}

// confined runs a role of this binary on what an agent has written. It gets the
// system folders, the given trees, an empty /tmp and the project's limits, and
// no home, project or network. It is killed when ctx ends. The caller still
// closes the trees' mounts.
func (s *Server) confined(ctx context.Context, p *record.Project, role string, trees []mounts.Tree) (*helper, error) {
	r, err := s.rulesOf(p)
	if err != nil {
		return nil, err
	}
	d := sandbox.Describe(p, "", job.Plan{Etc: r.Etc})
	d.Skeleton.Mounts = append(d.Skeleton.Mounts, bwrap.Mount{Kind: bwrap.Tmpfs, Path: "/tmp", Mode: fs.ModeSticky | 0o777})
	contents, err := d.OpenSystem()
	if err != nil {
		return nil, err
	}
	defer contents.Close()
	all := *contents
	all.Trees = slices.Concat(all.Trees, trees)

	lease, err := s.cgroups.Join(p.Name, cgroupLimits(r.Limits))
	if err != nil {
		return nil, err
	}
	process, err := startBwrap(d.Skeleton, lease, func() error { return unix.Unshare(unix.CLONE_NEWNET) })
	if err != nil {
		lease.Leave()
		return nil, err
	}
	keep := context.AfterFunc(ctx, process.Kill)
	free := func() {
		keep()
		process.Close()
		lease.Leave()
	}

	namespace, err := furnish(process, &all)
	if namespace != nil {
		defer namespace.Close()
	}
	var stdio bwrap.Stdio
	if err == nil {
		stdio, err = process.Run(bwrap.Command{Argv: control.Words("/proc/self/exe", role), Env: d.Env(nil, nil), Dir: "/"})
	}
	if err != nil {
		free()
		return nil, err
	}

	lastWords := make(chan []byte, 1)
	go func() {
		said, _ := io.ReadAll(io.LimitReader(stdio.Stderr, 4096))
		_, _ = io.Copy(io.Discard, stdio.Stderr)
		lastWords <- bytes.TrimSpace(said)
	}()
	return &helper{Stdin: stdio.Stdin, Stdout: stdio.Stdout, Wait: sync.OnceValue(func() error {
		exit := process.Wait()
		said := <-lastWords
		wire.CloseAll([]*os.File{stdio.Stdin, stdio.Stdout, stdio.Stderr})
		free()
		if exit.Status != 0 {
			return fmt.Errorf("%s ended with status %d: %s", role, exit.Status, said)
		}
		return nil
	})}, nil
}
