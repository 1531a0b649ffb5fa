// Package sparse copies files without filling in their holes.
package sparse

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// block is the size up to which a file is not worth searching for holes.
const block = 4096

// extents calls f for each run of data in the first size bytes of a file.
func extents(file *os.File, size int64, f func(start, length int64) error) error {
	if size > 0 && size <= block {
		return f(0, size)
	}
	for end := int64(0); end < size; {
		start, err := file.Seek(end, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) || err == nil && start >= size {
			return nil
		} else if err != nil {
			return err
		}
		if end, err = file.Seek(start, unix.SEEK_HOLE); err != nil {
			return err
		}
		if err := f(start, min(end, size)-start); err != nil {
			return err
		}
	}
	return nil
}

// Copy gives the empty file to the first size bytes of from. The two share their
// blocks if the filesystem has reflinks.
func Copy(to, from *os.File, size int64) error {
	if unix.IoctlFileClone(int(to.Fd()), int(from.Fd())) != nil {
		err := extents(from, size, func(start, length int64) error {
			_, fromErr := from.Seek(start, io.SeekStart)
			_, toErr := to.Seek(start, io.SeekStart)
			if err := errors.Join(fromErr, toErr); err != nil {
				return err
			}
			_, err := io.Copy(to, io.LimitReader(from, length))
			return err
		})
		if err != nil {
			return err
		}
	}
	return to.Truncate(size)
}

// A Stream carries files through a pipe. Each is a list of extents: a start, a
// length and that many bytes. One of no length ends it, and starts at its size.
// It lends its buffer to Equal too. The zero value is ready.
type Stream struct{ buffer [64 << 10]byte }

// Send writes the first size bytes of a file.
func (s *Stream) Send(w io.Writer, file *os.File, size int64) error {
	err := extents(file, size, func(start, length int64) error {
		if err := binary.Write(w, binary.BigEndian, []int64{start, length}); err != nil {
			return err
		}
		return s.copy(w, io.NewSectionReader(file, start, length), length)
	})
	if err != nil {
		return err
	}
	return binary.Write(w, binary.BigEndian, []int64{size, 0})
}

// Receive fills an empty file with what Send wrote, which must be of that size.
func (s *Stream) Receive(file *os.File, r io.Reader, size int64) error {
	for end, header := int64(0), make([]int64, 2); ; {
		if err := binary.Read(r, binary.BigEndian, header); errors.Is(err, io.EOF) {
			return io.ErrUnexpectedEOF
		} else if err != nil {
			return err
		}
		start, length := header[0], header[1]
		switch {
		case start < end || length < 0 || length > size-start || length == 0 && start != size:
			return errors.New("the file is not of the size that was announced")
		case length == 0 && end == size:
			return nil
		case length == 0:
			return file.Truncate(size)
		}
		if err := s.copy(io.NewOffsetWriter(file, start), r, length); err != nil {
			return err
		}
		end = start + length
	}
}

func (s *Stream) copy(w io.Writer, r io.Reader, length int64) error {
	n, err := io.CopyBuffer(w, io.LimitReader(r, length), s.buffer[:])
	if err == nil && n < length {
		return io.ErrUnexpectedEOF
	}
	return err
}

var errDiffers = errors.New("the files differ")

// Equal reports whether two files begin with the same size bytes. It reads no hole that both have.
func (s *Stream) Equal(a, b *os.File, size int64) (bool, error) {
	half := int64(len(s.buffer) / 2)
	compare := func(start, length int64) error {
		for end := start + length; start < end; start += half {
			n := min(half, end-start)
			_, errA := a.ReadAt(s.buffer[:n], start)
			_, errB := b.ReadAt(s.buffer[half:half+n], start)
			if err := errors.Join(errA, errB); err != nil {
				return err
			} else if !bytes.Equal(s.buffer[:n], s.buffer[half:half+n]) {
				return errDiffers
			}
		}
		return nil
	}
	var done int64 // up to here
	err := extents(a, size, func(start, length int64) error {
		if start == done {
			done += length
		}
		return compare(start, length)
	})
	if err == nil && done < size {
		err = extents(b, size, compare)
	}
	if errors.Is(err, errDiffers) || errors.Is(err, io.EOF) {
		return false, nil
	}
	return err == nil, err
}

// Digest hashes a file without reading its holes: the size, and each block that is not all zeros with its place.
func Digest(file *os.File, size int64) ([sha256.Size]byte, error) {
	hash := sha256.New()
	fmt.Fprintln(hash, "sparse", size)
	var data, zeros [block]byte
	var next int64
	err := extents(file, size, func(start, length int64) error {
		for next = max(next, start-start%block); next < start+length; next += block {
			n, err := file.ReadAt(data[:min(block, size-next)], next)
			if err != nil && !errors.Is(err, io.EOF) {
				return err
			} else if !bytes.Equal(data[:n], zeros[:n]) {
				fmt.Fprintln(hash, next, n)
				hash.Write(data[:n])
			}
		}
		return nil
	})
	return [sha256.Size]byte(hash.Sum(nil)), err
}
