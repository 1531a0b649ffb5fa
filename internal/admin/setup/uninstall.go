package setup

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"agentuser/accounts"
	"agentuser/internal/admin/cgroups"
	"agentuser/internal/admin/records"
	"agentuser/internal/admin/writes"
	"agentuser/internal/model/keeperapi"
	"agentuser/internal/root/keeper"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/rmtree"
)

// Remove undoes Run on a machine that has no projects left.
//
// Unless purge is set it keeps what cannot be made again: the admin's
// configuration, the log, kept homes, keys, the ledger and the notes of writable
// places, so that a later installation still reuses no uid and follows no agent's link.
func Remove(ctx context.Context, purge bool) (*Result, error) {
	r := new(Result)
	unlock, err := writes.LockMachine()
	if err != nil {
		return r, err
	}
	defer unlock()
	if projects, err := records.All(); err != nil {
		return r, err
	} else if len(projects) > 0 {
		return r, hint.Errorf("the project %s still exists", projects[0].Name).Next("Run this again: sudo agentuser uninstall")
	}

	if hasSystemd() {
		if err := r.removeUnit(ctx); err != nil {
			return r, err
		}
	}
	if err := stopMonitor(ctx, syscall.SIGTERM); err != nil {
		return r, err
	}
	for _, project := range keeperapi.Projects() { // if the monitor was killed
		if err := keeper.Quit(ctx, project); err != nil {
			return r, err
		}
	}
	if err := r.removeUsers(ctx); err != nil {
		return r, err
	}
	_ = cgroups.Close() // what a killed monitor has left, unless systemd has removed that
	return r, r.removeFiles(purge)
}

func (r *Result) removeUsers(ctx context.Context) error {
	for _, name := range layout.ServiceUsers() {
		if found, err := accounts.Exists(ctx, name); err != nil {
			return err
		} else if !found {
			continue
		}
		// The workers outlive the monitor by a moment, and userdel refuses until then.
		var err error
		poll(ctx, stopTime, func() bool { err = Accounts().Remove(ctx, name, 0); return !errors.Is(err, accounts.ErrBusy) })
		if err != nil {
			return err
		}
		r.did("removed the user " + name)
	}
	return nil
}

func (r *Result) removeFiles(purge bool) error {
	doomed := []string{
		layout.SSHDropIn, layout.KnownHosts, layout.HostKey, layout.Ed25519HostKey, layout.RecordsDir, layout.TmpsDir,
		layout.DraftsDir, layout.CopiesDir, layout.CheckpointsDir, layout.SecretsDir, layout.DotfilesDir, layout.SystemsDir, layout.RunDir,
	}
	for _, path := range copyPaths() {
		doomed = append(doomed, filepath.Dir(path))
	}
	for _, path := range doomed {
		if err := r.remove(path); err != nil {
			return err
		}
	}
	for _, folder := range slices.Backward(Folders()) {
		_ = syscall.Rmdir(folder.Path) // goes only if it is empty, and no link to another disk
	}
	for _, dir := range []string{layout.EtcDir, layout.StateDir, layout.LogDir} {
		entries, _ := os.ReadDir(dir)
		if !purge && len(entries) > 0 {
			r.Kept = append(r.Kept, dir)
			continue
		}
		if err := checkNotPlanted(dir); err != nil {
			return err
		}
		for _, entry := range entries {
			if err := r.remove(filepath.Join(dir, entry.Name())); err != nil {
				return err
			}
		}
		_ = syscall.Rmdir(dir) // stays if it is a mount point or a link
	}
	return nil
}

func (r *Result) remove(path string) error {
	if !exists(path) {
		return nil
	}
	if err := rmtree.Remove(path); err != nil {
		return err
	}
	r.did("removed " + path)
	return nil
}
