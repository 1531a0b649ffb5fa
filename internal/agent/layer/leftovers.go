package layer

import (
	"context"
	"time"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/system"
	"agentuser/internal/sys/safepath"
	"agentuser/internal/sys/tree"
)

// isMountPoint reports whether a file of the part Rest was made only to mount one of a session's
// on it. None is made where the seed has a file, and a package's file has a time in whole seconds.
func (l layer) isMountPoint(path string, info tree.Info) bool {
	if info.Kind != tree.File || info.Size != 0 || info.Mode != 0o444 ||
		info.Modified%int64(time.Second) == 0 || !safepath.Within(path, "/etc") {
		return false
	}
	// The seed is the project's root's, whose id is another for a survey.
	var st unix.Stat_t
	return unix.Lstat(l.path(system.Rest.Seed()), &st) == nil && st.Uid == info.UID && unix.Lstat(l.path(system.Rest.Seed(), path), &st) != nil
}

// removeMountPoints removes those of earlier sessions. Where nothing is mounted any more, one would show as an empty file.
func (l layer) removeMountPoints() error {
	rest, err := l.openUpper(system.Rest)
	if err != nil {
		return err
	}
	defer rest.Close()
	etc, err := rest.Enter("etc")
	if err != nil || etc == nil {
		return err
	}
	defer etc.Close()
	return tree.Walker[string]{
		MaxDepth: maxDepth,
		Visit: func(e tree.Entry[string]) (bool, error) {
			info, err := e.Parent.Stat(e.Name)
			if err == nil && l.isMountPoint(e.State+"/"+e.Name, info) {
				_ = unix.Unlinkat(e.Parent.FD(), e.Name, 0) // one that stays is no reason to refuse a session
			}
			return info.Kind == tree.Folder, nil
		},
		Enter: func(e tree.Entry[string], _ *tree.Dir) (string, error) { return e.State + "/" + e.Name, nil },
		Leave: func(tree.Entry[string], error) error { return nil },
	}.Run(context.Background(), etc, "/etc")
}
