// Package service is what `agentuser serve` does before the monitor takes its
// first request, and after its last.
package service

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"os"

	"golang.org/x/sys/unix"

	"agentuser/internal/admin/cgroups"
	"agentuser/internal/admin/drafts"
	"agentuser/internal/admin/identity"
	"agentuser/internal/admin/provision"
	"agentuser/internal/admin/writes"
	"agentuser/internal/root/keeper"
	"agentuser/internal/root/monitor"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/layout"
)

// Run is monitor.Serve, with the machine prepared and, unless keepers go on, cleared up.
func Run(ctx context.Context, version string, ready func()) error {
	// What our own caller left open must reach no child.
	if err := unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return hint.Errorf("close_range: %w", err).Next("agentuser needs Linux 5.12 or later.")
	}
	unix.Umask(0o022)
	lock, err := claimPIDFile()
	if err != nil {
		return err
	}
	defer lock.Close()
	defer os.Remove(layout.PIDFile)
	as, err := identity.OfService(ctx)
	if err != nil {
		return err
	}
	if err := errors.Join(provision.NoteEarlierWrites(ctx), writes.IndexFolders()); err != nil {
		return err
	}
	files, err := openFiles()
	if err != nil {
		return err
	}
	trees := cgroups.Open()
	if err := clearTmpAfterBoot(drafts.NewHelper(as.Helper)); err != nil {
		return err
	}
	if err := monitor.Serve(ctx, version, keeper.Machine{Cgroups: trees, As: as}, files, ready); err != nil || errors.Is(context.Cause(ctx), child.ErrHandedOn) {
		return err
	}
	if err := errors.Join(os.RemoveAll(layout.KeepersDir), cgroups.Close()); err != nil {
		slog.Warn("the service has left something behind", "error", err)
	}
	return nil
}
