package files

import (
	"path"
	"slices"
	"sync"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

// A node is an inode of the kernel's. It stands for a path, and for whatever file of its
// kind is there, so a mount of it outlasts a file that is replaced or covered. Two hard links are two nodes.
//
// While it is open as a regular file it stands for that file, because the kernel
// has one cache for it. Another file at the path then gets a new node.
type node struct {
	id   uint64
	kind uint32 // the S_IFMT bits

	parent   *node
	name     string
	children map[string]*node
	lookups  uint64
	open     []*handle
}

// A handle is an open file or folder. The kernel knows it by its descriptor.
type handle struct {
	fd     int
	node   *node
	file   fileID
	access int  // O_RDONLY, O_WRONLY or O_RDWR
	claims bool // see sqlite.go
}

type fileID struct{ device, inode uint64 }

func idOf(st *unix.Stat_t) fileID { return fileID{st.Dev, st.Ino} }

func kindOf(st *unix.Stat_t) uint32 { return st.Mode & unix.S_IFMT }

// holdsOther reports whether the node is open as another file than this.
func (n *node) holdsOther(file fileID) bool { return len(n.open) > 0 && n.open[0].file != file }

// nodes holds what the kernel has looked up and not forgotten, and what it has open.
type nodes struct {
	mu      sync.Mutex
	byID    map[uint64]*node
	last    uint64
	handles map[uint64]*handle
}

func newNodes() *nodes {
	root := &node{id: fuse.FUSE_ROOT_ID, kind: unix.S_IFDIR}
	return &nodes{byID: map[uint64]*node{root.id: root}, last: root.id, handles: map[uint64]*handle{}}
}

// get returns a node that the kernel names in a request, and so has not forgotten.
func (t *nodes) get(id uint64) *node {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.byID[id]
}

func (t *nodes) path(n *node) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	names := make([]string, 0, 16)
	for ; n.parent != nil; n = n.parent {
		names = append(names, n.name)
	}
	names = append(names, "/")
	slices.Reverse(names)
	return path.Join(names...)
}

// found returns the node for the file that has a name, and counts the lookup.
func (t *nodes) found(parent *node, name string, st *unix.Stat_t) *node {
	t.mu.Lock()
	defer t.mu.Unlock()
	n := parent.children[name]
	if n == nil || n.kind != kindOf(st) || n.holdsOther(idOf(st)) {
		n = t.add(kindOf(st))
		parent.adopt(name, n)
	}
	n.lookups++
	return n
}

// apart returns a new node for a name, which keeps the node that it has. It counts as looked up.
func (t *nodes) apart(parent *node, name string, kind uint32) *node {
	t.mu.Lock()
	defer t.mu.Unlock()
	n := t.add(kind)
	n.parent, n.name, n.lookups = parent, name, 1
	return n
}

func (t *nodes) add(kind uint32) *node {
	t.last++
	t.byID[t.last] = &node{id: t.last, kind: kind}
	return t.byID[t.last]
}

// named returns nil if the kernel knows nothing by that name.
func (t *nodes) named(parent *node, name string) *node {
	t.mu.Lock()
	defer t.mu.Unlock()
	return parent.children[name]
}

// adopt gives the name to child, which may be nil. A node that loses its name keeps its path.
func (n *node) adopt(name string, child *node) {
	if child == nil {
		delete(n.children, name)
		return
	}
	if n.children == nil {
		n.children = map[string]*node{}
	}
	n.children[name], child.parent, child.name = child, n, name
}

// removed sees to it that the next file with the name gets a new node.
func (t *nodes) removed(parent *node, name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	parent.adopt(name, nil)
}

func (t *nodes) renamed(from *node, oldName string, to *node, newName string, exchanged bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	moved, other := from.children[oldName], to.children[newName]
	if !exchanged {
		other = nil
	}
	from.adopt(oldName, other)
	to.adopt(newName, moved)
}

// forget returns the node if that was the last of it.
func (t *nodes) forget(id, lookups uint64) *node {
	t.mu.Lock()
	defer t.mu.Unlock()
	n := t.byID[id]
	if n == nil || n.parent == nil {
		return nil
	}
	if n.lookups -= lookups; n.lookups > 0 {
		return nil
	}
	delete(t.byID, id)
	if n.parent.children[n.name] == n {
		n.parent.adopt(n.name, nil)
	}
	return n
}

// opened records a handle, unless its node is open as another file.
func (t *nodes) opened(h *handle) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if h.node.holdsOther(h.file) {
		return false
	}
	if h.node.kind == unix.S_IFREG {
		h.node.open = append(h.node.open, h)
	}
	t.handles[uint64(h.fd)] = h
	return true
}

func (t *nodes) handle(fh uint64) *handle {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.handles[fh]
}

func (t *nodes) close(h *handle) {
	t.mu.Lock()
	delete(t.handles, uint64(h.fd))
	h.node.open = slices.DeleteFunc(h.node.open, func(other *handle) bool { return other == h })
	t.mu.Unlock()
	_ = unix.Close(h.fd) // nobody waits for the answer
}

// anyAccess is for borrow, where the descriptor will be neither read nor written.
const anyAccess = -1

// borrow returns a copy of a descriptor by which the node is open with that access, if there is one.
func (t *nodes) borrow(n *node, access int) (fd int, ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, h := range n.open {
		if access == anyAccess || h.access == access || h.access == unix.O_RDWR {
			fd, err := duplicate(h.fd)
			return fd, err == nil
		}
	}
	return -1, false
}

func duplicate(fd int) (int, error) { return unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0) }
