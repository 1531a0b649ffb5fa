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
	"strings"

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
	case draftjob.CopyRenamed:
		folders, err := d.renamed()
		if err == nil && len(files) > 0 {
			err = copyUp(files[0], filepath.Join(d.Dir, treeLayer, "upper"), folders)
		}
		return draftjob.DraftResult{Renamed: len(folders) > 0}, err
	}
	project, err := tree.Open(files[0])
	if err != nil {
		return result, err
	}
	defer project.Close()
	if d.Op == draftjob.Reconcile {
		return result, d.reconcile(project, files[1])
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

func (d Draft) describe() (info draftjob.DraftResult, err error) {
	for layer, prefix := range map[string]string{treeLayer: "", gitLayer: ".git/"} {
		err := d.walkUpper(layer, func(parent *tree.Dir, name, path string, entry tree.Info) (bool, error) {
			path = prefix + path
			info.Size += entry.Disk
			if strings.HasPrefix(path, ".git/refs/") && entry.Kind == tree.File {
				info.Unapplied = true
			} else if !info.Unapplied && !change.Path(path).Within(".git") {
				whole, err := d.isWhole(parent, name, entry)
				info.Unapplied = whole
				return true, err
			}
			return true, nil
		})
		if err != nil {
			return info, err
		}
	}
	return info, nil
}
