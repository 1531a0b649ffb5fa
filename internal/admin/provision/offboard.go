package provision

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"agentuser/internal/admin/drafts"
	"agentuser/internal/admin/records"
	"agentuser/internal/admin/secrets"
	"agentuser/internal/admin/writes"
	"agentuser/internal/model/api"
	"agentuser/internal/model/control"
	"agentuser/internal/model/journal"
	"agentuser/internal/model/keys"
	"agentuser/internal/model/monitorapi"
	"agentuser/internal/model/record"
	"agentuser/internal/root/store"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/people"
	"agentuser/internal/sys/rmtree"
)

// Departure is what Offboard does for one person.
type Departure struct {
	Name string
	// Who has more than one entry if the name has had several uids.
	Who []record.Member
	To  string
	Holdings
	Fates []Fate
	// HasAccount says that the person can still log in to the machine.
	HasAccount bool
	// UIDHolder is whoever has one of the person's uids now, which may be the same person under a new name.
	UIDHolder string
	// Groups lists the projects that they are still a member of through a group.
	Groups []string
}

// Fate is what becomes of one project. With neither Handover nor Waits, it is deprovisioned.
type Fate struct {
	api.Project
	Handover *Handover
	// Waits says why the project is left without an owner, and what to do about that.
	Waits error
}

// PlanOffboarding changes nothing. user is a name, or a uid whose account is gone or is somebody else's by now.
func PlanOffboarding(ctx context.Context, user, to string) (*Departure, error) {
	projects, err := records.All()
	if err != nil {
		return nil, err
	}
	all, err := AllHoldings(projects)
	if err != nil {
		return nil, err
	}
	account, err := people.ByName(ctx, user)
	if err != nil && !errors.Is(err, people.ErrUnknown) {
		return nil, err
	}
	d := &Departure{Name: user, To: to, HasAccount: err == nil && account.Name == user}
	for who, h := range all {
		if who.Name == user || fmt.Sprint(who.ID) == user && who.Name != account.Name {
			d.Who, d.Name, d.Sessions = append(d.Who, who), who.Name, d.Sessions+h.Sessions
			d.Projects, d.Shares = append(d.Projects, h.Projects...), append(d.Shares, h.Shares...)
			d.Keys, d.KeptHomes = append(d.Keys, h.Keys...), append(d.KeptHomes, h.KeptHomes...)
			d.Secrets = append(d.Secrets, h.Secrets...)
		}
	}
	switch {
	case d.Name == "root" || isOurAccount(user):
		return nil, hint.Errorf("%s is not a person who can leave", d.Name).Next("Move one project with: sudo agentuser transfer NAME USER")
	case d.Who == nil && err == nil && !d.HasAccount:
		return nil, hint.Errorf("the uid %s is that of %s", user, account.Name).Next("Name a person who has an account by that name.")
	case d.HasAccount && !slices.Contains(d.Who, memberOf(account)):
		d.Who = append(d.Who, memberOf(account)) // they may have connections through a group
	}
	if to != "" {
		successor, err := findSuccessor(ctx, to)
		if err != nil {
			return nil, err
		} else if slices.Contains(d.Who, memberOf(successor)) {
			return nil, hint.Errorf("%s cannot be their own successor", to).Next("Name somebody else with --to.")
		}
	}
	for _, who := range d.Who {
		if holder, err := people.ByUID(ctx, who.ID); err == nil && holder.Name != who.Name {
			d.UIDHolder = holder.Name
		}
	}
	d.planProjects(ctx, projects, account)
	return d, nil
}

func (d *Departure) planProjects(ctx context.Context, projects []*record.Project, account people.User) {
	// A repository goes before its worktrees, which keep their git only if it is their new owner's.
	slices.SortStableFunc(projects, func(a, b *record.Project) int { return cmp.Compare(a.GitCommonDir, b.GitCommonDir) })
	var users people.Cache
	for _, p := range projects {
		if slices.Contains(d.Projects, p.Name) {
			d.Fates = append(d.Fates, d.fateOf(ctx, p))
			continue
		}
		groupsOnly := record.Project{Groups: p.Groups}
		if member, _ := store.HasMember(ctx, &users, &groupsOnly, account); member && d.HasAccount {
			d.Groups = append(d.Groups, p.Name)
		}
	}
}

func (d *Departure) fateOf(ctx context.Context, p *record.Project) Fate {
	fate, to := Fate{Project: api.Summarize(p)}, d.To
	if p.Transfer != nil && !slices.Contains(d.Who, p.Transfer.To) && (to == "" || p.State == record.Ready) {
		to = p.Transfer.To.Name
	}
	names, err := drafts.Names(p.Name)
	switch {
	case p.State == record.Deprovisioning || p.State == record.Provisioning:
	case to != "":
		fate.Handover, fate.Waits = planTransfer(ctx, Transferring{Name: p.Name, To: to}, d.Projects)
	case err != nil:
		fate.Waits = err
	case len(names) > 0:
		fate.Waits = hint.Errorf("it has drafts, which would be lost: %s", strings.Join(names, ", ")).
			Next("Keep them with: sudo agentuser transfer %s USER. Or give them up with: sudo agentuser deprovision %[1]s", p.Name)
	}
	return fate
}

// Offboard first takes away all of the person's access, and then sees to their
// projects, telling report of each. It goes on after a failure with one of them.
// Each step leaves the rest for PlanOffboarding to find, so it can be run again.
func (pr Provisioner) Offboard(ctx context.Context, d *Departure, report func(fate Fate, notes []string)) error {
	pr.append(journal.Machine(), journal.Entry{Kind: journal.Provision, Action: "offboard", Items: []string{d.Name}, Detail: d.String()})
	failures := errors.Join(pr.removeKeys(ctx, d), pr.removeShares(d))
	for _, name := range d.Projects {
		failures = errors.Join(failures, pr.whileOwned(d, name, func(p *record.Project) (err error) {
			if p.State == record.Ready || p.State == record.Transferring {
				_, err = pr.shutOut(ctx, name)
			}
			return err
		}))
	}
	for _, who := range d.Who {
		failures = errors.Join(failures, secrets.RemoveOwners(who))
		if holder, err := people.ByUID(ctx, who.ID); err == nil && holder.Name != who.Name {
			continue // its sessions are another person's, and the monitor has ended the rest
		}
		_, err := api.StopUser.Call(ctx, pr.service(), api.Person{User: who.Name, UID: &who.ID})
		if !errors.Is(err, control.ErrStopped) {
			failures = errors.Join(failures, err)
		}
	}
	for _, fate := range d.Fates { // before any moves, as a worktree has ACL entries in another's folder
		failures = errors.Join(failures, pr.whileOwned(d, fate.Name, func(p *record.Project) (err error) {
			if p.GitCommonDir != "" && p.State == record.Transferring {
				_, err = pr.restoreTrees(ctx, p.Name)
			}
			return err
		}))
	}
	for _, planned := range d.Fates {
		fate, notes, err := pr.offboardProject(ctx, d, planned)
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", planned.Name, err))
			continue
		}
		report(fate, notes)
	}
	for _, name := range d.KeptHomes {
		failures = errors.Join(failures, removeKeptHome(d, name))
	}
	if failures != nil {
		return hint.Errorf("%s is partly offboarded: %w", d.Name, failures).Next("%sThen run the same command again.", asLine(hint.Of(failures)))
	}
	return nil
}

// whileOwned calls f with the project's LockLife, unless the project is no longer the person's.
func (pr Provisioner) whileOwned(d *Departure, name string, f func(*record.Project) error) error {
	unlock, err := writes.LockLife(name)
	if err != nil {
		return err
	}
	defer unlock()
	p, err := store.Load(name)
	if err == nil && slices.Contains(d.Who, ownerMember(p)) {
		return f(p)
	}
	return err
}

// offboardProject looks at the project again, as it may have got a draft before its sessions ended.
func (pr Provisioner) offboardProject(ctx context.Context, d *Departure, planned Fate) (fate Fate, notes []string, err error) {
	p, err := store.Load(planned.Name)
	if err != nil {
		return fate, nil, err
	} else if p.UID != planned.UID || p.Transfer == nil && !slices.Contains(d.Who, ownerMember(p)) {
		return fate, nil, errors.New("it has changed hands meanwhile")
	}
	switch fate = d.fateOf(ctx, p); {
	case fate.Handover != nil:
		result, err := pr.Transfer(ctx, Transferring{Name: p.Name, To: fate.Handover.To.Name})
		if err != nil {
			return fate, nil, err
		}
		return fate, result.Notes, nil
	case fate.Waits != nil:
		err = pr.whileOwned(d, p.Name, func(*record.Project) (err error) {
			notes, err = pr.disown(ctx, p.Name)
			return err
		})
		return fate, notes, err
	}
	result, err := pr.Deprovision(ctx, Deprovisioning{Name: p.Name, UID: p.UID})
	if err != nil {
		return fate, nil, err
	}
	return fate, result.Notes, nil
}

func (pr Provisioner) removeKeys(ctx context.Context, d *Departure) error {
	if len(d.Keys) == 0 {
		return nil
	}
	if err := writes.UpdateKeys(func(entries []keys.Entry) ([]keys.Entry, error) {
		return slices.DeleteFunc(entries, func(e keys.Entry) bool {
			return slices.Contains(d.Who, record.Member{Name: e.Holder.Name, ID: e.Holder.UID})
		}), nil
	}); err != nil {
		return err
	}
	pr.append(journal.Machine(), journal.Entry{Kind: journal.Key, Action: "remove", Items: d.Keys})
	_, _ = monitorapi.KeysChanged.Call(ctx, api.Dial(), control.None{}) // it closes the port; their connections end with their sessions
	return nil
}

func (pr Provisioner) removeShares(d *Departure) (failures error) {
	for _, name := range d.Shares {
		p, err := writes.Update(name, func(p *record.Project) error {
			p.Users = slices.DeleteFunc(p.Users, func(m record.Member) bool { return slices.Contains(d.Who, m) })
			return nil
		})
		if failures = errors.Join(failures, err); err == nil {
			pr.log(p, journal.Entry{Kind: journal.Share, Action: "unshare", Items: []string{d.Name}})
		}
	}
	return failures
}

// removeKeptHome removes one that holds the person's login.
func removeKeptHome(d *Departure, name string) error {
	unlock, err := writes.LockLife(name)
	if err != nil {
		return err
	}
	defer unlock()
	theirs := slices.ContainsFunc(d.Who, func(who record.Member) bool {
		return homeIsKept(&record.Project{Name: name, Owner: who.Name, OwnerUID: who.ID})
	})
	if !theirs {
		return nil
	} else if !store.Exists(name) {
		if err := rmtree.Remove(layout.Home(name)); err != nil {
			return err
		}
	}
	return forgetKeptHome(name)
}
