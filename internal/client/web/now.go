package web

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"agentuser/internal/model/api"
	"agentuser/internal/model/control"
	"agentuser/internal/model/journal"
	"agentuser/internal/model/netrule"
	"agentuser/internal/model/settings"
	"agentuser/internal/sys/hint"
)

const (
	// How old an answer may be. The watch tells of most changes at once, but not
	// of usage, or of a file that an administrator has edited.
	briefly = 2 * time.Second
	// idleRulesAge is for the overview's projects without a session, of which root may see hundreds.
	idleRulesAge = 30 * time.Second

	overviewHosts  = 50
	projectsAtOnce = 4
)

// scope is one project, or all of the viewer's if it is empty.
type scope struct {
	Project string `json:"project"`
}

// present is what a page shows. The first three lists are of all projects, and the rest is of the scope.
type present struct {
	Projects  []api.Project         `json:"projects"`
	Sessions  []control.SessionInfo `json:"sessions"`
	Questions []api.Question        `json:"questions"`

	Hosts []host `json:"hosts"`
	// States counts the hosts, with those that the overview leaves out.
	States   map[hostState]int `json:"states"`
	Activity []activity        `json:"activity"`
	Runs     []endedRun        `json:"runs"`
	// Failures say why the past or the rules of a project are missing.
	Failures []*hint.Failure `json:"failures"`
}

type endedRun struct {
	ID      string    `json:"id"`
	Project string    `json:"project"`
	Draft   string    `json:"draft,omitempty"`
	Human   string    `json:"human"`
	Command string    `json:"command"`
	Ended   time.Time `json:"ended"`
	Status  *int      `json:"status"`
	Reason  string    `json:"reason,omitempty"`
}

// recentPast is one project's part of the present.
type recentPast struct {
	hosts          []host
	activity, ends []journal.Entry
	err            error
}

// now answers the question that every page asks each second.
func (d *Dashboard) now(ctx context.Context, s scope) (p present, err error) {
	w, err := d.watcher.join(ctx, d.client)
	if err != nil {
		return p, err
	}
	p.Projects, err = w.projects.get(ctx, briefly, func() ([]api.Project, error) { return api.List.Call(ctx, w.client, control.None{}) })
	if err != nil {
		return p, err
	}
	p.Sessions, err = w.sessions.get(ctx, briefly, func() ([]control.SessionInfo, error) { return api.PS.Call(ctx, w.client, control.None{}) })
	if err != nil {
		return p, err
	}
	w.keepOnly(p.Projects)

	pasts := make([]recentPast, len(p.Projects))
	var asking errgroup.Group
	asking.SetLimit(projectsAtOnce)
	for i, project := range p.Projects {
		rulesAge := briefly
		inUse := slices.ContainsFunc(p.Sessions, func(s control.SessionInfo) bool { return s.Project == project.Name })
		if s.Project == "" && !inUse {
			rulesAge = idleRulesAge
		}
		if s.Project == "" || s.Project == project.Name {
			asking.Go(func() error {
				pasts[i] = w.pastOf(ctx, project.Name, rulesAge)
				return context.Cause(w.ctx)
			})
		}
	}
	if err := asking.Wait(); err != nil {
		return p, err
	}
	if p.merge(pasts); s.Project == "" {
		p.Hosts = p.Hosts[:min(len(p.Hosts), overviewHosts)]
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	p.Questions = w.questions
	return p, nil
}

func (w *watch) pastOf(ctx context.Context, project string, rulesAge time.Duration) (past recentPast) {
	h := w.historyOf(project)
	past.err = h.load(ctx, w.client)
	var tried []attempts
	if tried, past.activity, past.ends = h.recent(); len(tried) == 0 {
		return past
	}
	set, err := h.rules.get(ctx, rulesAge, func() (netrule.Set, error) { return settings.Rules.Call(ctx, w.client, project) })
	rules := &set
	if err != nil {
		rules, past.err = nil, err
	}
	for _, a := range tried {
		past.hosts = append(past.hosts, judge(project, a, rules))
	}
	return past
}

// merge takes a host from each project in turn, so that a list that is cut short has every project's latest.
func (p *present) merge(pasts []recentPast) {
	p.States = map[hostState]int{}
	for rank := range maxHosts {
		for _, past := range pasts {
			if rank < len(past.hosts) {
				p.Hosts = append(p.Hosts, past.hosts[rank])
				p.States[past.hosts[rank].State]++
			}
		}
	}
	var entries, ends []journal.Entry
	for _, past := range pasts {
		for _, e := range past.activity {
			entries = keepNewest(entries, e, maxActivity)
		}
		for _, e := range past.ends {
			ends = keepNewest(ends, e, maxRuns)
		}
		if past.err != nil {
			p.Failures = append(p.Failures, hint.Pack(past.err))
		}
	}
	for _, e := range entries {
		p.Activity = append(p.Activity, activityOf(e))
	}
	for _, e := range ends {
		p.Runs = append(p.Runs, endedRun{
			ID: e.Session, Project: e.Project, Draft: e.Draft, Human: e.Human, Command: e.Command, Ended: e.Time, Status: e.Status, Reason: e.Reason,
		})
	}
}
