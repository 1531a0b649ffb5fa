package history

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/api"
	"agentuser/internal/model/change"
	"agentuser/internal/model/savejob"
	"agentuser/internal/owner/snapshot"
	"agentuser/internal/owner/writer"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/sparse"
	"agentuser/internal/sys/tree"
)

// prepareUndo saves the project, with every file that the undo will replace or remove.
func (s *store) prepareUndo(ctx context.Context) (result savejob.Result, err error) {
	c, differs, err := s.compare(ctx)
	if err == nil {
		err = c.checkShown()
	}
	if err != nil {
		return result, err
	}
	if result.Target = c.then.ID; !differs && s.Unfinished != c.then.ID {
		result.Answer, err = json.Marshal(change.Undone{To: c.then.ID})
		return result, err
	}
	record := func(t *taken) { c.now = s.add(t, api.BeforeUndo, "to "+c.then.ID) }
	if err = s.save(ctx, snapshot.Scan{}, c.then, record); errors.Is(err, snapshot.ErrNoRoom) && len(c.query.Paths) > 0 {
		err = s.save(ctx, snapshot.Scan{Only: c.query.Paths}, c.then, record)
	}
	if err != nil {
		return result, hint.Errorf("nothing was undone, as the project could not be saved first: %w", err).Next("%s", hint.Of(err))
	}
	result.Saved = c.now.ID
	return result, c.checkShown() // again, as it is the saved state that is undone
}

// restore takes the project from the checkpoint Saved to Target. Both are in the
// store, so whenever it is stopped, nothing is lost.
func (s *store) restore() (savejob.Result, error) {
	q, queryErr := s.query()
	now, nowErr := s.find(s.Saved)
	then, thenErr := s.find(s.Target)
	if err := errors.Join(queryErr, nowErr, thenErr); err != nil {
		return savejob.Result{}, err
	}
	u := &undo{steps: steps{objects: s.objects, paths: q.Paths, others: s.findOthers(), masked: s.wasMasked(then.Began)}, done: change.Undone{To: s.Target, Saved: s.BeforeUnfinished}, topMode: then.TopMode}
	if u.masked {
		u.topMode = u.topMode.Unmasked(now.TopMode)
	}
	u.refused, u.refusedAbove = change.Set{}, change.Set{}
	for _, pass := range []func(*tree.Dir, side) error{u.unlock, u.carryOut} {
		for _, side := range s.sides(now, then) {
			top, err := tree.OpenExact(side.dir)
			if err == nil {
				err = pass(top, side)
				top.Close()
			}
			if err != nil {
				return savejob.Result{}, hint.Errorf("the undo did not finish: %w", err).
					Next("Nothing is lost. Put that right, then run the same command again. The project as it was is checkpoint %s.", s.BeforeUnfinished)
			}
		}
		if u.unlocked {
			return savejob.Result{Again: true}, nil
		}
	}
	return answer(u.done)
}

type undo struct {
	steps
	done     change.Undone
	unlocked bool
	topMode  change.Mode

	// refused has the paths that were passed over, and refusedAbove the folders that hold them.
	refused, refusedAbove change.Set

	files   *writer.Files
	project tree.Cursor
}

// unlock lets the owner read their own files again where the undo has work, as those could not be saved.
func (u *undo) unlock(top *tree.Dir, side side) error {
	open := func(dir *tree.Dir, name, _ string, info tree.Info) (bool, error) {
		needed := map[tree.Kind]uint32{tree.File: 0o400, tree.Folder: 0o500}[info.Kind]
		if info.Mode&needed != needed && int(info.UID) == os.Geteuid() && dir.Chmod(name, info.Mode|needed) == nil {
			u.unlocked = true
		}
		return true, nil
	}
	w := u.steps
	w.spared = func(s step, _ string) {
		if !s.isLocked() {
			return
		}
		_ = top.In(string(s.path), func(dir *tree.Dir, name string) error { // what stays closed is left out
			info, _ := dir.Stat(name)
			_, _ = open(dir, name, "", info)
			folder, _ := dir.Enter(name)
			defer folder.Close()
			return folder.Walk("", open)
		})
	}
	return w.run(side)
}

// carryOut removes before it writes, so that it works on a disk that the agent has filled.
func (u *undo) carryOut(top *tree.Dir, side side) (err error) {
	var notes []string
	if u.files, notes, err = writer.Begin(top); err != nil {
		return err
	}
	u.project, u.done.Notes = tree.Cursor{Top: top}, append(u.done.Notes, notes...)
	defer u.project.Close()
	removing, putting := u.steps, u.steps
	removing.after = func(s step, stays bool) error { return u.passOver(s, u.remove(s, stays)) }
	putting.before = func(s step) error { return u.passOver(s, u.put(s)) }
	putting.spared = func(s step, _ string) {
		if s.isLocked() && s.New.Holds() {
			_ = u.passOver(s, unix.EACCES)
		}
	}
	if side.prefix == "" && len(u.paths) == 0 {
		u.files.SetTopMode(uint32(u.topMode))
	}
	if err = removing.run(side); err == nil {
		u.project.Close()
		err = putting.run(side)
	}
	return errors.Join(err, u.files.Finish())
}

// passOver notes a step that the owner may not take, such as in a folder that a
// container has left, and what follows from that. It returns any other failure.
func (u *undo) passOver(s step, err error) error {
	const named = 20
	follows := u.refusedAbove[s.shown] || u.refused.Covers(s.shown)
	if !errors.Is(err, fs.ErrPermission) && (!follows || !errors.Is(err, writer.ErrOvertaken)) {
		return err
	}
	if !follows {
		if u.done.Refused++; u.done.Refused <= named {
			u.done.Notes = append(u.done.Notes, fmt.Sprintf("%q was not undone: you may not change it.", s.shown))
		}
	}
	u.refused[s.shown] = true
	u.refusedAbove.AddParents(s.shown)
	return nil
}

// look returns what the project has at a step's path. Unless that is nothing or a
// folder, it must be what has been saved.
func (u *undo) look(s step) (found tree.Info, err error) {
	err = u.project.In(string(s.path), func(dir *tree.Dir, name string) (err error) {
		if found, err = dir.Stat(name); err != nil || found.Kind == tree.Absent || found.Kind == tree.Folder && s.Old.Kind == tree.Folder {
			return err
		}
		saved := s.Old.Sparse && s.Old.Is(found)
		if !saved {
			saved, err = change.Base{Path: s.path, Side: sideOf(s.Old)}.IsAt(dir, found)
		}
		if err == nil && !saved {
			err = errors.New("it changed during the undo")
		}
		return err
	})
	if err != nil {
		return found, fmt.Errorf("%q: %w", s.shown, err)
	}
	return found, nil
}

func (u *undo) count(s step, outsideGit *int) {
	if s.shown.InGit() {
		u.done.Git++
	} else {
		*outsideGit++
	}
}

func (u *undo) remove(s step, stays bool) error {
	if stays || s.Old.Kind == tree.Absent || s.New.Kind != tree.Absent && (s.Old.Kind == tree.Folder) == (s.New.Kind == tree.Folder) {
		return nil
	}
	found, err := u.look(s)
	if err != nil || found.Kind == tree.Absent {
		return err
	}
	if err = u.files.Remove(s.path, found); err == nil && found.Kind != tree.Folder && s.New.Kind == tree.Absent {
		u.count(s, &u.done.Removed)
	}
	return err
}

func (u *undo) put(s step) error {
	if s.New.Kind == tree.Absent {
		return nil
	}
	found, err := u.look(s)
	switch {
	case err != nil:
		return err
	case found.Kind == tree.Folder && s.New.Kind != tree.Folder:
		u.done.Refused++
		u.done.Notes = append(u.done.Notes, fmt.Sprintf("%q was not restored: a folder is in its place, and holds something that is left out.", s.shown))
		return nil
	}
	err = u.files.Put(s.path, found, sideOf(s.New), func(file *os.File) error {
		object, err := u.objects.Read(s.New.Object)
		if err != nil {
			return err
		}
		defer object.Close()
		return sparse.Copy(file, object, s.New.Size)
	})
	if err == nil && s.New.Kind == tree.Folder {
		err = u.files.SetSpecialBits(s.path, s.New.Mode)
	} else if err == nil {
		u.count(s, &u.done.Restored)
	}
	return err
}
