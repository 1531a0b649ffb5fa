package supervisor

// Git replaces a file by unlinking it and creating it again, which fails on a mount
// point. The agent's copy of a protected file is one, unless its whole folder is copied.
// So for git alone, the unlink leaves such a file, and the creation empties it.
//
// This guards nothing: the caller could open the file and empty it itself.

import (
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"agentuser/internal/model/cover"
	"agentuser/internal/sys/seccomp"
)

// replacingCalls are just as git makes them, which spares most other programs the detour.
func replacingCalls() []call {
	unlink, pathArg := unlinkCall()
	return []call{
		{unlink, func(c *caller) error { return c.keepFile(pathArg) }, errLeaveToKernel},
		{seccomp.Call(unix.SYS_OPENAT, seccomp.Is(2, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL), fromCurrentFolder()), emptyFile, errLeaveToKernel},
	}
}

func fromCurrentFolder() seccomp.Condition { return seccomp.Is(0, 1<<32+unix.AT_FDCWD) }

// copiedFiles returns the last names of the sandbox's copies of single files that git could track.
func copiedFiles() (names []string) {
	mounts, _ := mountinfo.GetMounts(nil) // without them, git fails as it would without a supervisor
	for _, m := range mounts {
		if !strings.HasSuffix(path.Dir(m.Root), path.Join(cover.Kept, cover.FileCopies)) || strings.Contains(m.Mountpoint+"/", "/.git/") {
			continue
		} else if info, err := os.Lstat(m.Mountpoint); err == nil && info.Mode().IsRegular() && inRepository(m.Mountpoint) {
			names = append(names, path.Base(m.Mountpoint))
		}
	}
	return names
}

func inRepository(file string) bool {
	dir := path.Dir(file)
	_, err := os.Lstat(path.Join(dir, ".git"))
	return err == nil || dir != "/" && inRepository(dir)
}

func isReplacing(request *seccomp.Request) bool {
	unlink, _ := unlinkCall()
	return request.Call == unlink.Call || request.Call == unix.SYS_OPENAT
}

// namesCopy is a quick test for one of replacingCalls, nearly all of which are about other files.
func (s *server) namesCopy(request *seccomp.Request) bool {
	pathArg := 1
	if unlink, arg := unlinkCall(); request.Call == unlink.Call {
		pathArg = arg
	}
	name, err := (&caller{Request: request}).path(pathArg)
	return err == nil && slices.Contains(s.copied, path.Base(name))
}

// mountedFile returns the writable file that git has named, if that is a mount point.
func (c *caller) mountedFile(pathArg int) (node, error) {
	if c.status["Name"] != "git" {
		return node{}, errCannot
	}
	name, err := c.path(pathArg)
	if err != nil || c.landlocked() {
		return node{}, errCannot
	}
	found, _, err := lookup{caller: c, noFollow: true}.find(unix.AT_FDCWD, name)
	if err != nil {
		return node{}, err
	}
	var st unix.Statx_t
	err = unix.Statx(found.fd, "", unix.AT_EMPTY_PATH, 0, &st)
	if err != nil || st.Attributes&unix.STATX_ATTR_MOUNT_ROOT == 0 || found.kind != unix.S_IFREG || found.fs.Flags&unix.ST_RDONLY != 0 {
		found.close()
		return node{}, errCannot
	}
	return found, nil
}

func (c *caller) keepFile(pathArg int) error {
	found, err := c.mountedFile(pathArg)
	if err != nil {
		return err
	}
	found.close()
	// These only remove, and should say that they cannot.
	line, err := os.ReadFile("/proc/" + strconv.Itoa(c.Thread) + "/cmdline")
	if words := strings.Split(string(line), "\x00"); err != nil || slices.Contains(words, "clean") || slices.Contains(words, "rm") {
		return errCannot
	}
	c.Return(0)
	return nil
}

func emptyFile(c *caller) error {
	found, err := c.mountedFile(1)
	if err != nil {
		return err
	}
	defer found.close()
	fd, err := unix.Open(found.path(), unix.O_WRONLY|unix.O_TRUNC|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if err := unix.Fchmod(fd, uint32(c.Args[3]&0o777&^c.status.number("Umask", 8))); err != nil {
		return err
	}
	return c.ReturnFile(fd, false)
}
