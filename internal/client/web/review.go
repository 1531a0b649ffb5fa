package web

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"sync"

	"agentuser/internal/client/render"
	"agentuser/internal/client/report"
	"agentuser/internal/model/api"
	"agentuser/internal/model/change"
	"agentuser/internal/model/control"
	"agentuser/internal/model/run"
)

// reviewer serves the pages of a draft and of a run.
type reviewer struct {
	client control.Client
	// askingWhatWaits lets one tab ask at a time. The service would refuse a second.
	askingWhatWaits sync.Mutex
}

func (d *Dashboard) reviewRoutes(mux *http.ServeMux) {
	r := &reviewer{client: d.client}
	mux.Handle("POST /api/diff", handle(func(ctx context.Context, name api.DraftName) (change.Report, error) {
		return change.Diff(ctx, d.client, change.DiffQuery{DraftName: name})
	}))
	mux.Handle("POST /api/review/report", handle(r.report))
	mux.Handle("POST /api/review/draft", handle(r.draft))
	mux.Handle("POST /api/review/since", handle(r.since))
	mux.Handle("POST /api/review/waiting", handle(r.waiting))
	mux.Handle("POST /api/review/act", handle(r.act))
}

// subject is what a page shows: a project's draft, its changes since a checkpoint, or those that wait.
type subject struct {
	api.DraftName
	Checkpoint string `json:"checkpoint"`
}

type reportQuery struct {
	ID  string `json:"id"`
	All bool   `json:"all"`
}

type reportView struct {
	subject
	Running  bool             `json:"running"`
	Waiting  bool             `json:"waiting"`
	Sections []report.Section `json:"sections"`
}

func (r *reviewer) report(ctx context.Context, q reportQuery) (reportView, error) {
	if q.ID == "" { // which the service would take for the last session
		return reportView{}, errors.New("the address names no session")
	}
	found, err := report.Fetch(ctx, r.client, run.Wish{ID: q.ID})
	if err != nil {
		return reportView{}, err
	}
	return reportView{
		subject: subject{api.DraftName{Project: found.Project, Draft: found.Draft}, found.Checkpoint},
		Running: found.Running, Waiting: len(found.Waiting) > 0,
		Sections: report.Sections(found, report.Options{All: q.All, Height: math.MaxInt}),
	}, nil
}

func (r *reviewer) draft(ctx context.Context, s subject) (changesView, error) {
	diff, err := change.Diff(ctx, r.client, change.DiffQuery{DraftName: s.DraftName, Pin: true})
	if err != nil {
		return changesView{}, err
	}
	view := viewOf(diff, "draft", "diff", s.Project, s.Draft)
	if diff.Differs() {
		view.Offers = append(view.Offers, offerApply(s.DraftName, diff))
	}
	view.Offers = boundTo(diff, s.Project, append(view.Offers, offerDiscard(s.DraftName, diff))...)
	return view, nil
}

func (r *reviewer) since(ctx context.Context, s subject) (changesView, error) {
	diff, err := change.DiffSince(ctx, r.client, change.CheckpointQuery{Project: s.Project, ID: s.Checkpoint, Pin: true})
	if err != nil {
		return changesView{}, err
	}
	view := viewOf(diff, "diff", s.Project, "--since", diff.Checkpoint.ID)
	if diff.Differs() {
		question := fmt.Sprintf("Take %s back to checkpoint %s (%s)?", s.Project, diff.Checkpoint.ID, render.Occasion(*diff.Checkpoint))
		view.Offers = boundTo(diff, s.Project, offer{Action: undo, Label: "Undo", Question: question, Lists: undoLists(diff)})
	}
	return view, nil
}

func (r *reviewer) waiting(ctx context.Context, s subject) (changesView, error) {
	waiting, err := r.whatWaits(ctx, s.Project)
	if err != nil {
		return changesView{}, err
	}
	waiting.Digest = waiting.DigestOfTokens()
	view := viewOf(waiting.Report, "accept", s.Project)
	if len(waiting.Changes) > 0 {
		view.Offers = []offer{offerAccept(accept, "Accept", s.Project, waiting), offerAccept(drop, "Discard", s.Project, waiting)}
	}
	return view, nil
}

func (r *reviewer) whatWaits(ctx context.Context, project string) (change.Waiting, error) {
	r.askingWhatWaits.Lock()
	defer r.askingWhatWaits.Unlock()
	return change.Accept.Call(ctx, r.client, change.Acceptance{Project: project})
}
