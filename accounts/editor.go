package accounts

import (
	"context"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// Editor changes accounts. Editors with the same Lock take turns, in one process
// or several; the shadow tools alone would give up after some seconds.
type Editor struct {
	// Lock is a file, made if need be, in a folder that only root can enter.
	Lock string
}

// turn is the held lock. Each tool inherits it, so if the caller is killed, the
// next one waits for the tool that is still at work.
type turn struct{ lock *os.File }

func (e Editor) begin() (turn, error) {
	lock, err := openLocked(e.Lock)
	return turn{lock}, err
}

func (t turn) end() {
	_ = unix.Flock(int(t.lock.Fd()), unix.LOCK_UN) // also for a daemon that a tool's hook started
	_ = t.lock.Close()
}

// run runs a tool that rewrites the account files. Once started it is never
// cancelled: it replaces up to six files one after the other.
func (t turn) run(ctx context.Context, name string, args ...string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	_, err := run(context.WithoutCancel(ctx), []*os.File{t.lock}, name, args...)
	return err
}

// openLocked opens or makes a private file, and waits for its flock.
func openLocked(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|unix.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(file.Fd()), unix.LOCK_EX); err != nil {
		_ = file.Close()
		return nil, fmt.Errorf("lock %s: %w", path, err)
	}
	return file, nil
}

// Repair undoes a deviation that is Repairable.
func (e Editor) Repair(ctx context.Context, d Deviation) error {
	if !d.Repairable() {
		return fmt.Errorf("%s cannot be repaired automatically", d.Kind)
	}
	turn, err := e.begin()
	if err != nil {
		return err
	}
	defer turn.end()
	return turn.run(ctx, d.repair[0], d.repair[1:]...)
}
