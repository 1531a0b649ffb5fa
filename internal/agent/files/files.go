// Package files is the file server, through which root of a project's ids, and
// every user that it makes, works on the owner's and the agent's files.
//
// It is a process of the agent's in a sandbox's mount namespace, and serves that
// sandbox's "/" over FUSE. So a caller gets the agent's rights and no more, and
// what it makes is the agent's. The kernel checks no permission, so each refusal is made here.
//
// Every request is carried out by path, in the sandbox as it is at that moment, and
// through no link: a cover holds from when it is added. Only an open file
// stays open. The kernel may cache no name and no attribute, so no answer is stale.
package files

import (
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"os"
	"runtime/debug"
	"sync"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"agentuser/internal/model/control"
	"agentuser/internal/model/system"
	"agentuser/internal/sys/child"
)

// Handler must be given to child.Main.
func Handler() child.Handler { return system.Files.Handler(serve) }

// server answers the kernel's requests. Those that it has no method for get ENOSYS.
type server struct {
	fuse.RawFileSystem
	agent    fuse.Owner
	asCaller bool
	// device is that of the server's own mount.
	device uint64
	// uncached says that the kernel can map a file whose reads and writes bypass its cache.
	uncached bool

	nodes   *nodes
	numbers inodeNumbers
	locks   locks
	watches *watches
	// moving is held for writing during a rename, and for reading while a node's path is in use.
	moving sync.RWMutex
	// widening is held for writing while modes are widened for root, and for reading
	// by other requests, so that no caller copies such a mode or has its own undone.
	widening sync.RWMutex
}

func serve(call *child.Call, config system.FilesConfig) error {
	if len(call.Files) != 3 {
		return fmt.Errorf("the file server got %d files, and needs a mount namespace, /dev/fuse and the root of its mount", len(call.Files))
	}
	connection, err := takeOver(call.Files[1])
	if err != nil {
		return err
	}
	mount := call.Files[2]
	defer mount.Close()
	root, err := peek(int(mount.Fd()))
	if err != nil {
		return fmt.Errorf("examine the file server's mount: %w", err)
	}
	if err := refusals().Load(); err != nil {
		return err
	}
	s := &server{
		RawFileSystem: fuse.NewDefaultRawFileSystem(),
		agent:         fuse.Owner{Uid: call.User.UID, Gid: call.User.GID},
		asCaller:      config.AsCaller,
		device:        unix.Mkdev(root.Dev_major, root.Dev_minor),
		nodes:         newNodes(),
		numbers:       inodeNumbers{devices: map[uint64]uint64{}},
		locks:         locks{holders: map[fileID]map[uint64]*holder{}, claims: map[fileID]claim{}},
	}
	var answers fuse.RawFileSystem = s
	if config.AsCaller {
		if r, err := startReplayer(s, int(mount.Fd()), connection); err != nil {
			s.watches = nil
			slog.Warn("containers will not be told of changed files", "error", err)
		} else {
			answers = r
		}
	}
	session, err := fuse.NewServer(answers, fmt.Sprintf("/dev/fd/%d", connection), options())
	if err != nil {
		return fmt.Errorf("start the file server: %w", err)
	}
	go session.Serve()
	if err := call.Parent.Send(control.None{}); err != nil {
		return err
	}
	call.Parent.AwaitHangup()
	s.widening.Lock() // for good, so that no mode is left widened
	return nil
}

// takeOver turns the connection into a descriptor for the library, which closes it, and whose reads must wait.
func takeOver(connection *os.File) (int, error) {
	defer connection.Close()
	fd, err := duplicate(int(connection.Fd()))
	if err != nil {
		return -1, os.NewSyscallError("fcntl", err)
	}
	return fd, os.NewSyscallError("fcntl", unix.SetNonblock(fd, false))
}

func options() *fuse.MountOptions {
	return &fuse.MountOptions{
		MaxWrite:           1 << 20,
		MaxBackground:      64,
		EnableLocks:        true,
		DisableReadDirPlus: true, // its attributes could not be kept
		DisableSplice:      true,
		// The real filesystem clears the setuid bit of a file that the agent writes to.
		ExtraCapabilities:    fuse.CAP_ATOMIC_O_TRUNC | fuse.CAP_HANDLE_KILLPRIV_V2 | fuse.CAP_DIRECT_IO_ALLOW_MMAP,
		DisabledCapabilities: fuse.CAP_PASSTHROUGH,
		Logger:               log.New(io.Discard, "", 0), // a caller could fill the service's log
		PanicHandler: func(cause any) fuse.Status {
			slog.Error("the file server failed", "cause", cause, "stack", string(debug.Stack()))
			return fuse.EIO
		},
	}
}

func (s *server) Init(session *fuse.Server) {
	s.uncached = session.KernelSettings().Flags64()&fuse.CAP_DIRECT_IO_ALLOW_MMAP != 0
}

func status(err error) fuse.Status {
	if err == nil {
		return fuse.OK
	}
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return fuse.Status(errno)
	}
	return fuse.EIO
}
