package tree

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"unsafe"

	"golang.org/x/sys/unix"
)

// batchBytes of a folder's listing are read at once.
const batchBytes = 8 << 10

type dirent struct {
	name string
	kind Kind
}

// readBatch reads the folder's next entries, and returns io.EOF after the last.
// Unlike os.File.ReadDir it never looks an entry up by path.
func (d *Dir) readBatch() (files, folders []dirent, err error) {
	var buf [batchBytes]byte
	size, err := unix.Getdents(d.fd, buf[:])
	for errors.Is(err, unix.EINTR) {
		size, err = unix.Getdents(d.fd, buf[:])
	}
	if err != nil {
		return nil, nil, reasonFor("getdents", err)
	} else if size == 0 {
		return nil, nil, io.EOF
	}
	var layout unix.Dirent
	for rest := buf[:size]; len(rest) > 0; {
		length := binary.NativeEndian.Uint16(rest[unsafe.Offsetof(layout.Reclen):])
		record := rest[:length]
		rest = rest[length:]
		text, _, _ := bytes.Cut(record[unsafe.Offsetof(layout.Name):], []byte{0})
		name := string(text)
		if name == "." || name == ".." {
			continue
		}
		e := dirent{name, d.listedKind(name, record[unsafe.Offsetof(layout.Type)])}
		if e.kind == Folder {
			folders = append(folders, e)
		} else {
			files = append(files, e)
		}
	}
	return files, folders, nil
}

// listedKind translates the type in a listing, and looks it up on filesystems that
// leave it out. If that fails the entry counts as a folder, so that the attempt to
// open it reports why.
func (d *Dir) listedKind(name string, direntType uint8) Kind {
	if direntType != unix.DT_UNKNOWN {
		return kindOf(uint16(direntType) << 12) // DTTOIF in dirent.h
	}
	var st unix.Statx_t
	if unix.Statx(d.fd, name, cachedStat, unix.STATX_TYPE, &st) != nil {
		return Folder
	}
	return kindOf(st.Mode)
}
