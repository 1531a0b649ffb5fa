package provision

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"agentuser/acl"
	"agentuser/internal/admin/drafts"
	"agentuser/internal/admin/records"
	"agentuser/internal/admin/writes"
	"agentuser/internal/model/api"
	"agentuser/internal/model/journal"
	"agentuser/internal/model/netrule"
	"agentuser/internal/model/policy"
	"agentuser/internal/model/record"
	"agentuser/internal/root/store"
	"agentuser/internal/sys/atomicfile"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/people"
	"agentuser/internal/sys/rmtree"
	"agentuser/internal/sys/safepath"
	"agentuser/internal/sys/safetext"
)

// Transferring asks for a project to get a new owner.
type Transferring struct {
	Name, To string
	// Dir, if set, is where the folder is to be moved, or already has been.
	Dir string
}

// Handover is what a transfer does.
type Handover struct {
	api.Project
	To       people.User
	NewDir   string
	Sessions int
	Drafts   []string
	// Dropped lists the members and the parts of the policy that the new owner does not get.
	Dropped []string
}

// PlanTransfer meets every refusal that can be foreseen, and changes nothing.
func PlanTransfer(ctx context.Context, req Transferring) (*Handover, error) {
	return planTransfer(ctx, req, nil)
}

// planTransfer takes the projects in leaving to have lost their owner by then.
func planTransfer(ctx context.Context, req Transferring, leaving []string) (*Handover, error) {
	p, err := store.Load(req.Name)
	if err != nil {
		return nil, err
	}
	h := &Handover{Project: api.Summarize(p), NewDir: p.Dir}
	if h.To, err = findSuccessor(ctx, req.To); err != nil {
		return nil, err
	}
	switch to := memberOf(h.To); {
	case p.Transfer != nil && p.Transfer.To != to:
		return nil, hint.Errorf("%s is partly given to %s", p.Name, p.Transfer.To.Name).
			Next("Finish that first with: sudo agentuser transfer %s %s", p.Name, p.Transfer.To.Name)
	case p.State == record.Ready && p.Transfer != nil:
		return h, nil // only the provisioning is left
	case p.State == record.Ready && to == ownerMember(p):
		return nil, hint.Errorf("%s owns %s already", p.Owner, p.Name).Next("See the owners with: agentuser list")
	case p.State != record.Ready && p.State != record.Transferring:
		return nil, p.CheckReady()
	}
	others, _ := records.All() // a damaged record has no sessions
	for _, other := range others {
		stays := other.Name != p.Name && other.State == record.Ready && other.OwnerUID != h.To.UID && !slices.Contains(leaving, other.Name)
		if stays && safepath.Within(other.GitCommonDir, p.Dir) {
			return nil, hint.Errorf("the project %s is a worktree of %s, and would keep writing its repository", other.Name, p.Name).
				Next("Transfer or deprovision %s first.", other.Name)
		}
	}
	if h.NewDir, err = chooseDestination(ctx, p, others, h.To, req.Dir); err != nil {
		return nil, err
	}
	if _, h.Dropped, err = policyForSuccessor(p); err != nil {
		return nil, err
	}
	if h.Drafts, err = drafts.Names(p.Name); err != nil {
		return nil, err
	}
	h.Sessions = len(store.Running.List(p.Name))
	return h, nil
}

func memberOf(user people.User) record.Member { return record.Member{Name: user.Name, ID: user.UID} }

func ownerMember(p *record.Project) record.Member {
	return record.Member{Name: p.Owner, ID: p.OwnerUID}
}

func findSuccessor(ctx context.Context, name string) (people.User, error) {
	user, err := people.ByName(ctx, name)
	if err == nil && isOurAccount(user.Name) {
		err = fmt.Errorf("%s is one of agentuser's own accounts", user.Name)
	}
	if err != nil {
		return user, hint.Errorf("%w", err).Next("Name a person who has an account.")
	}
	return user, nil
}

// Transfer gives a project, with its files and drafts, to a new owner. The old
// owner's login, secrets, grants and members do not go with it. After a failure or
// a kill, the same call finishes the job.
func (pr Provisioner) Transfer(ctx context.Context, req Transferring) (*Provisioned, error) {
	p, notes, err := pr.changeOwner(ctx, req)
	if err != nil {
		return nil, err
	}
	result, err := pr.Provision(ctx, Provisioning{Name: p.Name, Ownership: string(p.Ownership)})
	if err == nil {
		var stored *drafts.Store
		if stored, err = draftsOf(ctx, p); err == nil {
			err = stored.NoteReowned()
		}
	}
	if err == nil {
		_, err = writes.Update(p.Name, func(p *record.Project) error { p.Transfer = nil; return nil })
	}
	if err != nil {
		return nil, unfinishedTransfer(req, err)
	}
	result.Notes = append(notes, result.Notes...)
	return result, nil
}

func unfinishedTransfer(req Transferring, err error) error {
	return hint.Errorf("%s is partly transferred: %w", req.Name, err).
		Next("%sFinish with: sudo agentuser transfer %s %s", asLine(hint.Of(err)), req.Name, req.To)
}

// changeOwner does all but the provisioning.
func (pr Provisioner) changeOwner(ctx context.Context, req Transferring) (p *record.Project, notes []string, err error) {
	unlock, err := writes.LockLife(req.Name)
	if err != nil {
		return nil, nil, err
	}
	defer unlock()
	h, err := PlanTransfer(ctx, req)
	if err != nil {
		return nil, nil, err
	}
	if p, err = store.Load(req.Name); err != nil || p.State == record.Ready && p.Transfer != nil {
		return p, nil, err
	}
	if notes, err = pr.disown(ctx, p.Name); err == nil {
		p, err = writes.Update(p.Name, func(p *record.Project) error {
			p.Transfer = &record.Transfer{From: ownerMember(p), To: memberOf(h.To), Dir: h.NewDir}
			return nil
		})
	}
	var report acl.Report
	if err == nil {
		report, err = pr.giveFolder(ctx, p, h.To)
	}
	if err != nil {
		return nil, nil, unfinishedTransfer(req, err)
	}
	if left := report.OutsideLinks.Count + report.Failed.Count; left > 0 {
		notes = append(notes, fmt.Sprintf("%d entries still belong to %s, such as %q: they have hard links outside the project, or are out of reach.",
			left, p.Owner, slices.Concat(report.OutsideLinks.Paths, report.Failed.Paths)[0]))
	}
	keepsGit := p.GitCommonDir == "" || ownsFolder(h.To, p.GitCommonDir)
	if !keepsGit {
		notes = append(notes, safetext.Line(fmt.Sprintf("Git will not work in the sandbox: the project is a worktree of %s, which is not %s's.", p.GitCommonDir, h.To.Name)))
	}
	pr.log(p, journal.Entry{Kind: journal.Provision, Action: "transfer", Items: []string{h.NewDir}, Detail: "from " + p.Owner + " to " + h.To.Name})
	p, err = writes.Update(p.Name, func(p *record.Project) error {
		p.State, p.Dir, p.Owner, p.OwnerUID, p.OwnerGID = record.Ready, h.NewDir, h.To.Name, h.To.UID, h.To.GID
		if !keepsGit {
			p.GitCommonDir = ""
		}
		if p.Ownership == record.Mapped && !mappable(p, h.To) {
			p.Ownership = record.ACL
		}
		return nil
	})
	return p, notes, err
}

// shutOut takes a project from its owner and its members, and ends its processes.
// The caller holds its LockLife.
func (pr Provisioner) shutOut(ctx context.Context, name string) (*record.Project, error) {
	p, err := writes.Update(name, func(p *record.Project) error {
		p.State, p.Users, p.Groups = record.Transferring, nil, nil
		return nil
	})
	if err != nil {
		return nil, err
	}
	return p, pr.endProcesses(ctx, p)
}

// disown is shutOut, and then removes all of the owner's but the files and the drafts.
func (pr Provisioner) disown(ctx context.Context, name string) (notes []string, err error) {
	p, err := pr.shutOut(ctx, name)
	if err != nil || p.Transfer != nil { // then this has been done, and the folder may have moved
		return nil, err
	}
	for _, path := range []string{filepath.Dir(layout.Secrets(name)), layout.Home(name), layout.Tmps(name)} {
		if err := rmtree.Remove(path); err != nil {
			return nil, err
		}
	}
	if notes, err = pr.restoreTrees(ctx, name); err != nil {
		return nil, err
	}
	_, err = writes.Update(name, func(p *record.Project) error {
		p.Granted, p.Offered, p.Shell, p.GitName, p.GitEmail = nil, nil, "", "", ""
		text, _, err := policyForSuccessor(p)
		if err != nil {
			return err
		}
		return atomicfile.Write(layout.Policy(name), text, PolicyMode)
	})
	return notes, err
}

// policyForSuccessor keeps what restricts the agent, and the presets. All else was the old owner's to give.
func policyForSuccessor(p *record.Project) (text []byte, dropped []string, err error) {
	config, configErr := policy.LoadConfig(layout.Config)
	old, policyErr := policy.Load(layout.Policy(p.Name))
	if err := errors.Join(configErr, policyErr); err != nil {
		return nil, nil, hint.Errorf("%w", err).Next("What %s hides must stay hidden. Mend that file first.", p.Name)
	}
	kept := policy.Policy{
		Files:   policy.Files{Hide: old.Files.Hide, Protect: old.Files.Protect},
		Network: policy.Network{Deny: old.Network.Deny, Allow: slices.DeleteFunc(slices.Clone(old.Network.Allow), func(host string) bool { return !strings.HasPrefix(host, "@") })},
		Session: policy.Session{Record: old.Session.Record},
		Limits:  old.Limits,
	}
	if old.Network.Mode != netrule.Public {
		kept.Network.Mode = old.Network.Mode
	}
	for _, user := range p.Users {
		dropped = append(dropped, "member "+user.Name)
	}
	for _, group := range p.Groups {
		dropped = append(dropped, "member @"+group.Name)
	}
	text, err = policy.Render(p.Name, kept, config)
	for _, difference := range policy.Differences(old, kept) {
		if setting, lost := strings.CutPrefix(difference, "-"); lost {
			dropped = append(dropped, setting)
		}
	}
	return text, dropped, err
}
