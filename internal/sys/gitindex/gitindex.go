// Package gitindex compares two of git's index files, without running git.
package gitindex

import (
	"bufio"
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io"
)

// maxSize is that of an index of some millions of files.
const maxSize = 1 << 30

// SameStaged reports whether two indexes differ only in what a `git status` renews.
// When in doubt it says no.
func SameStaged(a, b io.ReaderAt) bool {
	for _, idSize := range []int{sha1.Size, sha256.Size} {
		one, errA := staged(a, idSize)
		other, errB := staged(b, idSize)
		if errA == nil && errB == nil {
			return bytes.Equal(one, other)
		}
	}
	return false
}

var errMalformed = errors.New("not an index")

// staged hashes each entry's mode, object, flags and path. See gitformat-index(5).
func staged(file io.ReaderAt, idSize int) ([]byte, error) {
	const modeAt, idAt, extended, nameLength = 24, 40, 0x4000, 0xfff
	in := bufio.NewReaderSize(io.NewSectionReader(file, 0, maxSize), 64<<10)
	var header struct {
		Signature        [4]byte
		Version, Entries uint32
	}
	if binary.Read(in, binary.BigEndian, &header) != nil || string(header.Signature[:]) != "DIRC" {
		return nil, errMalformed
	}
	hash, entry := sha256.New(), make([]byte, idAt+idSize+4)
	for range header.Entries {
		size := idAt + idSize + 2
		_, err := io.ReadFull(in, entry[:size])
		flags := binary.BigEndian.Uint16(entry[size-2:])
		if err == nil && flags&extended != 0 {
			_, err = io.ReadFull(in, entry[size:])
			size += 2
		}
		if err == nil && header.Version == 4 { // how much of the last path is dropped
			var dropped uint64
			dropped, err = binary.ReadUvarint(in)
			hash.Write(binary.AppendUvarint(nil, dropped))
		}
		name, nameErr := in.ReadSlice(0)
		if err != nil || nameErr != nil || header.Version < 4 && min(len(name)-1, nameLength) != int(flags&nameLength) {
			return nil, errMalformed
		}
		hash.Write(entry[modeAt : modeAt+4])
		hash.Write(entry[idAt:size])
		hash.Write(name)
		if header.Version < 4 {
			_, _ = in.Discard(-(size + len(name)) & 7) // the next read reports it
		}
	}
	// A split index keeps its entries elsewhere, and says where in its first extension.
	if next, _ := in.Peek(4); string(next) == "link" {
		return nil, errMalformed
	}
	return hash.Sum(nil), nil
}
