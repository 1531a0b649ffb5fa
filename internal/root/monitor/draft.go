package monitor

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"strings"
	"time"

	"agentuser/internal/agent/reader"
	"agentuser/internal/model/change"
	"agentuser/internal/model/control"
	"agentuser/internal/model/journal"
	"agentuser/internal/model/record"
	"agentuser/internal/owner/guard"
	"agentuser/internal/root/draft"
	"agentuser/internal/root/mounts"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/people"
)

// A draft can stall its reader, and a member the reader's pipe.
const (
	countLimit = 30 * time.Second
	diffLimit  = 10 * time.Minute
	applyLimit = time.Hour
)

// review is one request's means to look at a project's drafts.
type review struct {
	*Server
	project *record.Project
	owner   people.User
	idmap   *mounts.IDMap
	rules   change.Rules
}

func (s *Server) beginReview(p *record.Project) (*review, error) {
	r, err := s.rulesOf(p)
	if err = errors.Join(checkReady(p), err); err != nil {
		return nil, err
	}
	protected, err := guard.Protected(p, r.owner, r.Protect)
	if err != nil {
		return nil, err
	}
	// Whatever the policy protects, a draft's hooks and git settings never arrive.
	git, err := guard.Protected(p, r.owner, []string{".git/hooks", ".git/config"})
	if err != nil {
		return nil, err
	}
	idmap, err := s.idmaps.For(p)
	rules := change.Rules{Hide: change.Paths(r.Hide), Protect: change.Paths(protected), Git: change.Paths(git)}
	return &review{Server: s, project: p, owner: r.owner, idmap: idmap, rules: rules}, err
}

func (r *review) view(name string) (*draft.View, error) {
	lowers, err := openTrees(r.project, r.owner, r.idmap)
	if err != nil {
		return nil, err
	}
	defer lowers.Close()
	return r.drafts.View(r.project.Name, name, lowers)
}

// startReader starts a confined reader of v, and gives it the query.
func (r *review) startReader(ctx context.Context, v *draft.View, q reader.Query) (*helper, error) {
	p := r.project
	place := func(layer draft.Layer) string { return "/run/draft/" + string(layer) }
	var trees []mounts.Tree
	defer func() {
		for _, t := range trees {
			_ = t.Mount.Close()
		}
	}()
	for layer, dir := range layerDirs(p) {
		before, beforeErr := v.Project(layer)
		after, afterErr := v.Draft(layer)
		trees = append(trees, mounts.Tree{Path: dir, Mount: before}, mounts.Tree{Path: place(layer), Mount: after})
		if err := errors.Join(beforeErr, afterErr); err != nil {
			return nil, err
		}
	}
	q.Project = reader.Trees{Dir: p.Dir, Common: p.GitCommonDir}
	q.Draft = reader.Trees{Dir: place(draft.Tree), Common: place(draft.Git)}
	q.Ledger, q.Rules = v.Ledger, r.rules

	h, err := r.confined(ctx, p, reader.Role, trees)
	if err == nil {
		_ = json.NewEncoder(h.Stdin).Encode(q) // if the reader has died, its end says why
	}
	return h, err
}

// endReader waits for a reader, and turns its last words into an error.
func endReader(ctx context.Context, h *helper) error {
	_ = h.Stdout.Close()
	err := h.Wait()
	if err == nil {
		return nil
	} else if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return hint.Errorf("reading the draft took too long").Next("Enter it, and remove very large files, and named pipes in its .git.")
	}
	if _, said, ok := strings.Cut(err.Error(), "agentuser: "); ok {
		message, next, _ := strings.Cut(said, "\n")
		return hint.Errorf("%s", message).Next("%s", next)
	}
	return err
}

// ask has a reader do a task whose answer the monitor itself needs.
func (r *review) ask(ctx context.Context, v *draft.View, task reader.Task, limit int64, answer any) error {
	h, err := r.startReader(ctx, v, reader.Query{Task: task})
	if err != nil {
		return err
	}
	err = json.NewDecoder(io.LimitReader(h.Stdout, limit)).Decode(answer)
	if failure := endReader(ctx, h); err != nil && failure != nil {
		return failure
	}
	return err
}

func (s *Server) draftNames(c *call, project string) ([]string, error) {
	return draft.Names(c.project.Name)
}

func (s *Server) listDrafts(c *call, project string) ([]control.Draft, error) {
	p := c.project
	infos, err := draft.List(project)
	if err != nil || len(infos) == 0 {
		return []control.Draft{}, err
	}
	// Drafts are listed, and can be discarded, even if the project's folder is gone.
	r, unreadable := s.beginReview(p)
	drafts := make([]control.Draft, len(infos))
	for i, info := range infos {
		d := control.Draft{Name: info.Name, Created: info.Created, Size: info.Size, Sessions: s.drafts.Sessions(project, info.Name)}
		if err = unreadable; err == nil {
			d.Count, err = r.count(c.ctx, info.Name)
		}
		if err != nil {
			d.Problem = err.Error()
		}
		drafts[i] = d
	}
	return drafts, c.ctx.Err()
}

func (r *review) count(ctx context.Context, name string) (count change.Count, err error) {
	if err := ctx.Err(); err != nil {
		return count, err
	}
	ctx, cancel := context.WithTimeout(ctx, countLimit)
	defer cancel()
	v, err := r.view(name)
	if err != nil {
		return count, err
	}
	defer v.Close()
	err = r.ask(ctx, v, reader.Count, 1<<10, &count)
	return count, err
}

func (s *Server) diffDraft(c *call, query control.DiffQuery, send func(control.None, ...*os.File) error) error {
	p := c.project
	if err := change.CheckPaths(query.Paths); err != nil {
		return err
	}
	r, err := s.beginReview(p)
	if err != nil {
		return err
	}
	v, err := r.view(query.Draft)
	if err != nil {
		return err
	}
	defer v.Close()
	ctx, cancel := context.WithTimeout(c.ctx, diffLimit)
	defer cancel()
	h, err := r.startReader(ctx, v, reader.Query{Task: reader.Diff, Paths: query.Paths, ShowIgnored: query.ShowIgnored, NoPatches: query.NoPatches})
	if err != nil {
		return err
	}
	err = send(control.None{}, h.Stdout)
	return errors.Join(err, endReader(ctx, h))
}

func (s *Server) discardDraft(c *call, name control.DraftName) (control.None, error) {
	p := c.project
	err := s.drafts.Discard(p.Name, name.Draft)
	if err == nil {
		s.log(p, journal.Entry{Kind: journal.Draft, Action: "discard", Human: c.human, Draft: name.Draft})
	}
	return control.None{}, err
}
