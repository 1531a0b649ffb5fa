package acl

import (
	"time"

	"golang.org/x/sys/unix"

	"agentuser/internal/sys/tree"
)

// A link count says where a file is only while nobody links, renames or removes it.
// Each of those moves the file's change time, which is how this file tells.

// awaitFileClock returns once further changes get a stamp later than the given one.
// It does not wait for a stamp that lies in the future.
func awaitFileClock(stamp int64) {
	for tree.Now() <= stamp && stamp <= time.Now().UnixNano() {
		time.Sleep(time.Millisecond)
	}
}

// touched reports whether n may have changed since the walk began.
func (w *walker) touched(n *node) bool { return n.stat.Ctim.Nano() >= w.started }

// stillNamed reports whether a file's link count includes the name by which it was
// opened. Had that been removed in between, its one link could lie outside the tree.
func (w *walker) stillNamed(n *node) bool {
	if n.parent == nil || n.isDir() || !w.touched(n) {
		return true
	}
	awaitFileClock(n.stat.Ctim.Nano())
	// An unlink lowers the count before the name goes. It holds the folder's lock
	// throughout, and reading the folder waits for that.
	dir, err := unix.Openat(n.parent.fd, ".", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(dir)
	if _, err := unix.Getdents(dir, make([]byte, 512)); err != nil {
		return false
	}
	var now unix.Stat_t
	return unix.Fstatat(dir, n.name, &now, unix.AT_SYMLINK_NOFOLLOW) == nil &&
		inode{now.Dev, now.Ino} == n.inode() && now.Nlink == n.stat.Nlink && now.Ctim == n.stat.Ctim
}
