package launch

import (
	"os"
	"reflect"
	"sync"

	"golang.org/x/sys/unix"

	"agentuser/bwrap"
	"agentuser/internal/root/mounts"
	"agentuser/internal/root/netns"
	"agentuser/internal/root/sandbox"
)

// spare keeps the next sandbox half built.
type spare struct {
	mu     sync.Mutex
	wanted *bwrap.Sandbox       // like the project's last; nil after Close
	system *sandbox.Description // the last one's, if its system can be attached ahead
	next   *halfBuilt
}

// halfBuilt is a sandbox whose init waits, as root, for its confinement. It has at most the
// machine's part of /etc: it holds none of the project's folders, and runs nothing of the agent's.
type halfBuilt struct {
	process  *bwrap.Process
	skeleton bwrap.Sandbox
	network  *netns.Namespace
	program  os.FileInfo // the bwrap that it runs
	table    *os.File    // the machine's mounts, opened before it started

	attaching sync.WaitGroup // sets the fields below
	namespace *mounts.Namespace
	ahead     *sandbox.Ahead
	failure   error
}

// program is nil if there is no bwrap.
func program() os.FileInfo {
	path, _ := bwrap.Path()
	info, _ := os.Stat(path)
	return info
}

// Prestart has a sandbox ready for the next view in that network. A failure shows again then.
func (b *Bubblewrap) Prestart(network *netns.Namespace) {
	s := &b.spare
	s.mu.Lock()
	defer s.mu.Unlock()
	if network != nil && s.wanted != nil && (s.next == nil || s.next.network != network) {
		s.next.discard()
		s.next = b.buildHalf(*s.wanted, s.system, network)
	}
}

// buildHalf does not wait for the sandbox. It returns nil after a failure. system may be nil.
func (b *Bubblewrap) buildHalf(skeleton bwrap.Sandbox, system *sandbox.Description, network *netns.Namespace) *halfBuilt {
	fd, err := unix.Open("/proc/self/mountinfo", unix.O_RDONLY|unix.O_CLOEXEC, 0) // os.Open would poll it, and take the news
	if err != nil {
		return nil
	}
	h := &halfBuilt{skeleton: skeleton, network: network, program: program(), table: os.NewFile(uintptr(fd), "mountinfo")}
	if h.process, err = bwrap.Prestart(b.Cgroup.ShownIn(skeleton), b.starter(network.Enter)); err != nil {
		_ = h.table.Close()
		return nil
	}
	if system != nil {
		h.attaching.Go(func() {
			if h.namespace, h.failure = namespaceOf(h.process); h.failure == nil {
				h.ahead, h.failure = system.AddAhead(h.namespace)
			}
		})
	}
	return h
}

// takeSpare returns the spare, confined, if it is just what a new sandbox would be. Otherwise it returns nil.
func (b *Bubblewrap) takeSpare(skeleton bwrap.Sandbox, d *sandbox.Description, network *netns.Namespace) *halfBuilt {
	s := &b.spare
	s.mu.Lock()
	h := s.next
	s.next, s.wanted, s.system = nil, &skeleton, d
	if d.Layer != nil {
		s.system = nil
	}
	s.mu.Unlock()

	if h != nil && h.network == network && os.SameFile(h.program, program()) && reflect.DeepEqual(h.skeleton, skeleton) &&
		h.hasSystemOf(d) && h.sameMounts() && h.process.Confine() == nil {
		_ = h.table.Close()
		return h
	}
	h.discard()
	return nil
}

// hasSystemOf reports whether all that was attached ahead is right for d.
func (h *halfBuilt) hasSystemOf(d *sandbox.Description) bool {
	h.attaching.Wait()
	return h.failure == nil && (h.ahead == nil || h.ahead.Suits(d))
}

// sameMounts reports whether the machine's mounts are those that the sandbox has copied
// beneath /usr and /etc, as its covers are planned from today's.
func (h *halfBuilt) sameMounts() bool {
	changes, err := unix.Poll([]unix.PollFd{{Fd: int32(h.table.Fd()), Events: unix.POLLPRI}}, 0)
	return err == nil && changes == 0
}

// discard accepts nil.
func (h *halfBuilt) discard() {
	if h == nil {
		return
	}
	h.process.Kill() // which ends the wait for its namespace
	h.attaching.Wait()
	h.process.Close()
	if h.namespace != nil {
		_ = h.namespace.Close() // it has no cover that could fail to come down
	}
	_ = h.table.Close()
}

func (s *spare) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.next.discard()
	s.next, s.wanted = nil, nil
}
