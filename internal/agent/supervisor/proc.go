package supervisor

// In /proc alone, the kernel lets the supervisor open more than the caller: all
// of init's own, and all of the processes outside a nested sandbox that the caller
// is in. A path says nothing of where it leads, as the caller may have any folder
// open, and mounts of its own. So each node is judged once it is held.

import (
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

func (n node) inProc() bool     { return n.fs.Type == unix.PROC_SUPER_MAGIC }
func (n node) isProcRoot() bool { return n.inProc() && n.kind == unix.S_IFDIR && n.inode == 1 }

// inOwnProc tells the sandbox's /proc from that of a pid namespace within, which cannot show init.
func (n node) inOwnProc() bool {
	var st unix.Stat_t
	return unix.Stat("/proc", &st) != nil || st.Dev == n.filesystem
}

// procEntry is what a node of /proc is called. The caller can forge it with a mount.
type procEntry struct {
	path      string // below /proc
	pid, rest string // the same in two parts, if it is a process's
}

func procEntryOf(n node) (e procEntry) {
	const top = "/proc/"
	name, _ := readlink(unix.AT_FDCWD, n.path())
	e.path = strings.TrimPrefix(name, "/")
	if at := strings.LastIndex(name, top); at >= 0 {
		e.path = name[at+len(top):]
	}
	first, rest, _ := strings.Cut(e.path, "/")
	if _, err := strconv.Atoi(first); err == nil {
		e.pid, e.rest = first, rest
	}
	return e
}

// names reports whether n is what the supervisor's own /proc has at this path.
func (e procEntry) names(n node) bool {
	known, err := openNode(unix.AT_FDCWD, "/proc/"+e.path, unix.O_NOFOLLOW, unix.RESOLVE_NO_SYMLINKS)
	if err != nil {
		return false
	}
	defer known.close()
	return known.filesystem == n.filesystem && known.inode == n.inode
}

// isPublic reports whether anybody may open this of any process.
func (e procEntry) isPublic() bool {
	return slices.Contains([]string{"", "cgroup", "cmdline", "comm", "limits", "mountinfo", "mounts", "stat", "statm", "status"}, e.rest)
}

// checkProc refuses a node that the supervisor may be able to open, and the caller not.
func (c *caller) checkProc(n node) error {
	if !n.inProc() || n.isProcRoot() {
		return nil
	}
	return c.checkEntry(n, procEntryOf(n))
}

func (c *caller) checkEntry(n node, e procEntry) error {
	switch own := n.inOwnProc(); {
	case own && !e.names(n):
	case e.isPublic(), own && c.isPeer(e.pid):
		return nil
	case !own && slices.Contains(strings.Fields(c.status["NStgid"])[1:], e.pid):
		return nil
	}
	return unix.EACCES
}

// isPeer reports whether the caller has the supervisor's rights over a process of the sandbox.
func (c *caller) isPeer(pid string) bool {
	if pid == c.status["Tgid"] {
		return true
	}
	other := readStatus(unix.AT_FDCWD, "/proc/"+pid+"/status")
	tgid := other.number("Tgid", 10)
	return tgid != 0 && tgid != uint64(unix.Getpid()) && c.shares("ns/user", unix.AT_FDCWD, "/proc/"+pid) && !c.landlocked() &&
		(!c.sudo() || c.mayTrace(pid, other))
}

// mayTrace is the kernel's rule for two processes of one user namespace, in which there may be several users.
func (c *caller) mayTrace(pid string, other status) bool {
	effective := c.status.number("CapEff", 16)
	if effective&(1<<unix.CAP_SYS_PTRACE) != 0 {
		return true
	}
	allAre := func(key string, id int) bool {
		ids, _ := other.ids(key)
		return slices.Equal(slices.Compact(ids), []int{id})
	}
	var file unix.Stat_t // which is root's if the process is not dumpable
	return allAre("Uid", c.as.uid) && allAre("Gid", c.as.gid) && other.number("CapPrm", 16)&^effective == 0 &&
		unix.Stat("/proc/"+pid+"/status", &file) == nil && int(file.Uid) == c.as.uid
}

// shares reports whether the caller is in the same namespace as the process with this folder.
func (c *caller) shares(namespace string, dir int, process string) bool {
	ours, _ := readlink(c.proc, namespace)
	theirs, err := readlink(dir, process+"/"+namespace)
	return err == nil && ours == theirs
}

// self returns what "self" or "thread-self" stands for in a /proc, which may be
// that of any pid namespace that the caller is in.
func (c *caller) self(proc node, thread bool) (string, error) {
	processes, threads := strings.Fields(c.status["NStgid"]), strings.Fields(c.status["NSpid"])
	for level, pid := range processes {
		if !c.shares("ns/pid", proc.fd, pid) || !slices.Equal(strings.Fields(readStatus(proc.fd, pid+"/status")["NStgid"]), processes[level:]) {
			continue
		}
		if thread {
			return pid + "/task/" + threads[level], nil
		}
		return pid, nil
	}
	return "", unix.ENOENT
}

// magicLink returns the name of a process's link without its thread, if it is one.
// A forged name could otherwise lead on through that link to one of the caller's making.
func (e procEntry) magicLink() (name string, ok bool) {
	parts := strings.Split(e.rest, "/")
	if len(parts) > 2 && parts[0] == "task" {
		parts = parts[2:]
	}
	ok = len(parts) == 1 && slices.Contains([]string{"cwd", "exe", "root"}, parts[0]) ||
		len(parts) == 2 && slices.Contains([]string{"fd", "ns"}, parts[0])
	return strings.Join(parts, "/"), ok
}

// followMagic opens what a process's link leads to. It goes through the
// supervisor's own /proc, where the caller cannot mount another link on top.
func (c *caller) followMagic(link node, e procEntry) (node, error) {
	name, ok := e.magicLink()
	switch {
	case !ok:
		return node{}, unix.EACCES
	case !link.inOwnProc(): // only the caller's own has passed the check
		return openNode(c.proc, name, 0, 0)
	}
	target, err := openNode(unix.AT_FDCWD, "/proc/"+e.path, 0, 0)
	if err == nil && !e.names(link) { // the pid has passed to another process since the check
		target.close()
		return node{}, unix.ENOENT
	}
	return target, err
}
