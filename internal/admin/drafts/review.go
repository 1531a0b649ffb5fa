package drafts

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"agentuser/internal/model/api"
	"agentuser/internal/model/change"
	"agentuser/internal/model/draftjob"
	"agentuser/internal/model/job"
	"agentuser/internal/root/covers"
	"agentuser/internal/root/draft"
	"agentuser/internal/root/launch"
	"agentuser/internal/root/mounts"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/hint"
)

// A draft can stall its reader, and a member the reader's pipe.
const (
	countLimit = 30 * time.Second
	diffLimit  = 10 * time.Minute
	applyLimit = time.Hour
)

// review joins the processes that list, compare and apply a project's drafts, for
// one request. What passes between them, root does not read.
type review struct {
	job.Review
	store      *Store
	bubblewrap *launch.Bubblewrap
	unusable   error
	rules      json.RawMessage
}

// begin has the project's special paths worked out, once.
func (r *review) begin(ctx context.Context) error {
	if r.rules == nil && r.unusable == nil {
		config := job.GuardConfig{Project: r.Project, Owner: r.Owner, Hide: r.Plan.Hide, Protect: r.Plan.Protect}
		r.rules, r.unusable = job.DraftRules.Run(ctx, covers.Identity(r.Helper, r.Owner), config, child.Options{})
	}
	return r.unusable
}

func (r *review) view(ctx context.Context, name string, renames bool) (v *View, err error) {
	if err := r.begin(ctx); err != nil {
		return nil, err
	}
	err = r.withTrees(func(lowers draft.Lowers) error {
		v, err = r.store.View(ctx, name, lowers, renames)
		return err
	})
	return v, err
}

// withTrees gives f the project's folders, for one overlay.
func (r *review) withTrees(f func(draft.Lowers) error) error {
	lowers, err := r.bubblewrap.OpenTrees(r.Project, r.Owner)
	if err != nil {
		return err
	}
	defer lowers.Close()
	return f(lowers)
}

func place(layer draft.Layer) string { return "/run/draft/" + string(layer) }

func (r *review) request(v *View, task draftjob.ReaderTask, args json.RawMessage) draftjob.DraftRequest {
	return draftjob.DraftRequest{
		Task: task, Rules: r.rules, Args: args, InUse: v.InUse, Shared: v.Shared, Complete: v.Applied,
		Project: draftjob.Trees{Dir: r.Project.Dir, Common: r.Project.GitCommonDir},
		Draft:   draftjob.Trees{Dir: place(draft.Tree), Common: place(draft.Git)},
	}
}

// startReader starts a confined reader of v, and gives it its task.
func (r *review) startReader(ctx context.Context, v *View, task draftjob.ReaderTask, args json.RawMessage) (*confined, error) {
	var trees []mounts.Tree
	defer func() {
		for _, t := range trees {
			_ = t.Mount.Close()
		}
	}()
	for layer, dir := range launch.LayerDirs(r.Project) {
		before, beforeErr := v.Project(layer)
		after, afterErr := v.Draft(layer)
		trees = append(trees, mounts.Tree{Path: dir, Mount: before}, mounts.Tree{Path: place(layer), Mount: after})
		if err := errors.Join(beforeErr, afterErr); err != nil {
			return nil, err
		}
	}
	inventory, err := v.Inventory()
	if err != nil {
		return nil, err
	}
	defer inventory.Close()
	reader, err := r.confine(ctx, draftjob.ReaderRole, trees)
	if err == nil { // if the reader has died, its end says why
		_ = json.NewEncoder(reader.Stdin).Encode(r.request(v, task, args))
		_, _ = io.Copy(reader.Stdin, inventory)
	}
	return reader, err
}

// endReader waits for a reader, and returns its failure.
func endReader(ctx context.Context, reader *confined) error {
	_ = reader.Stdout.Close()
	err := reader.Wait()
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return hint.Errorf("reading the draft took too long").Next("Enter it, and remove very large files, and named pipes in its .git.")
	}
	return err
}

// read copies up to limit bytes of a reader's answer.
func (r *review) read(ctx context.Context, v *View, task draftjob.ReaderTask, args json.RawMessage, limit int64, answer io.Writer) error {
	reader, err := r.startReader(ctx, v, task, args)
	if err != nil {
		return err
	}
	_, err = io.Copy(answer, io.LimitReader(reader.Stdout, limit))
	return errors.Join(err, endReader(ctx, reader))
}

// list describes the drafts. They are listed even if the project's folder is gone.
func (r *review) list(ctx context.Context) ([]api.Draft, error) {
	names, err := Names(r.Project.Name)
	if err != nil {
		return nil, err
	}
	drafts := []api.Draft{}
	for _, name := range names {
		d, err := r.show(ctx, name, false)
		if errors.Is(err, ErrNotFound) {
			continue
		} else if err := cmp.Or(err, ctx.Err()); err != nil {
			return nil, fmt.Errorf("draft %s: %w", name, err)
		}
		drafts = append(drafts, d)
	}
	return drafts, nil
}

// show describes a draft. With pin, it works out the digest too.
func (r *review) show(ctx context.Context, name string, pin bool) (d api.Draft, err error) {
	if d.Sessions, err = r.store.Sessions(name); err != nil { // which checks the name
		return d, err
	}
	made, found, err := r.store.Describe(name)
	if err != nil {
		return d, err
	}
	d.Name, d.Created, d.Size = name, made, found.Size
	v, err := r.view(ctx, name, false)
	if err == nil {
		defer v.Close()
		d.DraftCount, err = r.count(ctx, v, pin)
	}
	if err != nil {
		d.Problem = err.Error()
	}
	return d, nil
}

func (r *review) count(ctx context.Context, v *View, pin bool) (count api.DraftCount, err error) {
	ctx, cancel := context.WithTimeout(ctx, countLimit)
	defer cancel()
	var answer bytes.Buffer
	args, err := json.Marshal(change.DiffQuery{Pin: pin})
	if err == nil {
		err = r.read(ctx, v, draftjob.ReadCount, args, 16<<10, &answer)
	}
	if err == nil {
		err = json.Unmarshal(answer.Bytes(), &count)
	}
	return count, err
}

// discard removes a draft. If shown is set, the draft must have that digest.
func (r *review) discard(ctx context.Context, name, shown string) error {
	if shown == "" {
		return r.store.Discard(name)
	}
	v, err := r.view(ctx, name, false)
	if err != nil {
		return err
	}
	defer v.Close()
	if count, err := r.count(ctx, v, true); err != nil {
		return err
	} else if count.Digest != shown {
		return change.DraftChanged(r.Project.Name, name, "discarded")
	}
	return v.discard()
}

// diff gives send a pipe from a reader that compares the draft as args ask.
func (r *review) diff(ctx context.Context, name string, args json.RawMessage, send func(*os.File) error) error {
	v, err := r.view(ctx, name, false)
	if err != nil {
		return err
	}
	defer v.Close()
	ctx, cancel := context.WithTimeout(ctx, diffLimit)
	defer cancel()
	reader, err := r.startReader(ctx, v, draftjob.ReadDiff, args)
	if err != nil {
		return err
	}
	return errors.Join(send(reader.Stdout), endReader(ctx, reader))
}
