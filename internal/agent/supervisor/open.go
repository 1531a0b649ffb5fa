package supervisor

import (
	"encoding/binary"
	"errors"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"agentuser/internal/sys/procstat"
)

const (
	// The flags of Linux 5.12. A later one might change how a path is resolved.
	knownFlags   = 1<<23 - 1
	knownResolve = resolveCached<<1 - 1

	// createTries bounds the race with whoever creates and removes the same name.
	createTries = 40
)

// openat2 is supervised because its mode lies in memory, where a filter cannot see a setuid bit.
func openat2(c *caller) error {
	how, err := c.openHow()
	if err != nil {
		return err
	}
	path, err := c.path(1)
	if err != nil {
		return err
	}
	flags := int(how.Flags)
	if uint32(how.Mode)&c.setID != 0 {
		return unix.EPERM
	}
	if flags&unix.O_PATH == 0 && c.landlocked() {
		return errCannot
	}
	unix.Umask(int(c.status.number("Umask", 8)))

	create := flags&unix.O_CREAT != 0
	exclusive := create && flags&unix.O_EXCL != 0
	l := lookup{caller: c, resolve: how.Resolve, create: create, exclusive: exclusive, noFollow: exclusive || flags&unix.O_NOFOLLOW != 0}
	for range createTries {
		found, missing, err := l.find(c.intArg(0), path)
		if err != nil {
			return err
		}
		if missing == "" {
			return c.open(found, flags, uint32(how.Mode))
		}
		// With O_EXCL the kernel opens nothing that the lookup has not seen.
		fd, err := unix.Openat(found.fd, missing, flags|unix.O_EXCL|unix.O_CLOEXEC, uint32(how.Mode))
		found.close()
		if err == nil {
			defer unix.Close(fd)
			return c.ReturnFile(fd, flags&unix.O_CLOEXEC != 0)
		}
		if exclusive || !errors.Is(err, unix.EEXIST) {
			return err
		}
	}
	return unix.EAGAIN
}

// openHow copies openat2's struct, and checks it as the kernel does.
func (c *caller) openHow() (how unix.OpenHow, err error) {
	size := c.Args[3]
	if size < unix.SizeofOpenHow {
		return how, unix.EINVAL
	} else if size > uint64(os.Getpagesize()) {
		return how, unix.E2BIG
	}
	data, err := c.memory(c.Args[2], int(size))
	switch {
	case err != nil:
		return how, err
	case len(data) < int(size):
		return how, unix.EFAULT
	case slices.ContainsFunc(data[unix.SizeofOpenHow:], func(b byte) bool { return b != 0 }):
		return how, unix.E2BIG
	}
	if _, err := binary.Decode(data, binary.NativeEndian, &how); err != nil {
		return how, err
	}
	if how.Flags&^knownFlags != 0 || how.Resolve&^knownResolve != 0 {
		return how, unix.EINVAL
	}
	// The kernel judges the flags before it finds that the path is empty.
	if _, err := unix.Openat2(-1, "", &how); !errors.Is(err, unix.ENOENT) {
		return how, err
	}
	return how, nil
}

// open answers with a file that exists. It closes the node.
func (c *caller) open(found node, flags int, mode uint32) (err error) {
	if flags&unix.O_PATH != 0 {
		defer found.close()
		return c.returnPath(found, flags)
	}
	if found.kind == unix.S_IFCHR && found.device == unix.Mkdev(5, 0) { // /dev/tty
		found.close()
		if found, err = c.terminal(); err != nil {
			return err
		}
	}
	o := &opening{caller: c, node: found, flags: flags, mode: mode, opened: -1}
	if err = o.try(); errors.Is(err, unix.EAGAIN) && flags&unix.O_NONBLOCK == 0 {
		return &blockedError{o.try, o.release}
	}
	o.release()
	return err
}

// terminal finds the caller's controlling terminal.
func (c *caller) terminal() (node, error) {
	const ptsMajor = 136
	text, err := os.ReadFile("/proc/" + strconv.Itoa(c.Thread) + "/stat")
	if err != nil {
		return node{}, err
	}
	line, _ := procstat.Parse(string(text)) // a line that cannot be read names no terminal
	device, _ := strconv.ParseUint(line[procstat.Terminal], 10, 64)
	if unix.Major(device) == ptsMajor {
		if found, _, err := (lookup{caller: c}).find(unix.AT_FDCWD, "/dev/pts/"+strconv.Itoa(int(unix.Minor(device)))); err == nil {
			return found, nil
		}
	}
	return node{}, unix.ENXIO
}

// opening is an open that may have to wait: for a FIFO's other end, or for a lease to be given up.
type opening struct {
	*caller
	node   node
	flags  int
	mode   uint32
	opened int // or -1
}

func (o *opening) release() {
	o.node.close()
	_ = unix.Close(o.opened)
}

// try answers the call, or returns EAGAIN where the kernel would wait.
func (o *opening) try() error {
	waits := o.flags&unix.O_NONBLOCK == 0
	waitsForPeer := waits && o.node.kind == unix.S_IFIFO
	if o.opened < 0 {
		fd, err := unix.Open(o.node.path(), o.flags&^unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, o.mode)
		if waitsForPeer && errors.Is(err, unix.ENXIO) {
			return unix.EAGAIN
		} else if err != nil {
			return err
		}
		o.opened = fd
	}
	if waitsForPeer && o.flags&unix.O_ACCMODE == unix.O_RDONLY && !hasHadWriter(o.opened) {
		return unix.EAGAIN
	}
	if waits {
		if err := unix.SetNonblock(o.opened, false); err != nil {
			return err
		}
	}
	return o.ReturnFile(o.opened, o.flags&unix.O_CLOEXEC != 0)
}

// hasHadWriter reports whether a FIFO has had a writer since fd was opened. It takes no data.
func hasHadWriter(fd int) bool {
	var pipe [2]int
	if unix.Pipe2(pipe[:], unix.O_CLOEXEC) != nil {
		return false
	}
	defer unix.Close(pipe[0])
	defer unix.Close(pipe[1])
	if n, _ := unix.Tee(fd, pipe[1], 1, unix.SPLICE_F_NONBLOCK); n != 0 { // data, or EAGAIN for a silent writer
		return true
	}
	hungUp, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd)}}, 0)
	return hungUp > 0
}
