// Package draftfiles walks what agents have written in drafts, for root: it
// keeps each draft's inventory, measures it, and removes it.
//
// It runs as a service account, for one task. An agent chooses its files' modes,
// so it may override those; but its root folder is the one draft, and the only
// other thing that it holds is a read-only mount of the project.
package draftfiles

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/change"
	"agentuser/internal/model/draftjob"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/rmtree"
	"agentuser/internal/sys/task"
	"agentuser/internal/sys/tree"
)

// The layers, by the names of their folders.
const (
	treeLayer = "tree"
	gitLayer  = "git"
	homeLayer = "home"
)

// Draft is a task and the folder that it is about.
type Draft struct {
	draftjob.DraftTask
	Dir string
	// Marks asks root about a folder.
	Marks func(*os.File) (draftjob.Marks, error)
}

// Handler must be given to child.Main.
func Handler() child.Handler {
	return task.Handler(draftjob.DraftFiles, func(_ context.Context, call *task.Call, work draftjob.DraftTask) (draftjob.DraftResult, error) {
		return Draft{work, "/", func(dir *os.File) (marks draftjob.Marks, err error) {
			_, err = call.Ask(nil, &marks, dir)
			return marks, err
		}}.Do(call.Files[1:])
	})
}

// Do does the task, with the files that draftjob.DraftOp describes.
func (d Draft) Do(files []*os.File) (result draftjob.DraftResult, err error) {
	switch d.Op {
	case draftjob.Describe:
		return d.describe()
	case draftjob.Empty:
		return result, d.empty()
	case draftjob.NoteReowned:
		return result, d.noteReowned()
	case draftjob.Measure:
		return d.measure()
	case draftjob.Prepare:
		return d.prepare()
	}
	project, err := tree.Open(files[0])
	if err != nil {
		return result, err
	}
	defer project.Close()
	switch d.Op {
	case draftjob.Reconcile:
		return result, d.reconcile(project, files[1])
	case draftjob.CopyRenamed:
		result.Marking, err = d.untie(project, files[1])
		return result, err
	}
	inventory, err := d.takeInventory(project)
	// The inventory is right even if a full disk keeps it from being saved.
	if len(files) > 1 && (err == nil || errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT)) {
		err = json.NewEncoder(files[1]).Encode(inventory)
	}
	return result, err
}

func (d Draft) empty() error {
	for {
		dir, err := os.Open(d.Dir)
		if err != nil {
			return err
		}
		names, err := dir.Readdirnames(1024)
		if _ = dir.Close(); errors.Is(err, io.EOF) {
			return nil
		}
		for i := 0; err == nil && i < len(names); i++ {
			err = rmtree.Remove(filepath.Join(d.Dir, names[i]))
		}
		if err != nil {
			return err
		}
	}
}

// measure adds up what lies in the folder.
func (d Draft) measure() (result draftjob.DraftResult, err error) {
	top, err := tree.OpenPath(d.Dir)
	if err != nil {
		return result, err
	}
	defer top.Close()
	err = top.Walk("", func(_ *tree.Dir, _, _ string, entry tree.Info) (bool, error) {
		result.Size += entry.Disk
		return true, nil
	})
	return result, err
}

func (d Draft) describe() (info draftjob.DraftResult, err error) {
	for layer, prefix := range map[string]string{treeLayer: "", gitLayer: ".git/", homeLayer: ""} {
		err := d.walkUpper(layer, func(parent *tree.Dir, name, path string, entry tree.Info) (bool, error) {
			if info.Size += entry.Disk; info.Unapplied || layer == homeLayer {
				return true, nil
			}
			touch := change.Touch{Path: change.Path(prefix + path), Whole: true}
			if dir, _ := touch.Path.GitDir(); dir != "" && !touch.MayHoldCommits() {
				return true, nil
			}
			var err error
			info.Unapplied, err = d.isWhole(parent, name, entry)
			return true, err
		})
		if err != nil {
			return info, err
		}
	}
	return info, nil
}
