package drafts

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"agentuser/internal/admin/cgroups"
	"agentuser/internal/admin/checkpoints"
	"agentuser/internal/model/control"
	"agentuser/internal/model/cover"
	"agentuser/internal/model/draftjob"
	"agentuser/internal/model/job"
	"agentuser/internal/model/journal"
	"agentuser/internal/model/run"
	"agentuser/internal/model/savejob"
	"agentuser/internal/root/cgroup"
	"agentuser/internal/root/launch"
	"agentuser/internal/root/mounts"
	"agentuser/internal/root/store"
	"agentuser/internal/sys/atomicfile"
	"agentuser/internal/sys/task"
	"agentuser/internal/sys/wire"
)

// sessionLimit is how long a reader gets for a session's changes.
const sessionLimit = 2 * time.Minute

// compareSession keeps what a session has changed, or why that is not known. It is here because
// what needs git is done by a draft's reader, also for a session on the project itself.
func compareSession(ctx context.Context, call *task.Call, session job.SessionChanges) (none control.None, err error) {
	p, err := store.Load(session.Project.Name)
	if err != nil || p.UID != session.Project.UID || p.CheckReady() != nil {
		return none, err // it is being removed, and nothing of it may be made again
	}
	var changes bytes.Buffer
	if session.Draft != "" {
		err = compareDraft(ctx, call, session, &changes)
	} else {
		err = compareProject(ctx, call, session, &changes)
	}
	kept := job.Comparison{Version: run.Format, Final: session.Final, Changes: changes.Bytes()}
	if err != nil {
		kept.Changes, kept.Failure = nil, err.Error()
	}
	data, err := json.Marshal(kept)
	if err != nil {
		return none, err
	}
	path := store.SessionFile(journal.Of(p.Name, p.UID), session.Session, job.ChangesFile)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return none, err
	}
	return none, atomicfile.Write(path, data, 0o600)
}

func reviewOf(call *task.Call, session job.SessionChanges) (*review, error) {
	var trees cgroup.Trees
	if !session.Orphaned { // nobody would remove the project's group
		trees = cgroups.Opened()
	}
	plan := job.Plan{Hide: session.Hide, Protect: session.Protect, Etc: session.Etc}
	return newReview(call, job.Review{Scope: session.Scope, Plan: plan}, trees)
}

func compareDraft(ctx context.Context, call *task.Call, session job.SessionChanges, changes io.Writer) error {
	r, err := reviewOf(call, session)
	if err != nil {
		return err
	}
	v, err := r.view(ctx, session.Draft, false)
	if err != nil {
		return err
	}
	defer v.Close()
	ctx, cancel := context.WithTimeout(ctx, sessionLimit)
	defer cancel()
	return r.read(ctx, v, draftjob.ReadSession, nil, run.MaxChangesBytes, changes)
}

// compareProject starts no reader if nothing has changed.
func compareProject(ctx context.Context, call *task.Call, session job.SessionChanges, changes io.Writer) error {
	since, err := wire.Buffer()
	if err != nil {
		return err
	}
	defer since.Close()
	found, err := checkpoints.Store{Scope: session.Scope}.Do(ctx, savejob.Task{Op: savejob.Compare, Session: session.Session}, since)
	if err != nil {
		return err
	} else if !found.Differs {
		_, err := io.WriteString(changes, "{}")
		return err
	}
	r, err := reviewOf(call, session)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, sessionLimit)
	defer cancel()
	reader, err := r.confineWithProject(ctx, found.Hidden)
	if err != nil {
		return err
	}
	// If the reader has died, its end says why.
	request := draftjob.DraftRequest{Task: draftjob.ReadProjectSession, Project: draftjob.Trees{Dir: r.Project.Dir, Common: r.Project.GitCommonDir}}
	_ = json.NewEncoder(reader.Stdin).Encode(request)
	_, _ = io.Copy(reader.Stdin, io.NewSectionReader(since, 0, draftjob.MaxReport))
	_, err = io.Copy(changes, io.LimitReader(reader.Stdout, run.MaxChangesBytes))
	return errors.Join(err, endReader(ctx, reader))
}

// confineWithProject starts a reader that has the project's own folders, read-only, less what is
// hidden: an agent can make its .git borrow the refs and objects of a hidden repository.
func (r *review) confineWithProject(ctx context.Context, hidden []wire.Text) (*confined, error) {
	lowers, err := r.bubblewrap.OpenTrees(r.Project, r.Owner)
	if err != nil {
		return nil, err
	}
	defer lowers.Close()
	var trees []mounts.Tree
	for layer, dir := range launch.LayerDirs(r.Project) {
		readOnly := unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}
		if err := unix.MountSetattr(int(lowers[layer].Fd()), "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &readOnly); err != nil {
			return nil, os.NewSyscallError("mount_setattr", err)
		}
		trees = append(trees, mounts.Tree{Path: dir, Mount: lowers[layer]})
	}
	var covers []cover.Cover
	for _, path := range hidden {
		covers = append(covers, cover.Cover{Path: filepath.Join(r.Project.Dir, string(path)), Kind: cover.Hide})
	}
	return r.confine(ctx, draftjob.ReaderRole, trees, covers...)
}
