// Package checkpoints has a project's checkpoints saved, compared and restored, as a
// root child of the project's keeper. It opens their store and starts the helpers
// that do the work. It reads nothing of the project's.
package checkpoints

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/api"
	"agentuser/internal/model/job"
	"agentuser/internal/model/savejob"
	"agentuser/internal/root/covers"
	"agentuser/internal/sys/atomicfile"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/detached"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/people"
	"agentuser/internal/sys/tree"
	"agentuser/internal/sys/wire"
)

// timeLimit bounds one task, which a dead file server could otherwise stop for ever.
const timeLimit = time.Hour

// Store is one project's.
type Store struct {
	job.Scope
	// Run does a job. Without it, that is a child's work.
	Run func(ctx context.Context, work savejob.Task, files ...*os.File) (savejob.Result, error)
}

// Do completes a task with what only root knows, and has it done.
func (s Store) Do(ctx context.Context, work savejob.Task, files ...*os.File) (savejob.Result, error) {
	dir, err := s.open()
	if err != nil {
		return savejob.Result{}, err
	}
	defer dir.Close()
	name := s.Project.Name
	work.Scope, work.Listed = s.Scope, time.Now()
	work.Unfinished, work.BeforeUnfinished = s.unfinished()
	drafts, err := os.ReadDir(layout.Drafts(name))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return savejob.Result{}, err
	}
	for _, draft := range drafts {
		work.Drafts = append(work.Drafts, draft.Name())
	}
	if last, err := os.Lstat(layout.Entered(name)); err == nil {
		first, _ := os.Readlink(layout.Entered(name))
		work.AgentFirst, _ = strconv.ParseInt(first, 10, 64) // zero is the cautious one
		work.AgentLast = last.ModTime().UnixNano()
	}
	ctx, cancel := context.WithTimeout(ctx, timeLimit)
	defer cancel()
	switch {
	case s.Run != nil:
		return s.Run(ctx, work, append([]*os.File{dir}, files...)...)
	case work.Op != savejob.Restore:
		return savejob.Helper.Run(ctx, covers.Identity(s.Helper, s.Owner), work, child.Options{Files: append([]*os.File{dir}, files...)})
	}
	readOnly, err := openReadOnly(dir)
	if err != nil {
		return savejob.Result{}, err
	}
	defer readOnly.Close()
	return savejob.Restorer.Run(ctx, child.As(s.Owner), work, child.Options{Files: []*os.File{readOnly}})
}

func openReadOnly(dir *os.File) (*os.File, error) {
	mount, err := detached.Clone(dir, detached.Options{ReadOnly: true})
	if err != nil {
		return nil, err
	}
	defer mount.Close()
	return wire.Reread(mount)
}

// holder is whose files the helper makes. For a project of root's it keeps its own ids.
func (s Store) holder() people.User {
	if s.Owner.UID == 0 && s.Run == nil {
		return s.Helper.User
	}
	return s.Owner
}

// open makes the store if it is missing. Only root can enter the folders above it.
func (s Store) open() (*os.File, error) {
	path := layout.CheckpointStore(s.Project.Name)
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, err
	}
	info, err := os.Lstat(path)
	if err == nil && info.Sys().(*syscall.Stat_t).Uid != s.holder().UID {
		err = reown(path, s.holder())
	}
	if err != nil {
		return nil, err
	}
	return os.OpenFile(path, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_DIRECTORY, 0)
}

// reown gives a store to a new owner, its top last, so that it is done again after a kill.
func reown(path string, to people.User) error {
	top, err := tree.OpenPath(path)
	if err != nil {
		return err
	}
	defer top.Close()
	if err := top.Walk("", func(dir *tree.Dir, name, _ string, _ tree.Info) (bool, error) {
		return true, unix.Fchownat(dir.FD(), name, int(to.UID), int(to.GID), unix.AT_SYMLINK_NOFOLLOW)
	}); err != nil {
		return err
	}
	return os.Lchown(path, int(to.UID), int(to.GID))
}

// undoing is a file with the ids of where an undo is going, and of what it began with.
func undoing(project string) string { return filepath.Join(layout.Checkpoints(project), "undoing") }

func (s Store) unfinished() (target, began string) {
	ids, _ := os.ReadFile(undoing(s.Project.Name)) // there is none, unless an undo is under way or was interrupted
	target, began, _ = strings.Cut(string(ids), " ")
	return target, began
}

func (s Store) forgetUndo() error {
	if err := os.Remove(undoing(s.Project.Name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Exists reports whether a state of the project has been saved.
func Exists(project string) bool {
	_, err := os.Lstat(filepath.Join(layout.CheckpointStore(project), "objects"))
	return err == nil
}

// List returns the checkpoints, the newest first.
func (s Store) List(ctx context.Context) (list []api.Checkpoint, err error) {
	result, err := s.Do(ctx, savejob.Task{Op: savejob.List})
	if err == nil {
		err = json.Unmarshal(result.Answer, &list)
	}
	return list, err
}

// Save takes a checkpoint. Work goes on from it, so an undo that was interrupted is no longer the one to finish.
func (s Store) Save(ctx context.Context, work savejob.Task, files ...*os.File) (savejob.Result, error) {
	work.Op = savejob.Save
	result, err := s.Do(ctx, work, files...)
	if err == nil && work.Occasion != api.OnRequest {
		err = s.forgetUndo()
	}
	return result, err
}

// Undo saves the project, and takes it back. It returns a change.Undone, and where that went.
func (s Store) Undo(ctx context.Context, args json.RawMessage) (answer json.RawMessage, target string, err error) {
	for round := range 3 { // more than two only if something keeps closing files
		prepared, err := s.Do(ctx, savejob.Task{Op: savejob.PrepareUndo, Args: args, Manages: true, Again: round > 0})
		if err != nil || prepared.Saved == "" {
			return prepared.Answer, target, err
		}
		target = prepared.Target
		if going, _ := s.unfinished(); going != target {
			if err := atomicfile.Write(undoing(s.Project.Name), []byte(target+" "+prepared.Saved), 0o600); err != nil {
				return nil, "", err
			}
		}
		if done, err := s.Do(ctx, savejob.Task{Op: savejob.Restore, Args: args, Saved: prepared.Saved, Target: target}); err != nil {
			return nil, target, err
		} else if !done.Again {
			return done.Answer, target, s.forgetUndo()
		}
	}
	return nil, target, hint.Errorf("the undo did not finish: files keep becoming unreadable").Next("End the program that does that, then run the same command again.")
}
