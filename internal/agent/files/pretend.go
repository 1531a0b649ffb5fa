package files

// These are the requests that a replayer treats differently. Its own thread's change
// nothing. Those of callers say which folders to watch, and which changes need no replay.

import (
	"path"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

func (r *replayer) replays(in *fuse.InHeader) bool { return in.Pid != 0 && in.Pid == r.thread.Load() }

// invent answers with a node that no other lookup finds, so that what the kernel does to it harms no caller.
func (r *replayer) invent(in *fuse.InHeader, name string, kind uint32, out *fuse.EntryOut) fuse.Status {
	out.NodeId = r.nodes.apart(r.nodes.get(in.NodeId), name, kind).id
	out.Attr = fuse.Attr{Mode: kind, Nlink: 1, Owner: in.Owner}
	return fuse.OK
}

// A place is a name in a node, or with no name, the node itself.
type place struct {
	node uint64
	name string
}

// own carries out a caller's change, and records what that has left at each place.
func (r *replayer) own(change func() fuse.Status, places ...place) fuse.Status {
	r.changing.RLock()
	defer r.changing.RUnlock()
	if code := change(); code != fuse.OK {
		return code
	}
	for _, at := range places {
		p := path.Join(r.nodes.path(r.nodes.get(at.node)), at.name)
		if now, _, err := r.look(p); err == nil {
			r.record(p, report{now, true})
		}
	}
	return fuse.OK
}

func (r *replayer) Lookup(cancel <-chan struct{}, in *fuse.InHeader, name string, out *fuse.EntryOut) fuse.Status {
	if name == r.password && in.Uid == r.agent.Uid {
		r.thread.CompareAndSwap(0, in.Pid)
	}
	switch shown := r.shown.Load(); {
	case shown == truth || !r.replays(in):
		return r.server.Lookup(cancel, in, name, out)
	case shown == nothing:
		return fuse.ENOENT
	default:
		return r.invent(in, name, shown, out)
	}
}

func (r *replayer) Mkdir(cancel <-chan struct{}, in *fuse.MkdirIn, name string, out *fuse.EntryOut) fuse.Status {
	if r.replays(&in.InHeader) {
		return r.invent(&in.InHeader, name, unix.S_IFDIR, out)
	}
	return r.own(func() fuse.Status { return r.server.Mkdir(cancel, in, name, out) }, place{in.NodeId, name})
}

func (r *replayer) Mknod(cancel <-chan struct{}, in *fuse.MknodIn, name string, out *fuse.EntryOut) fuse.Status {
	if r.replays(&in.InHeader) {
		return r.invent(&in.InHeader, name, unix.S_IFREG, out)
	}
	return r.own(func() fuse.Status { return r.server.Mknod(cancel, in, name, out) }, place{in.NodeId, name})
}

func (r *replayer) Unlink(cancel <-chan struct{}, in *fuse.InHeader, name string) fuse.Status {
	if r.replays(in) {
		r.nodes.removed(r.nodes.get(in.NodeId), name)
		return fuse.OK
	}
	return r.own(func() fuse.Status { return r.server.Unlink(cancel, in, name) }, place{in.NodeId, name})
}

func (r *replayer) Rmdir(cancel <-chan struct{}, in *fuse.InHeader, name string) fuse.Status {
	if r.replays(in) {
		return r.Unlink(cancel, in, name)
	}
	return r.own(func() fuse.Status { return r.server.Rmdir(cancel, in, name) }, place{in.NodeId, name})
}

func (r *replayer) SetAttr(cancel <-chan struct{}, in *fuse.SetAttrIn, out *fuse.AttrOut) fuse.Status {
	if r.replays(&in.InHeader) {
		return r.GetAttr(cancel, &fuse.GetAttrIn{InHeader: in.InHeader}, out)
	}
	return r.own(func() fuse.Status { return r.server.SetAttr(cancel, in, out) }, place{node: in.NodeId})
}

func (r *replayer) Open(cancel <-chan struct{}, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	if r.replays(&in.InHeader) {
		in.Flags = unix.O_RDONLY
	}
	if in.Flags&unix.O_TRUNC == 0 {
		return r.server.Open(cancel, in, out)
	}
	return r.own(func() fuse.Status { return r.server.Open(cancel, in, out) }, place{node: in.NodeId})
}

func (r *replayer) Create(cancel <-chan struct{}, in *fuse.CreateIn, name string, out *fuse.CreateOut) fuse.Status {
	return r.own(func() fuse.Status { return r.server.Create(cancel, in, name, out) }, place{in.NodeId, name})
}

func (r *replayer) Symlink(cancel <-chan struct{}, in *fuse.InHeader, target, name string, out *fuse.EntryOut) fuse.Status {
	return r.own(func() fuse.Status { return r.server.Symlink(cancel, in, target, name, out) }, place{in.NodeId, name})
}

func (r *replayer) Link(cancel <-chan struct{}, in *fuse.LinkIn, name string, out *fuse.EntryOut) fuse.Status {
	return r.own(func() fuse.Status { return r.server.Link(cancel, in, name, out) }, place{in.NodeId, name})
}

func (r *replayer) Rename(cancel <-chan struct{}, in *fuse.RenameIn, oldName, newName string) fuse.Status {
	return r.own(func() fuse.Status { return r.server.Rename(cancel, in, oldName, newName) }, place{in.NodeId, oldName}, place{in.Newdir, newName})
}

func (r *replayer) Write(cancel <-chan struct{}, in *fuse.WriteIn, data []byte) (n uint32, code fuse.Status) {
	code = r.own(func() fuse.Status {
		n, code = r.server.Write(cancel, in, data)
		return code
	}, place{node: in.NodeId})
	return n, code
}

func (r *replayer) CopyFileRange(cancel <-chan struct{}, in *fuse.CopyFileRangeIn) (n uint32, code fuse.Status) {
	code = r.own(func() fuse.Status {
		n, code = r.server.CopyFileRange(cancel, in)
		return code
	}, place{node: in.NodeIdOut})
	return n, code
}
