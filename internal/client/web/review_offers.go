package web

import (
	"fmt"
	"slices"

	"agentuser/internal/client/decision"
	"agentuser/internal/client/render"
	"agentuser/internal/model/api"
	"agentuser/internal/model/change"
	"agentuser/internal/sys/hint"
)

// maxListed bounds each list in a question.
const maxListed = 100

// An offer is a button, with the question that it asks.
type offer struct {
	Action   action `json:"action"`
	Label    string `json:"label"`
	Question string `json:"question"`
	Lists    []list `json:"lists"`
	// Refusal takes the place of the question.
	Refusal *hint.Failure `json:"refusal,omitempty"`
}

// A list is part of a question. With a Choice it has a checkbox, which answers Question.
type list struct {
	Heading  string   `json:"heading"`
	Items    []string `json:"items"`
	Choice   choice   `json:"choice,omitempty"`
	Question string   `json:"question,omitempty"`
}

func shortened(items []string) []string {
	if more := len(items) - maxListed; more > 0 {
		return append(items[:maxListed], fmt.Sprintf("and %d more", more))
	}
	return append([]string{}, items...)
}

// names lists the changes that pick chooses.
func names(changes []change.Change, pick func(change.Change) bool) (picked []string) {
	for _, c := range changes {
		if pick(c) {
			picked = append(picked, render.Name(c))
		}
	}
	return shortened(picked)
}

func withItems(lists ...list) []list {
	return slices.DeleteFunc(lists, func(l list) bool { return len(l.Items) == 0 })
}

// onlyIfWhole takes the checkbox from a list that was shortened, as it would confirm more than was shown.
func onlyIfWhole(name api.DraftName, l list) list {
	if len(l.Items) > maxListed {
		l.Choice, l.Question = "", ""
		l.Items = append(l.Items, fmt.Sprintf("They are too many to confirm here, and are left out. To take them: agentuser draft apply %s %s", name.Project, name.Draft))
	}
	return l
}

// boundTo refuses the offers if the project's keeper is too old to act on nothing but the diff that it gave.
func boundTo(diff change.Report, project string, offers ...offer) []offer {
	for i := range offers {
		if diff.Digest == "" {
			offers[i].Refusal = hint.Pack(hint.Errorf("%s still runs an older agentuser, which cannot do that from here", project).
				Next("Use the command line, or first end the project's sessions with: agentuser stop %s", project))
		}
	}
	return offers
}

func offerApply(name api.DraftName, diff change.Report) offer {
	protected := func(c change.Change) bool { return c.Runs && c.LeftOut == "" }
	conflicts := func(c change.Change) bool { return c.Conflict != "" }
	others := func(c change.Change) bool { return !c.Runs && c.LeftOut == "" && c.Conflict == "" }
	var besides []string
	if n := diff.Commits.Count; n > 0 {
		besides = append(besides, render.Plural(n, "commit"))
	}
	if n := diff.IgnoredFiles(); n > 0 {
		besides = append(besides, render.Plural(n, "git-ignored file"))
	}
	return offer{
		Action: apply, Label: "Apply", Question: fmt.Sprintf("Apply the draft %s to %s?", name.Draft, name.Project),
		Lists: withItems(
			onlyIfWhole(name, list{decision.ProtectedHeading, names(diff.Changes, protected), takeProtected, decision.ProtectedQuestion}),
			onlyIfWhole(name, list{decision.DeletionsHeading, deletionsOf(diff), deleteIgnored, decision.DeletionsQuestion}),
			list{"Conflicts:", names(diff.Changes, conflicts), skipConflicts, "Leave them in the draft, and apply the rest? Otherwise no file is changed."},
			list{Heading: "These are applied:", Items: append(besides, names(diff.Changes, others)...)},
		),
	}
}

func offerDiscard(name api.DraftName, diff change.Report) offer {
	draft := api.Draft{Name: name.Draft, DraftCount: diff.Count}
	lists := withItems(list{Heading: "These changes are lost:", Items: names(diff.Changes, func(change.Change) bool { return true })})
	if draft.OnlyHere != "" {
		lists = slices.Insert(lists, 0, list{Heading: decision.OnlyCopyWarning(draft)})
	}
	return offer{Action: discard, Label: "Discard", Question: decision.DiscardQuestion(name.Project, draft), Lists: lists}
}

func undoLists(diff change.Report) []list {
	added := func(c change.Change) bool { return c.Status == change.Added }
	return withItems(
		list{Heading: "These are removed:", Items: names(diff.Changes, added)},
		list{Heading: "These are put back as they were:", Items: names(diff.Changes, func(c change.Change) bool { return !added(c) })},
		list{Heading: "This goes back too:", Items: notesOf(change.Report{Git: diff.Git})},
	)
}

func offerAccept(what action, label, project string, waiting change.Waiting) offer {
	question, err := decision.AcceptQuestion(change.Acceptance{Project: project, Discard: what == drop}, waiting)
	files := list{Heading: "The agent has changed its copy of:", Items: names(waiting.Changes, func(change.Change) bool { return true })}
	return offer{Action: what, Label: label, Question: question, Lists: []list{files}, Refusal: hint.Pack(err)}
}
