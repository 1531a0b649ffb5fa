package drafts

import (
	"errors"
	"math"
	"os"
	"path/filepath"

	"agentuser/internal/model/draftjob"
	"agentuser/internal/model/job"
	"agentuser/internal/root/draft"
	"agentuser/internal/sys/detached"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/wire"
)

// Untie ends the dependence of a draft's renamed folders on their old names in the
// project. limit is the project's disk limit, or zero.
func (s *Store) Untie(name string, lowers draft.Lowers, untie draftjob.Untie, limit int64) error {
	task := draftjob.DraftTask{Op: draftjob.CopyRenamed, Untie: untie, Room: math.MaxInt64}
	if limit > 0 {
		task.Room = limit
		for _, dir := range layout.Counted(s.Project) {
			used, err := s.Helper(dir, draftjob.DraftTask{Op: draftjob.Measure})
			if ignoreMissing(err) != nil {
				return err
			}
			task.Room -= used.Size
		}
	}
	return s.locked(name, func(_ job.DraftUse, o *draft.Overlay) (err error) {
		task.InUse = o != nil
		if _, err := created(s.dir(name)); err != nil {
			return err
		}
		if o == nil {
			if o, err = mountOverlay(s.dir(name), lowers, writable); err != nil {
				return err
			}
			defer o.Close()
		}
		project, projectErr := o.Clone(draft.Tree, "lower", detached.Options{ReadOnly: true})
		merged, mergedErr := o.Clone(draft.Tree, "merged", detached.Options{})
		defer wire.CloseAll([]*os.File{project, merged})
		if err := errors.Join(projectErr, mergedErr, o.Refresh(draft.Tree)); err != nil {
			return err
		}
		result, err := s.Helper(o.Dir, task, project, merged)
		if err != nil {
			return err
		}
		return errors.Join(mark(filepath.Join(o.Dir, string(draft.Tree), "upper"), result.Marking), o.Refresh(draft.Tree))
	})
}
