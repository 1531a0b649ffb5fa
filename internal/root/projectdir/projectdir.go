// Package projectdir tells whether a project's folders are still in their places, and
// where they have gone if not. What it finds is only told to people: no session
// follows a folder until the project has been provisioned again.
//
// A moved folder is found by its file handle, which needs no search, and which an agent
// cannot forge. After a move to another filesystem, or on one without handles, only its
// ACL entry tells it, to a command that is typed inside. A place that the owner cannot
// reach is never named. Any other is named to the project's members too.
package projectdir

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/record"
	"agentuser/internal/sys/aclgrant"
	"agentuser/internal/sys/osthread"
	"agentuser/internal/sys/people"
	"agentuser/internal/sys/safepath"
)

// Admits reports whether one of p's folders has the ACL entry without which no session starts.
// With mapped ownership the agent needs no rights from it, so a chmod does not cancel it.
func Admits(p *record.Project, folder *os.File) (bool, error) {
	if p.Ownership == record.Mapped {
		return aclgrant.Marked(folder, p.UID)
	}
	return aclgrant.Granted(folder, p.UID)
}

// HandleOf returns nil if the folder's filesystem has no handles.
func HandleOf(folder *os.File) *record.Handle {
	defer runtime.KeepAlive(folder)
	handle, _, err := unix.NameToHandleAt(int(folder.Fd()), "", unix.AT_EMPTY_PATH)
	if err != nil {
		return nil
	}
	return &record.Handle{Type: handle.Type(), Bytes: handle.Bytes()}
}

// Moved returns nil unless dir, which is the project's folder or its common git directory,
// is gone, or is found elsewhere while another has taken its place. It looks as owner.
func Moved(p *record.Project, dir string, owner people.User) (move *record.Move) {
	handle, isGit := p.Handle, dir != p.Dir
	if isGit {
		handle = p.GitHandle
	}
	var marked bool
	err := osthread.AsUser(owner, func() (err error) {
		marked, err = isMarked(p, dir)
		return err
	})
	if marked || err != nil && !safepath.IsGone(err) {
		return nil
	}
	to := find(p, handle, dir, owner)
	if err == nil && to == "" {
		return nil // it has only lost its entry
	}
	return &record.Move{From: dir, To: to, Git: isGit}
}

func isMarked(p *record.Project, path string) (bool, error) {
	folder, err := safepath.OpenExact(path)
	if err != nil {
		return false, err
	}
	defer folder.Close()
	return aclgrant.Marked(folder, p.UID)
}

// find returns where the owner now reaches the folder that was at old, or "".
func find(p *record.Project, handle *record.Handle, old string, owner people.User) (path string) {
	if handle == nil {
		return ""
	}
	// Only open_by_handle_at needs the capability. Its answer is checked without.
	err := osthread.AsUser(owner, func() (err error) {
		path, err = pathOf(handle, old)
		return err
	}, unix.CAP_DAC_READ_SEARCH)
	var marked bool
	if err != nil || osthread.AsUser(owner, func() (err error) {
		marked, err = isMarked(p, path)
		return err
	}) != nil || !marked {
		return ""
	}
	return path
}

// pathOf asks the filesystem of the nearest folder above old that still exists.
func pathOf(handle *record.Handle, old string) (string, error) {
	how := &unix.OpenHow{Flags: unix.O_RDONLY | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS}
	above, err := unix.Openat2(unix.AT_FDCWD, filepath.Dir(old), how)
	if safepath.IsGone(err) {
		return pathOf(handle, filepath.Dir(old))
	} else if err != nil {
		return "", err
	}
	defer unix.Close(above)
	folder, err := unix.OpenByHandleAt(above, unix.NewFileHandle(handle.Type, handle.Bytes), unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC)
	if err != nil {
		return "", err
	}
	defer unix.Close(folder)
	return os.Readlink(fmt.Sprintf("/proc/thread-self/fd/%d", folder))
}
