package draftfiles

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/change"
	"agentuser/internal/model/draftjob"
	"agentuser/internal/sys/gitindex"
	"agentuser/internal/sys/tree"
	"agentuser/internal/sys/wire"
)

// prepare finds what a new run of sessions must keep.
func (d Draft) prepare() (result draftjob.DraftResult, err error) {
	stamps, err := d.loadStamps()
	if err != nil {
		return result, err
	}
	runs := map[int64]bool{}
	for _, stamp := range stamps {
		runs[stamp.Since], runs[stamp.Agreed] = true, true
	}
	result.Runs, result.OpaqueObjects = slices.Collect(maps.Keys(runs)), map[string][]wire.Text{}
	for layer, prefix := range map[string]change.Path{treeLayer: "", gitLayer: ".git/"} {
		var objects []change.Path
		touched, err := d.touches(layer, func(p change.Path) bool {
			if isObjects(prefix+p) && p.Name() == "objects" {
				objects = append(objects, p)
			}
			return isObjects(prefix + p)
		})
		if err == nil {
			result.OpaqueObjects[layer], err = d.shareObjects(layer, objects)
		}
		if err != nil {
			return result, err
		}
		own, renewed := change.Set{}, map[change.Path][]change.Path{}
		for _, touch := range touched {
			whole := change.Touch{Path: prefix + touch.Path, Whole: touch.Whole}
			if dir, _ := whole.Path.GitDir(); !whole.IsGitState() {
				continue
			} else if d.isRenewedIndex(layer, touch.Path) {
				renewed[dir] = append(renewed[dir], touch.Path)
			} else {
				own[dir] = true
			}
		}
		maps.DeleteFunc(renewed, func(dir change.Path, _ []change.Path) bool { return own[dir] })
		if err := d.drop(layer, slices.Concat(slices.Collect(maps.Values(renewed))...)); err != nil {
			return result, err
		}
		for dir := range own {
			result.OwnGit = append(result.OwnGit, wire.Text(dir))
		}
	}
	return result, nil
}

// shareObjects lets the draft see all of the project's objects again, where it has made
// a folder first or its git gc has removed one. Objects are named by their content,
// so those of the two sides cannot clash. It returns the folders that root must merge.
func (d Draft) shareObjects(layer string, folders []change.Path) (opaque []wire.Text, err error) {
	for _, folder := range folders {
		upper, err := tree.OpenPath(filepath.Join(d.Dir, layer, "upper"))
		if err != nil {
			return nil, err
		}
		objects, err := upper.Enter(string(folder))
		if upper.Close(); err == nil {
			err = objects.Walk(string(folder)+"/", func(parent *tree.Dir, name, path string, info tree.Info) (bool, error) {
				if info.Kind == tree.Special { // a whiteout
					return false, unix.Unlinkat(parent.FD(), name, 0)
				} else if info.Kind != tree.Folder || name == "info" || change.Path(path).Parent() != folder {
					return false, nil
				}
				marks, err := d.marks(parent, name)
				if marks.Opaque {
					opaque = append(opaque, wire.Text(path))
				}
				return true, err
			})
		}
		if objects.Close(); err != nil {
			return nil, err
		}
	}
	return opaque, nil
}

// isRenewedIndex reports whether path is an index that the draft has written, with nothing new staged.
func (d Draft) isRenewedIndex(layer string, path change.Path) bool {
	if path.Name() != "index" {
		return false
	}
	top, err := tree.OpenPath(filepath.Join(d.Dir, layer))
	if err != nil {
		return false
	}
	defer top.Close()
	ours, oursErr := top.Read("upper/" + string(path))
	copied, copiedErr := top.Read(draftjob.GitStateLayer + "/" + string(path))
	defer wire.CloseAll([]*os.File{ours, copied})
	return oursErr == nil && copiedErr == nil && gitindex.SameStaged(ours, copied)
}

// dropGitState makes the draft show the project's repository as it is. Its objects
// and settings stay.
func (d Draft) dropGitState() error {
	touched, err := d.gitTouches()
	if err != nil {
		return err
	}
	var inTree, inCommon []change.Path
	for _, touch := range touched {
		if touch.IsGitState() && touch.Path != ".git" {
			inTree, inCommon = append(inTree, touch.Path), append(inCommon, touch.Path[len(".git/"):])
		}
	}
	for layer, paths := range map[string][]change.Path{treeLayer: inTree, gitLayer: inCommon} {
		if err := errors.Join(d.drop(layer, paths), d.discard(unix.AT_FDCWD, filepath.Join(d.Dir, layer, draftjob.GitStateDir))); err != nil {
			return err
		}
	}
	return nil
}
