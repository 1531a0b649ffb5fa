package draftfiles

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"agentuser/internal/model/change"
	"agentuser/internal/model/draftjob"
	"agentuser/internal/sys/atomicfile"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/tree"
)

// A tally bounds the paths that are held for a draft, in number and in bytes.
type tally struct{ paths, bytes int }

func (t *tally) add(path string) error {
	t.paths++
	if t.bytes += len(path); t.paths > change.MaxChanges || t.bytes > change.MaxPathBytes {
		return change.TooMany()
	}
	return nil
}

// walkUpper walks what a draft has written to a layer.
func (d Draft) walkUpper(layer string, visit tree.Visitor) error {
	upper, err := tree.OpenPath(filepath.Join(d.Dir, layer, "upper"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer upper.Close()
	return upper.Walk("", visit)
}

// marks returns those of the folder name, and none for anything else.
func (d Draft) marks(parent *tree.Dir, name string) (draftjob.Marks, error) {
	dir, err := parent.Enter(name)
	if dir == nil {
		return draftjob.Marks{}, err
	}
	defer dir.Close()
	f, err := dir.Readable()
	if err != nil {
		return draftjob.Marks{}, err
	}
	defer f.Close()
	return d.Marks(f)
}

func (d Draft) isWhole(parent *tree.Dir, name string, info tree.Info) (bool, error) {
	if info.Kind != tree.Folder {
		return true, nil
	}
	marks, err := d.marks(parent, name)
	return marks.Opaque || marks.Redirect != "", err
}

// touches lists a layer's touches, except those that skip accepts. It does not
// look beneath whole ones, so a new node_modules costs one entry.
func (d Draft) touches(layer string, skip func(change.Path) bool) (touched []change.Touch, err error) {
	var held tally
	err = d.walkUpper(layer, func(parent *tree.Dir, name, path string, info tree.Info) (bool, error) {
		if skip(change.Path(path)) {
			return false, nil
		} else if err := held.add(path); err != nil {
			return false, err
		}
		whole, err := d.isWhole(parent, name, info)
		touched = append(touched, change.Touch{Path: change.Path(path), Whole: whole})
		return !whole, err
	})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(touched, func(a, b change.Touch) int { return cmp.Compare(a.Path, b.Path) })
	return touched, nil
}

// isObjects reports whether path is where a repository keeps its objects, which can be many.
func isObjects(path change.Path) bool {
	dir, _ := path.GitDir()
	return dir != "" && (path.Name() == "objects" || path.Name() == "lfs") && !strings.Contains(string(path), "/refs/")
}

// gitTouches lists those of change.Inventory.Git.
func (d Draft) gitTouches() ([]change.Touch, error) {
	own, err := d.touches(treeLayer, func(p change.Path) bool { return !p.Within(".git") || isObjects(p) })
	if err != nil {
		return nil, err
	}
	common, err := d.touches(gitLayer, func(p change.Path) bool { return isObjects(".git/" + p) })
	for _, touch := range common {
		own = append(own, change.Touch{Path: ".git/" + touch.Path, Whole: touch.Whole})
	}
	return own, err
}

// takeInventory brings the inventory up to date: each new touch is stamped with the time
// at which the draft was entered, and with what project has there. If the draft
// is not mounted, that ends the run of sessions.
func (d Draft) takeInventory(project *tree.Dir) (change.Inventory, error) {
	entered := filepath.Join(d.Dir, "entered")
	marker, err := os.Lstat(entered)
	if err != nil {
		if marker, err = os.Lstat(filepath.Join(d.Dir, "format")); err != nil {
			return change.Inventory{}, err
		}
	}
	since := marker.ModTime()
	touched, err := d.touches(treeLayer, func(p change.Path) bool { return p == ".git" })
	if err != nil {
		return change.Inventory{}, err
	}
	inventory := change.Inventory{Touched: touched}
	if inventory.Git, err = d.gitTouches(); err == nil && d.Renames {
		inventory.Renamed, err = d.renamed()
	}
	old, stampsErr := d.loadStamps()
	if err := errors.Join(err, stampsErr); err != nil {
		return change.Inventory{}, err
	}

	stamps, whole := change.Stamps{}, change.Set{}
	for _, touch := range touched {
		stamp, known := old[touch.Path]
		if !known || stamp.Holder && touch.Whole {
			// What cannot be looked up is noted as absent, and so conflicts if it is there.
			found, _ := project.Find(string(touch.Path))
			stamp.Path, stamp.Since, stamp.Holder = touch.Path, since.UnixNano(), !touch.Whole
			stamp.Kind, stamp.Inode, stamp.Mode = found.Kind, found.Inode, found.Perm()
		}
		stamps[touch.Path], whole[touch.Path] = stamp, touch.Whole
	}
	// A stamp outlives its touch beneath a whole one, and while a session may be
	// halfway through replacing the file.
	var outliving tally
	for path, stamp := range old {
		if _, current := stamps[path]; current || !d.InUse && !whole.Covers(path) {
			continue
		} else if err := outliving.add(string(path)); err != nil {
			return change.Inventory{}, err
		}
		stamps[path] = stamp
	}
	if !maps.Equal(stamps, old) {
		err = d.saveStamps(stamps)
	}
	if err == nil && !d.InUse {
		if err = os.Remove(entered); errors.Is(err, fs.ErrNotExist) {
			err = nil
		}
	}
	inventory.Stamps = slices.Collect(maps.Values(stamps))
	return inventory, err
}

func (d Draft) noteReowned() error {
	stamps, err := d.loadStamps()
	if err != nil {
		return err
	}
	now := time.Now().UnixNano()
	for path, stamp := range stamps {
		stamp.Reowned = now
		stamps[path] = stamp
	}
	return d.saveStamps(stamps)
}

func (d Draft) loadStamps() (change.Stamps, error) {
	path := filepath.Join(d.Dir, "ledger.json")
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return change.Stamps{}, nil
	} else if err != nil {
		return nil, err
	}
	var stamps []change.Stamp
	if err := json.Unmarshal(data, &stamps); err != nil {
		return nil, hint.Errorf("%s is damaged: %w", path, err).
			Next("Remove that file. Whatever the owner changed after the draft was made may then conflict.")
	}
	return change.Index(stamps), nil
}

func (d Draft) saveStamps(stamps change.Stamps) error {
	data, err := json.Marshal(slices.Collect(maps.Values(stamps)))
	if err != nil {
		return err
	}
	return atomicfile.Write(filepath.Join(d.Dir, "ledger.json"), data, 0o600)
}
