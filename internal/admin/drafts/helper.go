package drafts

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/draftjob"
	"agentuser/internal/model/job"
	"agentuser/internal/root/draft"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/detached"
)

// Helper does a draftjob.DraftFiles on one of root's folders.
type Helper func(dir string, task draftjob.DraftTask, files ...*os.File) (draftjob.DraftResult, error)

// NewHelper returns the Helper that runs a child with the identity as, shut in that folder.
func NewHelper(as child.Identity) Helper {
	as.Jailed, as.Keep = true, []uintptr{unix.CAP_DAC_OVERRIDE, unix.CAP_FOWNER}
	return func(dir string, task draftjob.DraftTask, files ...*os.File) (result draftjob.DraftResult, err error) {
		source, err := os.OpenFile(dir, unix.O_PATH|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
		if err != nil {
			return result, err
		}
		defer source.Close()
		jail, err := detached.Clone(source, detached.Options{})
		if err != nil {
			return result, err
		}
		defer jail.Close()
		return draftjob.DraftFiles.Run(context.Background(), as, task, child.Options{
			Files: append([]*os.File{jail}, files...),
			Answer: func(_ json.RawMessage, asked []*os.File) (any, *os.File, error) {
				if len(asked) != 1 {
					return nil, nil, errors.New("the question names no folder")
				}
				marks, err := MarksOf(asked[0])
				return marks, nil, err
			},
		})
	}
}

// Remove deletes one of root's folders, if it exists, with all that agents have put in it.
func (h Helper) Remove(dir string) error {
	if _, err := h(dir, draftjob.DraftTask{Op: draftjob.Empty}); err != nil {
		return ignoreMissing(err)
	}
	return os.Remove(dir)
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// work has the helper do a task that needs the project. The draft is locked.
func (s *Store) work(use job.DraftUse, o *draft.Overlay, task draftjob.DraftTask, files ...*os.File) error {
	project, err := o.Clone(draft.Tree, "lower", detached.Options{ReadOnly: true})
	if err != nil {
		return err
	}
	defer project.Close()
	task.InUse = use.Sessions > 0
	_, err = s.Helper(o.Dir, task, append([]*os.File{project}, files...)...)
	return err
}
