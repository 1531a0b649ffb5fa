package commands

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"

	"agentuser/internal/model/api"
	"agentuser/internal/model/control"
	"agentuser/internal/model/job"
	"agentuser/internal/model/journal"
	"agentuser/internal/model/keeperapi"
	"agentuser/internal/model/monitorapi"
	"agentuser/internal/model/netreason"
	"agentuser/internal/model/record"
	"agentuser/internal/model/settings"
	"agentuser/internal/root/store"
	"agentuser/internal/sys/layout"
)

// watch passes on the news of the caller's projects.
func (c *command) watch(what control.Watching) (*control.None, error) {
	// mine asks about today's members, not those at the start.
	mine := func(project string) *record.Project {
		if p, err := store.Load(project); err == nil && (what.Project == "" || what.Project == project) && p.HasMember(c.Caller) {
			return p
		}
		return nil
	}
	err := monitorapi.Subscribe.Each(c.ctx, api.Dial(), monitorapi.Subscription{Watching: what, Person: c.Caller}, func(news monitorapi.News) error {
		if news.Entry != nil {
			return control.SendItem(c.client, api.Event{Entry: news.Entry})
		}
		sessions, questions := c.listSessions(what.Project), []api.Question{}
		for project, open := range news.Questions {
			p := mine(project)
			for i := 0; p != nil && i < len(open); i++ {
				q := open[i]
				questions = append(questions, api.Question{
					ID: q.ID, Project: project, Draft: q.Draft, Host: q.Host, Port: q.Port, Asked: q.Asked, Mine: p.ManagedBy(c.Caller),
				})
			}
		}
		slices.SortFunc(questions, func(a, b api.Question) int { return a.Asked.Compare(b.Asked) })
		return errors.Join(control.SendItem(c.client, api.Event{Sessions: &sessions}), control.SendItem(c.client, api.Event{Questions: &questions}))
	})
	return nil, err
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
