package provision

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"agentuser/accounts"
	"agentuser/internal/admin/checkpoints"
	"agentuser/internal/admin/drafts"
	"agentuser/internal/admin/identity"
	"agentuser/internal/admin/setup"
	"agentuser/internal/admin/writes"
	"agentuser/internal/model/api"
	"agentuser/internal/model/job"
	"agentuser/internal/model/journal"
	"agentuser/internal/model/policy"
	"agentuser/internal/model/record"
	"agentuser/internal/root/store"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/people"
	"agentuser/internal/sys/rmtree"
	"agentuser/internal/sys/safetext"
)

// endTime bounds the wait for an account's processes to go.
const endTime = 30 * time.Second

// Deprovision ends a project's sessions, gives its trees back the modes and ACLs
// that they had, and removes its account and all that was kept for it but the
// log. After a failure or a kill, the same call finishes the job.
func (pr Provisioner) Deprovision(ctx context.Context, req Deprovisioning) (*Deprovisioned, error) {
	p, err := pr.removable(ctx, req)
	if err != nil {
		return nil, err
	}
	result := &Deprovisioned{Project: api.Summarize(p), Checkpoints: checkpoints.Exists(p.Name), Systems: hasSystems(p.Name)}
	if req.DryRun {
		if result.Sessions, err = countSessions(ctx, p.Name); err != nil {
			return nil, err
		}
		result.Drafts, err = unappliedDrafts(ctx, p)
		return result, err
	}

	unlock, err := writes.LockLife(p.Name)
	if err != nil {
		return nil, err
	}
	defer unlock()
	req.UID = p.UID
	if p, err = pr.removable(ctx, req); err != nil {
		return nil, err
	}
	if result.Notes, err = pr.dismantle(ctx, p.Name, removal{keepHome: req.KeepHome}); err != nil {
		return nil, hint.Errorf("%s is partly removed: %w", p.Name, err).
			Next("%sFinish with: sudo agentuser deprovision %s", asLine(hint.Of(err)), p.Name)
	}
	if homeIsKept(p) {
		result.KeptHome = layout.Home(p.Name)
	}
	pr.log(p, journal.Entry{Kind: journal.Provision, Action: "deprovision", Items: []string{p.Dir}})
	return result, nil
}

func unappliedDrafts(ctx context.Context, p *record.Project) (unapplied []string, err error) {
	names, err := drafts.Names(p.Name)
	if len(names) == 0 {
		return nil, err
	}
	stored, err := draftsOf(ctx, p)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		if _, found, err := stored.Describe(name); err != nil && !errors.Is(err, drafts.ErrNotFound) {
			return nil, fmt.Errorf("draft %s: %w", name, err)
		} else if found.Unapplied {
			unapplied = append(unapplied, name)
		}
	}
	return unapplied, nil
}

func draftsOf(ctx context.Context, p *record.Project) (*drafts.Store, error) {
	helper, err := identity.Account(ctx, new(people.Cache), layout.HelperUser)
	return drafts.NewStore(job.Scope{Project: p, Owner: OwnerOf(ctx, p), Helper: helper}), err
}

func asLine(sentence string) string {
	if sentence == "" {
		return ""
	}
	return sentence + "\n"
}

// removable loads the project if the caller may remove it.
func (pr Provisioner) removable(ctx context.Context, req Deprovisioning) (*record.Project, error) {
	if !pr.Caller.isRoot() { // root needs no valid configuration to clean up
		config, err := policy.LoadConfig(layout.Config)
		if err != nil {
			return nil, err
		}
		if err := pr.Caller.authorize(ctx, config); err != nil {
			return nil, err
		}
	}
	p, err := store.Load(req.Name)
	switch {
	case !pr.Caller.isRoot() && (errors.Is(err, store.ErrNotFound) || err == nil && !p.ManagedBy(pr.Caller.User)):
		return nil, hint.Errorf("you own no project called %s", req.Name).Next("See your projects with: agentuser list")
	case err != nil:
		return nil, err
	case req.UID != 0 && req.UID != p.UID:
		return nil, hint.Errorf("%s has been replaced by a new project of that name", p.Name).Next("Run the command again.")
	}
	return p, nil
}

// removal says what dismantle spares.
type removal struct{ keepHome, keepPolicy bool }

// dismantle undoes provisioning, however far that came. The caller holds the
// project's LockLife.
func (pr Provisioner) dismantle(ctx context.Context, name string, spare removal) (notes []string, err error) {
	p, err := store.Load(name)
	if err != nil {
		return nil, err
	}
	if err := pr.shut(ctx, p, spare); err != nil {
		return nil, err
	}
	if notes, err = pr.restoreTrees(ctx, name); err != nil {
		return nil, err
	}
	if err := removeState(p, spare); err != nil {
		return nil, err
	}
	switch err := removeAccount(ctx, p); {
	case errors.Is(err, accounts.ErrTaken):
		notes = append(notes, fmt.Sprintf("The account %s stays: it no longer has the uid %d, so it is somebody else's.", p.Account(), p.UID))
	case err != nil:
		return nil, err
	}
	unlock, err := writes.Lock(name)
	if err != nil {
		return nil, err
	}
	defer unlock()
	return notes, writes.Remove(name)
}

// shut writes down the intent, which keeps new sessions out, and ends all of the
// agent's processes.
func (pr Provisioner) shut(ctx context.Context, p *record.Project, spare removal) error {
	mark := func() error {
		if spare.keepHome && !holdsOthersFiles(layout.Home(p.Name), p) { // an earlier project's is not ours to claim
			if err := keepHome(p); err != nil {
				return err
			}
		}
		_, err := writes.Update(p.Name, func(p *record.Project) error { p.State = record.Deprovisioning; return nil })
		return err
	}
	err := mark()
	if errors.Is(err, syscall.ENOSPC) {
		// Removing a project is how one makes room, so let go first of what would go anyway.
		if err = pr.endProcesses(ctx, p); err == nil {
			err = removeState(p, removal{keepHome: spare.keepHome, keepPolicy: true})
		}
		if err == nil {
			err = mark()
		}
	}
	if err != nil {
		return err
	}
	return pr.endProcesses(ctx, p)
}

func (pr Provisioner) restoreTrees(ctx context.Context, name string) (notes []string, err error) {
	unlock, err := writes.LockTrees(name)
	if err != nil {
		return nil, err
	}
	defer unlock()
	p, err := store.Load(name) // a session's start may have granted a path until now
	if err != nil {
		return nil, err
	}
	owner := OwnerOf(ctx, p)
	for _, path := range p.Trees() {
		failed, err := restore(ctx, p, owner, path, pr.Progress)
		switch {
		case errors.Is(err, errGone):
			notes = append(notes, fmt.Sprintf("%s was moved or deleted. Find and remove ACL entries that moved with it: sudo agentuser audit --deep --fix", safetext.Line(path)))
		case err != nil && (ctx.Err() != nil || !isOutOfReach(err)):
			return nil, err
		case err != nil: // or an owner could keep root from removing the account
			notes = append(notes, safetext.Line(fmt.Sprintf("%s could not be restored: %v. Once it can be, run: sudo agentuser audit --deep --fix", path, err)))
		case failed.Count > 0:
			notes = append(notes, fmt.Sprintf("%d entries in %s could not be restored, such as %q. No account will have the uid %d again.",
				failed.Count, safetext.Line(path), failed.Paths[0], p.UID))
		}
	}
	return notes, nil
}

// isOutOfReach tells a tree that root cannot change from a failure that a second try may cure.
func isOutOfReach(err error) bool {
	return slices.ContainsFunc([]error{syscall.EROFS, syscall.EACCES, syscall.ENOTCONN, syscall.ESTALE, syscall.EIO},
		func(cause error) bool { return errors.Is(err, cause) })
}

func removeState(p *record.Project, spare removal) error {
	doomed := privateState(p.Name)
	if !spare.keepHome && !homeIsKept(p) && !holdsOthersFiles(layout.Home(p.Name), p) {
		doomed = append(doomed, layout.Home(p.Name))
	}
	if !spare.keepPolicy {
		doomed = append(doomed, layout.Policy(p.Name))
	}
	for _, file := range []string{store.Path(p.Name), layout.Policy(p.Name), keptNote(p.Name)} {
		// What a kill left of an atomic write. A valid name makes a valid pattern.
		litter, _ := filepath.Glob(filepath.Join(filepath.Dir(file), "."+filepath.Base(file)+".*~"))
		doomed = append(doomed, litter...)
	}
	for _, path := range doomed {
		if err := rmtree.Remove(path); err != nil {
			return err
		}
	}
	return nil
}

func removeAccount(ctx context.Context, p *record.Project) error {
	// userdel counts a process that has ended until its parent has noticed.
	for wait := 20 * time.Millisecond; ; wait *= 2 {
		err := setup.Accounts().Remove(ctx, p.Account(), p.UID)
		if !errors.Is(err, accounts.ErrBusy) || wait > endTime/8 {
			return err
		}
		time.Sleep(wait)
	}
}
