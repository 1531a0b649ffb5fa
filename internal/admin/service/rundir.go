package service

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"agentuser/internal/admin/drafts"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/layout"
)

func claimPIDFile() (*os.File, error) {
	if err := os.MkdirAll(layout.RunDir, 0o755); err != nil {
		return nil, err
	}
	// The lock is on a file that only root can open, as anybody who can open a file can lock it.
	if err := os.MkdirAll(layout.LocksDir, 0o700); err != nil {
		return nil, err
	}
	lock, err := os.OpenFile(filepath.Join(layout.LocksDir, "monitor"), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	for range 100 { // the last threads of a monitor that was killed hold it for a moment
		if err = unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); err == nil {
			break
		}
		time.Sleep(20 * time.Millisecond)
	}
	if err != nil {
		err = hint.Errorf("the service is running already").Next("Check it with: agentuser doctor")
	} else {
		err = os.WriteFile(layout.PIDFile, []byte(strconv.Itoa(os.Getpid())+"\n"), 0o644)
	}
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return lock, nil
}

// clearTmpAfterBoot empties the sandboxes' /tmp once per boot, in the background.
func clearTmpAfterBoot(helper drafts.Helper) error {
	const trash = layout.TmpsDir + ".old"
	marker := filepath.Join(layout.LocksDir, "tmp-cleared")
	if _, err := os.Stat(marker); err != nil {
		entries, _ := os.ReadDir(layout.TmpsDir) // if it is missing, there is nothing to clear
		for _, entry := range entries {
			aside := filepath.Join(trash, fmt.Sprint(entry.Name(), ".", time.Now().UnixNano()))
			if err := errors.Join(os.MkdirAll(trash, 0o700), os.Rename(filepath.Join(layout.TmpsDir, entry.Name()), aside)); err != nil {
				return err
			}
		}
		if err := os.WriteFile(marker, nil, 0o600); err != nil {
			return err
		}
	}
	go func() {
		if err := helper.Remove(trash); err != nil {
			slog.Warn("old temporary files remain", "error", err)
		}
	}()
	return nil
}
