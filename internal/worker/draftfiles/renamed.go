package draftfiles

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"agentuser/internal/sys/tree"
)

// renamed lists the folders that the draft has renamed.
func (d Draft) renamed() (folders []string, err error) {
	var held tally
	err = d.walkUpper(treeLayer, func(parent *tree.Dir, name, path string, info tree.Info) (bool, error) {
		if info.Kind != tree.Folder {
			return false, nil
		}
		marks, err := d.marks(parent, name)
		if marks.Renamed {
			folders, err = append(folders, path), held.add(path)
		}
		return !marks.Renamed, err
	})
	return folders, err
}

// copyUp gives the draft, which is mounted at top, its own copy of all that is in folders.
func copyUp(top *os.File, upperPath string, folders []string) error {
	merged, err := tree.Open(top)
	if err != nil {
		return err
	}
	defer merged.Close()
	upper, err := tree.OpenPath(upperPath)
	if err != nil {
		return err
	}
	defer upper.Close()
	for _, folder := range folders {
		dir, err := merged.Enter(folder)
		if err == nil {
			err = dir.Walk(folder+"/", func(parent *tree.Dir, name, path string, _ tree.Info) (bool, error) {
				if own, err := upper.Find(path); err != nil || own.Kind != tree.Absent {
					return true, err
				}
				// Changing nothing is enough to make the overlay copy.
				return true, unix.Fchownat(parent.FD(), name, -1, -1, unix.AT_SYMLINK_NOFOLLOW)
			})
			dir.Close()
		}
		if err != nil {
			return fmt.Errorf("copy the renamed folder %q into the draft: %w", folder, err)
		}
	}
	return nil
}
