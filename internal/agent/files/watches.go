package files

import (
	"container/list"
	"encoding/binary"
	"os"
	"path"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// mostWatches bounds the folders watched, as they count towards the agent's own limit.
const mostWatches = 8192

const (
	arrived = unix.IN_CREATE | unix.IN_MOVED_TO
	left    = unix.IN_DELETE | unix.IN_MOVED_FROM
)

// watches learns of changes in the real folders that callers have used most recently. A nil one watches nothing.
type watches struct {
	inotify int

	mu       sync.Mutex
	recent   list.List // of *watch
	byNode   map[*node]*list.Element
	byNumber map[int]*list.Element
}

type watch struct {
	number int
	node   *node
	file   fileID
}

func newWatches() (*watches, error) {
	inotify, err := unix.InotifyInit1(unix.IN_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("inotify_init1", err)
	}
	return &watches{inotify: inotify, byNode: map[*node]*list.Element{}, byNumber: map[int]*list.Element{}}, nil
}

// add watches what a node stands for, if that is a folder. If the kernel refuses, its changes go unreported.
func (w *watches) add(n *node, p string, file fileID) {
	if w == nil || n.kind != unix.S_IFDIR {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if e := w.byNode[n]; e != nil && e.Value.(*watch).file == file {
		w.recent.MoveToFront(e)
		return
	}
	w.end(w.byNode[n])
	if strings.Contains(p, "/node_modules/") {
		return // these would crowd out all others
	}
	if w.recent.Len() >= mostWatches {
		w.end(w.recent.Back())
	}
	const events = arrived | left | unix.IN_MODIFY | unix.IN_ATTRIB
	number, err := unix.InotifyAddWatch(w.inotify, p, events|unix.IN_ONLYDIR|unix.IN_DONT_FOLLOW|unix.IN_EXCL_UNLINK)
	if err != nil {
		return
	}
	w.unlist(w.byNumber[number]) // the folder had another path
	e := w.recent.PushFront(&watch{number, n, file})
	w.byNode[n], w.byNumber[number] = e, e
}

// use keeps a folder's watch from being the next to go.
func (w *watches) use(n *node) {
	if w == nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if e := w.byNode[n]; e != nil {
		w.recent.MoveToFront(e)
	}
}

func (w *watches) remove(n *node) {
	if w == nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.end(w.byNode[n])
}

func (w *watches) end(e *list.Element) {
	if e != nil {
		_, _ = unix.InotifyRmWatch(w.inotify, uint32(e.Value.(*watch).number)) // or it has ended with its folder
		w.unlist(e)
	}
}

func (w *watches) unlist(e *list.Element) {
	if e != nil {
		old := w.recent.Remove(e).(*watch)
		delete(w.byNode, old.node)
		delete(w.byNumber, old.number)
	}
}

// An event is all that has lately happened to one name.
type event struct {
	folder *node
	name   string
	path   string
	mask   uint32
}

// parse returns an event for each name in what was read from inotify, in the order of their first mention.
func (w *watches) parse(data []byte, nodes *nodes) (events []*event) {
	w.mu.Lock()
	defer w.mu.Unlock()
	byPath := map[string]*event{}
	for len(data) > 0 {
		var header unix.InotifyEvent
		size, err := binary.Decode(data, binary.NativeEndian, &header)
		if err != nil {
			break
		}
		name := unix.ByteSliceToString(data[size:][:header.Len])
		data = data[size:][header.Len:]
		e := w.byNumber[int(header.Wd)]
		if header.Mask&unix.IN_IGNORED != 0 {
			w.unlist(e)
		}
		if e == nil || name == "" {
			continue
		}
		folder := e.Value.(*watch).node
		p := path.Join(nodes.path(folder), name)
		if byPath[p] == nil {
			byPath[p] = &event{folder: folder, name: name, path: p}
			events = append(events, byPath[p])
		}
		byPath[p].mask |= header.Mask
	}
	return events
}
