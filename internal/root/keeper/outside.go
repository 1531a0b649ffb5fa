package keeper

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"agentuser/internal/model/control"
	"agentuser/internal/model/journal"
	"agentuser/internal/model/record"
	"agentuser/internal/root/cgroup"
	"agentuser/internal/root/store"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/people"
	"agentuser/internal/sys/wire"
)

// What other root processes do about keepers.

const (
	// Patience bounds the wait for a keeper to take a request, or to end when it is idle.
	Patience = 30 * time.Second
	// quitTime is how long a keeper has to end its sessions before it is killed.
	quitTime = stopTime + 3*grace
)

// ErrSilent means that a keeper has taken longer than Patience.
var ErrSilent = errors.New("does not answer")

// Silent returns ErrSilent for a project's keeper.
func Silent(project string) error {
	return hint.Errorf("the keeper of %s %w", project, ErrSilent).Next("End it, and its sessions, with: agentuser stop %s", project)
}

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

// Expel ends the sessions and connections of those who are no longer members, and
// returns the number of sessions. With doubt, so go those of people whom a
// directory server cannot be asked about just now.
func Expel(ctx context.Context, users *people.Cache, p *record.Project, doubt bool) (int, error) {
	status, err := Ask(ctx, p.Name, Look, control.None{})
	outsiders := slices.DeleteFunc(status.People, func(uid uint32) bool {
		user, err := users.ByUID(ctx, uid)
		if err != nil {
			return !doubt && !errors.Is(err, people.ErrUnknown)
		}
		return p.HasMember(user)
	})
	if len(outsiders) == 0 {
		return 0, err
	}
	ids, err := Ask(ctx, p.Name, Stop, Stopping{People: outsiders, Why: "the project is no longer shared with you"})
	return len(ids), err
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

// Quit ends a project's keeper, of any release, with all that it holds. It returns when that is gone.
func Quit(ctx context.Context, project string) error {
	conn, pid, err := Dial(ctx, project)
	if Gone(err) {
		return nil
	} else if err != nil {
		return err
	}
	defer conn.Close()
	process, err := os.FindProcess(pid) // holds a pidfd, so a later owner of the number is safe
	if err != nil {
		return err
	}
	defer func() { _ = process.Release() }()
	_ = process.Signal(syscall.SIGTERM) // fails if it has just ended
	defer time.AfterFunc(quitTime, func() { _ = process.Kill() }).Stop()
	conn.AwaitHangup()
	return nil
}

// Bury clears up after a keeper that is gone, and logs the end of each session
// that it has left listed. Nobody may be starting another meanwhile.
func Bury(project string, cgroups cgroup.Trees, log func(journal.Stream, journal.Entry)) {
	const why, killed = "the project's keeper ended unexpectedly", 128 + int(syscall.SIGKILL)
	cgroups.Remove(project)
	for _, s := range store.Running.List(project) {
		if !store.Running.Remove(s) || s.State == control.Lingering { // that one's end has been logged
			continue
		}
		log(journal.Of(project, s.ProjectUID), endEntry(s, killed, why))
		if s.End = (&control.SessionEvent{ID: s.ID, Status: killed, Notices: []string{"agentuser: " + why}}); s.Detachable {
			_ = store.Ended.Save(s) // the log has it
		}
	}
	if err := os.RemoveAll(filepath.Dir(layout.KeeperSocket(project))); err != nil {
		slog.Error("a keeper's folder stays", "project", project, "error", err)
	}
}
