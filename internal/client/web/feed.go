package web

import (
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"agentuser/internal/model/api"
	"agentuser/internal/model/control"
	"agentuser/internal/model/journal"
	"agentuser/internal/model/logquery"
	"agentuser/internal/model/netreason"
	"agentuser/internal/model/netrule"
	"agentuser/internal/sys/hint"
)

// feedPast is how many logged entries the feed starts with.
const feedPast = 300

// feedItem is one line of the feed. One field is set.
type feedItem struct {
	Connection *connection            `json:"connection,omitempty"`
	Activity   *activity              `json:"activity,omitempty"`
	Sessions   *[]control.SessionInfo `json:"sessions,omitempty"`
	Questions  *[]api.Question        `json:"questions,omitempty"`
	Failure    *hint.Failure          `json:"failure,omitempty"`
}

type connection struct {
	Time    time.Time `json:"time"`
	Project string    `json:"project"`
	Dest    string    `json:"dest"`
	Allowed bool      `json:"allowed"`
	Why     string    `json:"why"`
	Count   int       `json:"count"`
	// Rule is what to allow, or to revoke, for the opposite verdict. It is empty if nothing would do.
	Rule string `json:"rule"`
}

type activity struct {
	Time    time.Time    `json:"time"`
	Project string       `json:"project"`
	Human   string       `json:"human"`
	Kind    journal.Kind `json:"kind"`
	Summary string       `json:"summary"`
}

func activityOf(e journal.Entry) activity {
	return activity{Time: e.Time, Project: e.Project, Human: e.Human, Kind: e.Kind, Summary: logquery.Summary(e)}
}

func itemOf(e journal.Entry) feedItem {
	if !isConnection(e) {
		return feedItem{Activity: new(activityOf(e))}
	}
	dest := netrule.Dest{Host: e.Host, Port: e.Port}
	c := &connection{
		Time: e.Time, Project: e.Project, Dest: dest.String(), Allowed: e.Verdict == journal.Allowed,
		Why: netrule.Explain(netreason.Reason(e.Reason)), Count: max(e.Count, 1),
	}
	if rule, ok := dest.Rule(); ok && c.Allowed {
		c.Rule = rule.String()
	} else if len(e.Items) > 0 { // the `agentuser allow` that would permit it
		c.Rule = e.Items[0][strings.LastIndexByte(e.Items[0], ' ')+1:]
	}
	return feedItem{Connection: c}
}

// stamp identifies an entry, whether it comes from the log or from a watch.
type stamp struct {
	project string
	nanos   int64
}

func stampOf(e journal.Entry) stamp { return stamp{e.Project, e.Time.UnixNano()} }

// feed streams JSON lines: the recent past, then all that happens. While it is
// open, the viewer counts as watching, so unknown hosts wait in the mode `ask`.
// The route has been released, and so stays. The page itself asks for /api/now.
func (d *Dashboard) feed(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/x-ndjson")
	encoder, controller := json.NewEncoder(w), http.NewResponseController(w)
	send := func(item feedItem) error {
		if err := encoder.Encode(item); err != nil {
			return err
		}
		return controller.Flush()
	}

	// The watch comes first, so that nothing falls between it and the past. Time
	// cannot tell which entries come twice: one is stamped before it is written.
	var past map[stamp]bool
	err := api.Watch.Each(r.Context(), d.client, control.Watching{Answering: true}, func(event api.Event) error {
		if past == nil {
			past = map[stamp]bool{}
			err := logquery.Read(r.Context(), d.client, logquery.Query{Last: feedPast, Until: time.Now()}, func(e journal.Entry) error {
				if past[stampOf(e)] = true; e.Action == "traffic" { // a session's end has one for each host
					return nil
				}
				return send(itemOf(e))
			})
			if err != nil {
				return err
			}
		}
		switch {
		case event.Entry == nil:
			return send(feedItem{Sessions: event.Sessions, Questions: event.Questions})
		case past[stampOf(*event.Entry)]:
			return nil
		}
		return send(itemOf(*event.Entry))
	})
	_ = send(feedItem{Failure: hint.Pack(err)}) // the page may be what has ended
}
