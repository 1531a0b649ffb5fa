package commands

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"agentuser/internal/model/api"
	"agentuser/internal/model/control"
	"agentuser/internal/model/job"
	"agentuser/internal/model/journal"
	"agentuser/internal/model/keeperapi"
	"agentuser/internal/model/monitorapi"
	"agentuser/internal/model/netreason"
	"agentuser/internal/model/settings"
	"agentuser/internal/root/store"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/people"
)

// watch passes on the news of the projects that the caller is a member of at the time.
func (c *command) watch(what control.Watching) (*control.None, error) {
	news, ended := make(chan monitorapi.News), make(chan error, 1)
	go func() {
		ended <- monitorapi.Subscribe.Each(c.ctx, api.Dial(), monitorapi.Subscription{Watching: what, Person: c.Caller}, func(n monitorapi.News) error {
			news <- n
			return nil
		})
	}()
	var questions map[string][]job.Question
	var shown []string // the projects in use that the last lists were made for
	for check := time.Tick(job.MembershipCheck); ; {
		var err error
		select {
		case err := <-ended:
			return nil, err
		case n := <-news:
			if n.Entry == nil {
				questions, shown = n.Questions, c.inUse()
				err = c.sendLists(what.Project, questions)
			} else if c.visible()(n.Entry.Project) {
				err = control.SendItem(c.client, api.Event{Entry: n.Entry})
			}
		case <-check:
			if now := c.inUse(); !slices.Equal(now, shown) {
				shown, err = now, c.sendLists(what.Project, questions)
			}
			err = cmp.Or(err, c.mayGoOnWatching(what.Project))
		}
		if err != nil {
			return nil, err
		}
	}
}

// inUse returns the caller's projects that have a keeper.
func (c *command) inUse() []string {
	visible := c.visible()
	return slices.DeleteFunc(keeperapi.Projects(), func(project string) bool { return !visible(project) })
}

func (c *command) mayGoOnWatching(project string) error {
	if _, err := c.users.Person(c.ctx, c.Caller.Name, c.Caller.UID); errors.Is(err, people.ErrUnknown) {
		return err
	} else if err == nil && project != "" && !c.visible()(project) {
		return hint.Errorf("you are no longer a member of %s", project).Next("See your projects with: agentuser list")
	}
	return nil
}

// sendLists sends the sessions and questions of one of the caller's projects, or of all if it is empty.
func (c *command) sendLists(only string, open map[string][]job.Question) error {
	sessions, questions := c.listSessions(only), []api.Question{}
	for project, list := range open {
		p, err := store.Load(project)
		if err != nil || only != "" && only != project || !c.belongs(p) {
			continue
		}
		for _, q := range list {
			questions = append(questions, api.Question{
				ID: q.ID, Project: project, Draft: q.Draft, Host: q.Host, Port: q.Port, Asked: q.Asked, Mine: p.ManagedBy(c.Caller),
			})
		}
	}
	slices.SortFunc(questions, func(a, b api.Question) int { return a.Asked.Compare(b.Asked) })
	return errors.Join(control.SendItem(c.client, api.Event{Sessions: &sessions}), control.SendItem(c.client, api.Event{Questions: &questions}))
}

func (c *command) answerQuestion(a api.Answering) (none control.None, err error) {
	name := c.Project.Name
	status, err := keeperapi.Ask(c.ctx, name, keeperapi.Look, none)
	i := slices.IndexFunc(status.Questions, func(q job.Question) bool { return q.ID == a.ID })
	if i < 0 {
		return none, cmp.Or(err, monitorapi.ErrNotWaiting)
	}
	q, verdict := status.Questions[i], journal.Allowed
	switch a.Choice {
	case api.Always:
		if q.Grant == "" {
			return none, errors.New("no rule can name that destination")
		}
		args, _ := json.Marshal(settings.Hosts{Project: name, Hosts: []string{q.Grant}}) // only strings
		_, err = c.changeSettings(control.AllowOp, args, journal.Policy, layout.Policy(name))
	case api.Once, api.No:
		answering := keeperapi.Answering{ID: q.ID, Reason: netreason.Approved}
		if a.Choice == api.No {
			verdict, answering.Reason = journal.Refused, netreason.Declined
		}
		var open bool
		if open, err = keeperapi.Ask(c.lasting, name, keeperapi.Answer, answering); err == nil && !open {
			err = monitorapi.ErrNotWaiting
		}
	default:
		err = errors.New("the answers are once, always and no")
	}
	if err == nil {
		c.log(journal.Entry{Kind: journal.Network, Action: "ask", Draft: q.Draft, Verdict: verdict, Reason: string(a.Choice), Host: q.Host, Port: q.Port})
	}
	return none, err
}
