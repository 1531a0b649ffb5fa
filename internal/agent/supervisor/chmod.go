package supervisor

// A folder inherits the setgid bit from its parent, and chmod, cp and tar pass on
// the bits that they find. On a folder the bit lends nobody's rights.
// With sudo, packages also set both bits on files of their own, which no project can hold.

import (
	"strconv"

	"golang.org/x/sys/unix"
)

func fchmod(c *caller) error {
	// The link of an O_PATH descriptor, which fchmod refuses, has no permissions.
	var link unix.Stat_t
	if unix.Fstatat(c.proc, "fd/"+strconv.Itoa(c.intArg(0)), &link, unix.AT_SYMLINK_NOFOLLOW) == nil && link.Mode&0o777 == 0 || c.intArg(0) < 0 {
		return unix.EBADF
	}
	return c.chmod(c.intArg(0), "", c.Args[1], unix.AT_EMPTY_PATH)
}

func fchmodat(c *caller) error { return c.chmodPath(c.intArg(0), 1, 0) }

func fchmodat2(c *caller) error {
	if c.intArg(3)&^(unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH) != 0 {
		return unix.EINVAL
	}
	return c.chmodPath(c.intArg(0), 1, c.intArg(3))
}

// chmodPath serves a call whose mode follows its path.
func (c *caller) chmodPath(dirfd, pathArg, flags int) error {
	path, err := c.path(pathArg)
	if err != nil {
		return err
	}
	return c.chmod(dirfd, path, c.Args[pathArg+1], flags)
}

func (c *caller) chmod(dirfd int, path string, mode uint64, flags int) (err error) {
	var found node
	if path == "" && flags&unix.AT_EMPTY_PATH != 0 {
		found, err = c.file(dirfd)
	} else {
		found, _, err = lookup{caller: c, noFollow: flags&unix.AT_SYMLINK_NOFOLLOW != 0}.find(dirfd, path)
	}
	if err != nil {
		return err
	}
	defer found.close()
	switch {
	case found.kind == unix.S_IFLNK:
		return unix.EOPNOTSUPP
	case c.sudo() && int(found.uid) != c.agent.uid:
		return c.answer(c.chmodAsOwner(found, uint32(mode)&0o7777))
	case found.kind != unix.S_IFDIR, mode&unix.S_ISUID != 0:
		return unix.EPERM
	}
	return c.answer(c.chmodFolder(found, uint32(mode)&0o7777))
}

// chmodAsOwner serves a file of root's, or of an account that a package has added. The thread
// acts as just the owner and the group that it has seen. So if the file has passed to the
// agent since, the kernel refuses, and if it has passed to the agent's group, drops the setgid bit.
func (c *caller) chmodAsOwner(file node, mode uint32) error {
	if int(file.uid) != c.as.uid && !c.as.caps.has(unix.CAP_FOWNER) {
		return unix.EPERM
	}
	if file.kind != unix.S_IFDIR && mode&unix.S_ISGID != 0 && int(file.gid) == c.agent.gid {
		return unix.EPERM
	}
	if !c.keepsSetgid(file) {
		mode &^= unix.S_ISGID
	}
	if err := c.become(credentials{uid: int(file.uid), gid: int(file.gid)}); err != nil {
		return err
	}
	return unix.Chmod(file.path(), mode)
}

// keepsSetgid reports whether the kernel would let the caller's chmod leave the bit.
func (c *caller) keepsSetgid(file node) bool {
	const unmapped = 65534 // stands for any group that the sandbox lacks, over which root has no say
	return c.as.inGroup(file.gid) || c.as.caps.has(unix.CAP_FSETID) && (file.gid != unmapped || int(file.uid) != c.agent.uid)
}

// chmodFolder does not let a folder lose the bit unnoticed. The kernel clears it
// for a caller outside the folder's group, as the agent is and the owner may not be.
func (c *caller) chmodFolder(folder node, mode uint32) error {
	switch {
	case folder.mode&unix.S_ISGID == 0, c.keepsSetgid(folder):
		return unix.Chmod(folder.path(), mode)
	case folder.mode == mode && (int(folder.uid) == c.as.uid || c.as.caps.has(unix.CAP_FOWNER)):
		return nil
	}
	return unix.EPERM
}
