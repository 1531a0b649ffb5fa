package provision

import (
	"context"
	"errors"
	"fmt"
	"os"

	"agentuser/accounts"
	"agentuser/acl"
	"agentuser/internal/admin/ranges"
	"agentuser/internal/admin/records"
	"agentuser/internal/admin/setup"
	"agentuser/internal/model/discovery"
	"agentuser/internal/model/policy"
	"agentuser/internal/model/record"
	"agentuser/internal/root/projectdir"
	"agentuser/internal/root/store"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/osthread"
	"agentuser/internal/sys/pathinfo"
	"agentuser/internal/sys/people"
	"agentuser/internal/sys/safetext"
)

// standInID takes the place of the agent's ids until it has some.
const standInID = 1<<31 - 2

// plan is a request that has passed every check, and what is learnt while it is
// carried out.
type plan struct {
	Provisioner
	request Provisioning
	config  policy.Config
	owner   people.User
	old     *record.Project // nil unless there is a record already
	project *record.Project
	// neighbours are all projects, as they were when this one's place was checked.
	neighbours []*record.Project
	writable   []string // see everWritable
	// outdated says that the service is an older release's, and will have to read the policy.
	outdated bool

	ownership record.Ownership // "" until the walk has shown who owns the files
	found     discovery.Result
	policy    policy.Policy
	result    Provisioned
}

// Ledger returns the machine's ledger of uids.
func Ledger(config policy.Config) accounts.Ledger {
	ledger := ranges.Ledger()
	ledger.First = config.FirstUID
	return ledger
}

// plan checks a request against the machine. It changes nothing.
func (pr Provisioner) plan(ctx context.Context, req Provisioning) (*plan, error) {
	if err := record.CheckName(req.Name); err != nil {
		return nil, err
	}
	config, err := policy.LoadConfig(layout.Config)
	if err != nil {
		return nil, err
	}
	if err := pr.Caller.authorize(ctx, config); err != nil {
		return nil, err
	}
	if err := setup.CheckMachine(ctx); err != nil {
		return nil, err
	}
	p := &plan{Provisioner: pr, request: req, config: config}
	for _, step := range []func(context.Context) error{p.planName, p.planFolder, p.planWorktree, p.planGitNotes, p.planOwnership, p.planPolicy} {
		if err := step(ctx); err != nil {
			return nil, err
		}
	}
	return p, p.checkNeighbours()
}

func (p *plan) note(format string, args ...any) {
	p.result.Notes = append(p.result.Notes, safetext.Line(fmt.Sprintf(format, args...)))
}

func (p *plan) planName(ctx context.Context) error {
	name := p.request.Name
	// The account is looked for first. One that somebody is making right now
	// has a record by then.
	taken, err := accounts.Exists(ctx, layout.Account(name))
	if err != nil {
		return err
	}
	old, err := store.Load(name)
	switch {
	case errors.Is(err, store.ErrNotFound) && taken:
		return p.nameTaken(ctx, "a user or group called %s exists, and is not agentuser's", layout.Account(name))
	case errors.Is(err, store.ErrNotFound):
		p.result.New = true
		return nil
	case err != nil:
		return err
	case !old.ManagedBy(p.Caller.User):
		return p.nameTaken(ctx, "it belongs to another person's project")
	case old.State == record.Transferring:
		return old.CheckReady()
	case old.State == record.Deprovisioning:
		return hint.Errorf("%s is partly removed", name).Next("Finish that first with: sudo agentuser deprovision %s", name)
	}
	p.old, p.result.New = old, old.State != record.Ready
	return nil
}

func (p *plan) nameTaken(ctx context.Context, format string, args ...any) error {
	name := p.request.Name
	for n := 2; ; n++ {
		suffix := fmt.Sprintf("-%d", n)
		free := name[:min(len(name), record.MaxName-len(suffix))] + suffix
		if taken, _ := accounts.Exists(ctx, layout.Account(free)); taken || store.Exists(free) || hasPolicy(free) {
			continue
		}
		command := []string{"agentuser", "provision", free}
		if p.request.Dir != "" {
			command = append(command, "--dir", p.request.Dir)
		}
		if p.Caller.isRoot() {
			command = append([]string{"sudo"}, command...)
		}
		return hint.Errorf("the name %s is taken: %s", name, fmt.Sprintf(format, args...)).
			Next("This one is free: %s", safetext.Shell(command...))
	}
}

func (p *plan) planFolder(ctx context.Context) error {
	req, path := p.request, p.request.Dir
	if path == "" && p.old == nil {
		return hint.Errorf("there is no folder %s here, and the current folder is not the root of a repository", req.Name).
			Next("Run this in the project's folder or its parent, or name the folder: agentuser provision %s --dir FOLDER", req.Name)
	} else if path == "" {
		path = p.old.Dir
		if move := projectdir.Moved(p.old, path, OwnerOf(ctx, p.old)); move != nil {
			return move.Err(req.Name)
		}
	}
	dir, err := findFolder(p.Caller.User, path)
	if err != nil {
		return err
	}
	if err := checkLinks(dir); err != nil {
		return err
	}
	if p.old != nil && dir.path != p.old.Dir && !p.hasMovedTo(ctx, dir.path) {
		return p.nameTaken(ctx, "it is the project of %s in %s", p.old.Owner, p.old.Dir)
	}
	if p.owner, err = chooseOwner(ctx, p.Caller, req.Owner, p.old, dir); err != nil {
		return err
	}
	if p.old != nil && p.owner.UID != p.old.OwnerUID {
		return hint.Errorf("%s belongs to %s", req.Name, p.old.Owner).
			Next("Change its owner with: sudo agentuser transfer %s %s", req.Name, p.owner.Name)
	}
	if err := checkPlace(ctx, dir, p.owner); err != nil {
		return err
	}
	if err := checkOwner(ctx, p.owner, dir); err != nil {
		return err
	}
	p.project = &record.Project{
		Name: req.Name, State: record.Provisioning, UID: standInID, GID: standInID, Ownership: record.ACL,
		Owner: p.owner.Name, OwnerUID: p.owner.UID, OwnerGID: p.owner.GID,
	}
	if p.old != nil {
		*p.project = *p.old
	} else if err := osthread.AsUser(p.owner, func() error { _, err := os.Lstat(dir.path + "/.git"); return err }); err != nil {
		p.project.NoRepository = true
	}
	p.project.Dir, p.project.OwnerGID = dir.path, p.owner.GID
	return nil
}

// checkLinks refuses a folder that was reached through an agent's link, which
// belongs to the owner and so looks like the owner's own.
func checkLinks(dir folder) error {
	for _, link := range dir.links {
		if store.AgentControlled(link.path) {
			return hint.Errorf("the link %s lies where an agent can write, or once could", link.path).
				Next("If %s is the folder that you mean, name it with --dir.", dir.path)
		}
	}
	return nil
}

// planWorktree follows the project's .git file the first time only. From then
// on the agent could have written it, so a common directory that has moved is
// dropped, unless the filesystem itself says where it has gone.
func (p *plan) planWorktree(ctx context.Context) error {
	if p.old != nil {
		p.followCommonDir(ctx)
		return nil
	}
	common, err := findCommonDir(p.owner, p.project.Dir)
	if err == nil && common != "" {
		err = checkPlace(ctx, folder{path: common, uid: p.owner.UID}, p.owner)
	}
	if err != nil {
		p.note("Git will not work in the sandbox, as .git points outside the project: %v.", err)
		return nil //nolint:nilerr // the project works without git
	}
	p.project.GitCommonDir = common
	return nil
}

// openTrees calls use with the project's folder, then with its common git directory.
func (p *plan) openTrees(use func(root *os.File) error) error {
	for _, path := range p.project.Folders() {
		root, err := OpenAs(p.owner, path)
		if err != nil {
			return err
		}
		if err = p.checkRoot(root); err == nil {
			err = use(root)
		}
		_ = root.Close()
		if err != nil {
			return err
		}
	}
	return nil
}

// checkRoot judges the descriptor that is about to be used, not its path.
func (p *plan) checkRoot(root *os.File) error {
	info, err := root.Stat()
	if err != nil {
		return err
	}
	if pathinfo.Owner(info) != p.owner.UID {
		return fmt.Errorf("%s does not belong to %s", root.Name(), p.owner.Name)
	}
	clone := fmt.Sprintf("for example: sudo install -d -o %s /srv/%s && git clone %s /srv/%[2]s", p.owner.Name, p.project.Name, safetext.Shell(p.project.Dir))
	if err := acl.Supported(root); errors.Is(err, acl.ErrUnsupported) {
		return hint.Errorf("%s is on a filesystem without POSIX ACLs, as NFS, FAT and most network and FUSE mounts are", root.Name()).
			Next("Keep a clone on a local disk and provision that, %s", clone)
	} else if err != nil {
		return err
	}
	agent := p.project.UID
	if agent == standInID {
		agent = p.config.FirstUID
	}
	return osthread.AsUser(p.owner, func() error {
		if !acl.Unmapped(root, agent) {
			return nil
		}
		return hint.Errorf("%s is on an ID-mapped mount that has no place for an agent's uid, as a home of systemd-homed is", root.Name()).
			Next("Keep a clone outside that mount, where its encryption does not apply, and provision that, %s", clone)
	})
}

// checkNeighbours compares the project with all others. A damaged record is the
// audit's to report, and does not hold up everybody else.
func (p *plan) checkNeighbours() error {
	p.neighbours, _ = records.All()
	if err := checkOverlap(p.project, p.neighbours, p.Caller.User); err != nil {
		return err
	}
	owned := keptHomes(p.project)
	for _, other := range p.neighbours {
		if other.OwnerUID == p.owner.UID {
			owned++
		}
	}
	if limit := p.config.Ceiling.ProjectsPerPerson; p.old == nil && limit > 0 && owned >= limit {
		return hint.Errorf("%s has reached the limit of projects per person, which is %d", p.owner.Name, limit).
			Next("Deprovision one without --keep-home, as kept homes count, or have ceiling.projects_per_person raised in %s.", layout.Config)
	}
	return nil
}
