package writer

import (
	"errors"
	"fmt"
	"path/filepath"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/change"
	"agentuser/internal/sys/tree"
)

// openObjects opens the repository's objects, unless git would write through a
// link, which an agent in the project itself can have left. Git goes by path, so
// a link that appears after this look is not noticed.
func (c *commits) openObjects() (*tree.Dir, error) {
	for _, dir := range []string{c.repo.Common, c.repo.Dir} {
		if err := refuseLinks(dir); err != nil {
			return nil, err
		}
	}
	return tree.OpenExact(filepath.Join(c.repo.Common, "objects"))
}

func refuseLinks(gitDir string) error {
	dir, err := tree.OpenExact(gitDir)
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Walk("", func(_ *tree.Dir, _, path string, info tree.Info) (bool, error) {
		written := change.Path(path).Within("refs", "logs", "reftable", "index")
		if info.Kind == tree.Link && (written || path == "objects" || path == "objects/pack") {
			return false, fmt.Errorf("%q is a link, and git would write through it", filepath.Join(gitDir, path))
		}
		return written || path == "objects", nil
	})
}

// makeFolders opens nested folders in dir, and makes those that are missing.
func makeFolders(dir *tree.Dir, names ...string) (*tree.Dir, error) {
	if err := unix.Mkdirat(dir.FD(), names[0], 0o777); err != nil && !errors.Is(err, unix.EEXIST) {
		return nil, err
	}
	sub, err := dir.Enter(names[0])
	if sub == nil {
		return nil, errors.Join(err, fmt.Errorf("%q in the repository is no plain folder", names[0]))
	} else if len(names) == 1 {
		return sub, nil
	}
	defer sub.Close()
	return makeFolders(sub, names[1:]...)
}
