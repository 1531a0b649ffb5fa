package keeper

import (
	"context"
	"errors"
	"sync"
	"time"

	"agentuser/internal/model/job"
	"agentuser/internal/model/journal"
	"agentuser/internal/model/system"
	"agentuser/internal/root/launch"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/wire"
)

const (
	// diskPatience is how long a session starts or runs without the disk's watchdog, which the monitor restarts.
	diskPatience = time.Minute
	diskRetry    = 200 * time.Millisecond
)

// diskWatch is one session's connection to the disk's watchdog. The zero value has none.
type diskWatch struct {
	mu     sync.Mutex
	keeper *keeper
	conn   *wire.Conn

	// These are set before it connects.
	places []string
	ids    system.Range
}

// watchDisk has the project's space watched until ctx ends.
func (sess *session) watchDisk(ctx context.Context) error {
	conn, notice, err := sess.disk.connect(ctx, sess.keeper)
	if err != nil {
		return err
	}
	launch.Notify(sess, notice)
	go func() {
		for ctx.Err() == nil {
			var report job.DiskReport
			if conn.Receive(&report) == nil {
				sess.Log(journal.Entry{Kind: journal.Limit, Action: "disk", Reason: report.Cause, Detail: report.Message})
				sess.stop(report.Message, 0) // without grace, as it may be writing fast
				continue
			}
			_ = conn.Close()
			if conn, _, err = sess.disk.connect(ctx, sess.keeper); err != nil {
				sess.stop(err.Error(), 0)
				return
			}
		}
	}()
	return nil
}

func (w *diskWatch) connect(ctx context.Context, k *keeper) (*wire.Conn, string, error) {
	for deadline := time.Now().Add(diskPatience); ctx.Err() == nil && time.Now().Before(deadline); time.Sleep(diskRetry) {
		conn, err := wire.Dial(ctx, layout.DiskSocket)
		if err != nil {
			continue
		}
		unwatch := context.AfterFunc(ctx, func() { _ = conn.Close() })
		w.mu.Lock()
		w.keeper, w.conn = k, conn
		w.mu.Unlock()
		w.update()
		var first job.DiskReport
		if errors.Join(conn.SetReadDeadline(deadline), conn.Receive(&first), conn.SetReadDeadline(time.Time{})) == nil {
			return conn, first.Message, nil
		}
		unwatch()
		_ = conn.Close()
	}
	return nil, "", hint.Errorf("nothing watches the disk's space").Next("Check the service with: agentuser doctor")
}

// update tells the watchdog the latest limit.
func (w *diskWatch) update() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.conn != nil {
		p, plan := w.keeper.Project, w.keeper.latestPlan()
		_ = w.conn.Send(job.DiskProject{ // the next read reports it
			Name: p.Name, UID: p.UID, IDs: w.ids, Limit: plan.Limits.Disk, Places: w.places,
			Dirs: layout.Counted(p.Name),
		})
	}
}
