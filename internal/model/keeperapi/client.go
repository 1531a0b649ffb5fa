package keeperapi

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"agentuser/internal/model/control"
	"agentuser/internal/model/record"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/wire"
)

// Patience bounds the wait for a keeper to take a request, or to end when it is idle.
const Patience = 30 * time.Second

// ErrSilent means that a keeper has taken longer than Patience.
var ErrSilent = errors.New("does not answer")

// Silent returns ErrSilent for a project's keeper.
func Silent(project string) error {
	return hint.Errorf("the keeper of %s %w", project, ErrSilent).Next("End it, and its sessions, with: agentuser stop %s", project)
}

// Client makes requests to a project's keeper, with files.
func Client(project string, files ...syscall.Conn) control.Client {
	connect := func(ctx context.Context) (*wire.Conn, error) { return wire.Dial(ctx, layout.KeeperSocket(project)) }
	return control.Client{Connect: connect, Files: files, Limit: RequestLimit}
}

// Gone reports whether a request failed because there is no keeper, or no longer.
func Gone(err error) bool { return wire.Absent(err) || errors.Is(err, control.ErrHungUp) }

// Ask makes a request of a project's keeper. Without a keeper, the result is zero.
func Ask[Args, Result any](ctx context.Context, project string, op control.Op[Args, Result], args Args) (Result, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, Patience, Silent(project))
	defer cancel()
	result, err := op.Call(ctx, Client(project), args)
	if Gone(err) {
		err = nil
	}
	return result, err
}

// Dial connects to a project's keeper, and returns its pid.
func Dial(ctx context.Context, project string) (conn *wire.Conn, pid int, err error) {
	if conn, err = wire.Dial(ctx, layout.KeeperSocket(project)); err != nil {
		return nil, 0, err
	}
	peer, err := wire.PeerCredentials(conn)
	if err != nil {
		return nil, 0, errors.Join(err, conn.Close())
	}
	return conn, int(peer.Pid), nil
}

// Outdated reports whether the keeper with the pid runs another binary than this process.
func Outdated(pid int) bool {
	ours, oursErr := os.Stat("/proc/self/exe")
	theirs, theirsErr := os.Stat(fmt.Sprintf("/proc/%d/exe", pid))
	return oursErr == nil && theirsErr == nil && !os.SameFile(ours, theirs)
}

// Projects lists those that have a keeper, or what is left of one.
func Projects() (names []string) {
	entries, _ := os.ReadDir(layout.KeepersDir) // without it, there is none
	for _, entry := range entries {
		if record.CheckName(entry.Name()) == nil {
			names = append(names, entry.Name())
		}
	}
	return names
}
