package snapshot

import (
	"context"
	"encoding/binary"
	"errors"
	"io/fs"

	"golang.org/x/sys/unix"

	"agentuser/internal/sys/tree"
)

// Marks is a set of objects. It holds the start of each name, to stay small: a
// coincidence only keeps an object that could have gone.
type Marks struct {
	// Bytes is about what the objects take.
	Bytes int64

	files    map[uint64]struct{}
	listings map[Digest]bool
}

func short(d Digest) uint64 { return binary.BigEndian.Uint64(d[:]) }

func (m *Marks) add(d Digest, size int64) {
	if _, known := m.files[short(d)]; !known {
		m.files[short(d)], m.Bytes = struct{}{}, m.Bytes+onDisk(size)
	}
}

// Mark adds all that a state needs.
func (o *Objects) Mark(m *Marks, top Digest) error {
	if m.files == nil {
		m.files, m.listings = map[uint64]struct{}{}, map[Digest]bool{}
	}
	if top == (Digest{}) || m.listings[top] {
		return nil
	}
	l, err := o.Listing(top)
	if err != nil {
		return err
	}
	m.listings[top] = true
	m.add(top, o.size(top))
	for _, e := range l {
		switch {
		case e.Kind == tree.Folder:
			if err := o.Mark(m, e.Object); err != nil {
				return err
			}
		case e.Object == Digest{}:
		case e.Size > smallFile:
			m.add(e.Object, o.size(e.Object))
		default:
			m.add(e.Object, e.Size)
		}
	}
	return nil
}

func (o *Objects) size(d Digest) int64 {
	var st unix.Stat_t
	_ = unix.Fstatat(int(o.dir.Fd()), d.path(), &st, 0) // what is missing takes nothing
	return min(st.Size, st.Blocks*512)
}

// Sweep removes the objects that are not marked.
func (o *Objects) Sweep(m *Marks) error {
	top, err := tree.OpenPath(o.Path("objects"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer top.Close()
	return tree.Walker[string]{
		MaxDepth: 2,
		Visit: func(e tree.Entry[string]) (bool, error) {
			var d Digest
			if d.UnmarshalText([]byte(e.State+e.Name)) != nil {
				return e.State == "", nil
			} else if _, marked := m.files[short(d)]; marked {
				return false, nil
			}
			return false, unix.Unlinkat(e.Parent.FD(), e.Name, 0)
		},
		Enter: func(e tree.Entry[string], _ *tree.Dir) (string, error) { return e.Name, nil },
		Leave: func(_ tree.Entry[string], reason error) error { return reason },
	}.Run(context.Background(), top, "")
}
