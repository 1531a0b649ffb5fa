// Package audit compares the machine with agentuser's records: the account
// databases, the ACLs on disk, the running processes and agentuser's own files.
//
// It runs as root. It opens an owner's folders with the owner's credentials,
// works from descriptors, and reads no file in a project. A check that cannot be
// made becomes a finding, so a report without findings means that all were made.
//
// A repair either takes access away or does what `provision` would. None
// deletes a file or an account, or ends a process.
package audit

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"agentuser/accounts"
	"agentuser/internal/admin/provision"
	"agentuser/internal/admin/records"
	"agentuser/internal/model/journal"
	"agentuser/internal/model/logchain"
	"agentuser/internal/model/policy"
	"agentuser/internal/model/record"
	"agentuser/internal/root/eventlog"
	"agentuser/internal/root/store"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/people"
)

// Options say what to audit.
type Options struct {
	// Project limits the audit to one project, and leaves out the machine's own checks.
	Project string
	// Deep also searches every local filesystem for traces of agents.
	Deep bool
	// Fix repairs what is safe to repair, and logs that in the name of Human.
	Fix   bool
	Human string
}

// Run audits the machine. An error means that it could not begin.
func Run(ctx context.Context, opts Options) (*Report, error) {
	log := logchain.Open(eventlog.Machine().Access)
	defer log.Close()
	report, err := inspect(ctx, opts)
	if err != nil || !opts.Fix {
		return report, err
	}
	tried, failures := repair(ctx, report.Findings)
	if len(tried) == 0 {
		return report, nil
	}
	// What counts as repaired is what a second look no longer finds.
	if report, err = inspect(ctx, opts); err != nil {
		return nil, err
	}
	standing := map[findingKey]bool{}
	for i, f := range report.Findings {
		standing[f.key()] = true
		if failure := failures[f.key()]; failure != nil {
			report.Findings[i].Message += fmt.Sprintf(" (the repair failed: %v)", failure)
		}
	}
	for _, f := range tried {
		if !standing[f.key()] {
			report.Fixed = append(report.Fixed, f)
			logRepair(log, opts.Human, f)
		}
	}
	return report, nil
}

type findingKey struct{ project, check, message string }

func (f Finding) key() findingKey { return findingKey{f.Project, f.Check, f.Message} }

func repair(ctx context.Context, findings []Finding) (tried []Finding, failures map[findingKey]error) {
	failures = map[findingKey]error{}
	for _, f := range findings {
		if f.Fixable && ctx.Err() == nil {
			tried = append(tried, f)
			failures[f.key()] = f.fix(ctx)
		}
	}
	return tried, failures
}

func logRepair(log *logchain.Writer, human string, f Finding) {
	stream := journal.Machine()
	if p, err := store.Load(f.Project); err == nil {
		stream = journal.Of(p.Name, p.UID)
	}
	entry := journal.Entry{Kind: journal.Provision, Action: "fix", Human: human, Items: []string{f.Check}, Detail: f.Message}
	if err := log.Append(stream, entry); err != nil {
		slog.Warn("could not log a repair", "error", err)
	}
}

// survey is one look at the machine. All but the findings is read once, before
// the checks start, so that each project costs the same however many there are.
type survey struct {
	opts     Options
	config   policy.Config
	census   *accounts.Census
	projects []*record.Project
	byUID    map[uint32]*record.Project
	spent    map[uint32]string // every uid that an agent has or had, and its account
	ranges   idRanges
	owners   map[uint32]lookup
	users    people.Cache

	mu       sync.Mutex
	findings []Finding
}

// lookup is what NSS said of a user.
type lookup struct {
	user people.User
	err  error
}

func inspect(ctx context.Context, opts Options) (*Report, error) {
	s := &survey{opts: opts, findings: []Finding{}}
	chosen, err := s.gather(ctx)
	if err != nil {
		return nil, err
	}
	report := &Report{Inventory: make([]Item, len(chosen)), Fixed: []Finding{}}
	var group errgroup.Group
	group.SetLimit(2 * runtime.GOMAXPROCS(0))
	start := func(check func()) { group.Go(func() error { check(); return nil }) }
	if opts.Project == "" {
		start(func() { s.checkMachine(ctx) })
	}
	start(func() { s.checkProcesses() })
	start(func() { s.checkPeople(ctx) })
	start(func() { s.checkParents(chosen) })
	for i, p := range chosen {
		start(func() { report.Inventory[i] = s.checkProject(ctx, p) })
	}
	_ = group.Wait() // failures are findings
	if opts.Deep {
		s.searchFilesystems(ctx)
	}
	report.Findings = s.findings
	slices.SortFunc(report.Findings, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(a.Severity.rank(), b.Severity.rank()), cmp.Compare(a.Project, b.Project),
			cmp.Compare(a.Check, b.Check), cmp.Compare(a.Message, b.Message))
	})
	return report, ctx.Err()
}

// gather reads what the checks share, and returns the projects to check.
func (s *survey) gather(ctx context.Context) (chosen []*record.Project, err error) {
	if s.census, err = accounts.Survey(ctx); err != nil {
		return nil, fmt.Errorf("read the account databases: %w", err)
	}
	if s.config, err = policy.LoadConfig(layout.Config); err != nil {
		s.config = policy.DefaultConfig() // checkMachine reports it
	}
	s.projects, err = records.All()
	if damaged, ok := err.(interface{ Unwrap() []error }); ok {
		for _, err := range damaged.Unwrap() {
			s.addError("", "record", err)
		}
	} else if err != nil {
		return nil, err
	}
	chosen = s.projects
	if s.opts.Project != "" {
		p, err := store.Load(s.opts.Project)
		if err != nil {
			return nil, err
		}
		chosen = []*record.Project{p}
	}

	s.byUID, s.spent, s.owners = map[uint32]*record.Project{}, map[uint32]string{}, map[uint32]lookup{}
	allocations, err := provision.Ledger(s.config).Allocations()
	if err != nil {
		s.addError("", "ledger", err)
	}
	if err == nil {
		s.readRanges(ctx)
	}
	latest := map[string]uint32{}
	for _, a := range allocations {
		s.spent[a.ID], latest[a.Name] = a.Name, a.ID
	}
	for _, p := range s.projects {
		if _, listed := s.spent[p.UID]; !listed && err == nil && s.concerns(p.Name) {
			s.add(Warning, p.Name, "ledger", "the uid %d is not in %s, so it could be used again", p.UID, layout.Ledger).
				remedy("Add the line: %d %s", p.UID, p.Account())
		}
		s.byUID[p.UID], s.spent[p.UID] = p, p.Account()
	}
	// A project whose record is damaged has not been removed, and --fix must leave its ACLs.
	for name, uid := range latest {
		if project := strings.TrimPrefix(name, layout.AccountPrefix); s.byUID[uid] == nil && store.Exists(project) {
			if _, err := store.Load(project); err != nil {
				delete(s.spent, uid)
			}
		}
	}
	for _, p := range chosen {
		if _, known := s.owners[p.OwnerUID]; !known {
			user, err := people.ByUID(ctx, p.OwnerUID)
			s.owners[p.OwnerUID] = lookup{user, err}
		}
	}
	return chosen, nil
}

func (s *survey) concerns(project string) bool {
	return s.opts.Project == "" || s.opts.Project == project
}

// isAgent reports whether an agent has or had uid, as its own or in its range.
func (s *survey) isAgent(uid uint32) bool {
	_, ok := s.spent[s.holder(uid)]
	return ok
}

// agent names the account that has or had uid, and its project if that still exists.
func (s *survey) agent(uid uint32) (account, project string) {
	if holder := s.holder(uid); holder != uid {
		account, project = s.agent(holder)
		return fmt.Sprintf("the uid %d in the range of %s", uid, account), project
	}
	if p := s.byUID[uid]; p != nil {
		return p.Account(), p.Name
	}
	return fmt.Sprintf("the removed %s (uid %d)", s.spent[uid], uid), ""
}

// openFinding is a finding that counts once it has been given its remedy.
type openFinding struct {
	survey *survey
	Finding
}

func (s *survey) add(severity Severity, project, check, format string, args ...any) openFinding {
	return openFinding{s, Finding{Project: project, Check: check, Severity: severity, Message: fmt.Sprintf(format, args...)}}
}

func (d openFinding) fixedBy(fix func(context.Context) error) openFinding {
	d.fix, d.Fixable = fix, true
	return d
}

func (d openFinding) remedy(format string, args ...any) {
	d.Remedy = fmt.Sprintf(format, args...)
	d.survey.mu.Lock()
	defer d.survey.mu.Unlock()
	d.survey.findings = append(d.survey.findings, d.Finding)
}

// addError reports something that is broken, or a check that could not be made.
func (s *survey) addError(project, check string, err error) {
	s.add(Warning, project, check, "%v", err).remedy("%s", cmp.Or(hint.Of(err), "Correct that, then audit again."))
}
