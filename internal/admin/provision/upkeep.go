package provision

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"agentuser/acl"
	"agentuser/internal/admin/writes"
	"agentuser/internal/model/job"
	"agentuser/internal/model/record"
	"agentuser/internal/root/projectdir"
	"agentuser/internal/root/store"
	"agentuser/internal/sys/people"
	"agentuser/internal/sys/safepath"
	"agentuser/internal/sys/task"
)

// upkeep is job.Upkeep.
func upkeep(ctx context.Context, _ *task.Call, pass job.UpkeepPass) (entries int64, err error) {
	unlock, err := writes.LockTrees(pass.Project)
	if err != nil {
		return 0, err
	}
	defer unlock()
	p, err := store.Load(pass.Project)
	if errors.Is(err, store.ErrNotFound) || err == nil && (p.UID != pass.UID || p.State != record.Ready) {
		return 0, nil // deprovisioning has taken over
	} else if err != nil {
		return 0, err
	}
	owner := pass.Owner
	if pass.Repair {
		entries, err = repair(ctx, p, owner, pass.Write)
	}
	if pass.HandBack {
		entries, failure := handBack(ctx, p, owner)
		return entries, errors.Join(err, failure)
	}
	return entries, err
}

func handBack(ctx context.Context, p *record.Project, owner people.User) (entries int64, err error) {
	for _, path := range p.Trees() {
		root, failure := OpenAs(owner, path)
		if failure == nil {
			var report acl.Report
			report, failure = acl.HandBack(ctx, root, Parties(p), acl.Options{})
			entries += report.Visited
			_ = root.Close()
		}
		if !safepath.IsGone(failure) {
			err = errors.Join(err, failure)
		}
	}
	return entries, err
}

func repair(ctx context.Context, p *record.Project, owner people.User, write []string) (entries int64, err error) {
	if err := checkGranted(p, owner); err != nil {
		return 0, err
	}
	// Revoking comes first, as a dropped path may hold one that stays.
	for _, path := range p.Granted {
		if slices.Contains(write, path) {
			continue
		}
		if _, err := restore(ctx, p, owner, path, nil); err != nil && !errors.Is(err, errGone) {
			return 0, err
		}
	}
	if !slices.Equal(p.Granted, write) {
		if p, err = writes.Update(p.Name, func(p *record.Project) error { p.Granted = write; return nil }); err != nil {
			return 0, err
		}
	}
	if p.Ownership == record.Mapped {
		if p.NeedsNarrowing() {
			err = Narrow(ctx, p, owner)
		}
		return 0, err
	}
	for _, path := range p.Trees() {
		report, failure := Grant(ctx, p, owner, path)
		entries += report.Visited
		err = errors.Join(err, failure)
	}
	return entries, err
}

// checkGranted keeps a repair from undoing the removal of the root's entry,
// which is how an owner shuts the agent out.
func checkGranted(p *record.Project, owner people.User) error {
	root, err := OpenAs(owner, p.Dir)
	if err != nil {
		return err
	}
	defer root.Close()
	if granted, err := projectdir.Admits(p, root); granted || err != nil {
		return err
	}
	return fmt.Errorf("%s has no ACL entry for %s", p.Dir, p.Account())
}
