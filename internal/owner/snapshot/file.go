package snapshot

import (
	"errors"
	"io"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/change"
	"agentuser/internal/sys/tree"
)

// file gives e its object, or the reason why it has none.
func (s *scanner) file(dir *tree.Dir, in *folder, e *Entry, info tree.Info) error {
	old, against := in.previous.Find(e.Name), in.against.Find(e.Name)
	doomed := len(s.Doomed) > 0 && s.Doomed[in.path.Join(e.Name)]
	switch {
	case in.rebuildable:
		e.Omitted = Rebuildable
		return nil
	case info.Size > s.MaxFile && !in.git && !doomed && !against.Holds():
		e.Omitted = Large
		return nil
	}
	if s.files.Add(1); s.bytes.Add(weight(info)) > s.MaxBytes {
		return ErrTooLarge
	}
	if s.Purpose == Save && s.Against != (Digest{}) && against.Object != old.Object {
		doomed = true
	}
	// A file that was written while the previous scan ran may have changed again within the same tick.
	if old.Holds() && old.Is(info) && !change.NotBefore(old.Changed, s.PreviousBegan) && !doomed {
		e.Object, e.Sparse = old.Object, old.Sparse
		return nil
	}
	if len(s.Only) > 0 && !in.path.Join(e.Name).Within(s.Only...) {
		e.Omitted = NoRoom
		return nil
	}
	if s.unseen.Add(weight(info)); s.Purpose == Measure {
		return nil
	}
	e.Sparse = info.Size > 16*smallFile && info.Disk < info.Size/16
	err := s.read(dir, e, info)
	if errors.Is(err, errClosed) {
		e.Omitted, e.Sparse = Unreadable, false
		return nil
	}
	return err
}

var errClosed = errors.New("the file cannot be opened")

func (s *scanner) read(dir *tree.Dir, e *Entry, info tree.Info) error {
	file, err := dir.Read(e.Name)
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.EMFILE) {
		return err
	} else if err != nil {
		return errClosed
	}
	defer file.Close()
	switch {
	case s.Purpose == Look:
		e.Object, err = nameOf(file, info.Size, e.Sparse)
	case info.Size > smallFile:
		e.Object, err = s.objects.addFile(file, info, e.Sparse)
	default:
		buffer := s.buffers.Get().(*[smallFile]byte)
		defer s.buffers.Put(buffer)
		n, readErr := file.ReadAt(buffer[:info.Size], 0)
		if readErr != nil && !errors.Is(readErr, io.EOF) {
			return readErr
		}
		e.Size = int64(n)
		e.Object, err = s.objects.addBytes(buffer[:n])
	}
	return err
}
