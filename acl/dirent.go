package acl

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io/fs"
	"unsafe"

	"golang.org/x/sys/unix"
)

// batchBytes of a folder's entries are read at once, and handed to one worker.
const batchBytes = 8 << 10

var errEnd = errors.New("end of folder")

type dirent struct {
	name string
	kind uint8
}

// readBatch reads a folder's next entries. Unlike os.File.ReadDir it never looks
// an entry up by path, whatever the filesystem leaves out.
func readBatch(fd int) (files, folders []dirent, err error) {
	var buf [batchBytes]byte
	size, err := unix.Getdents(fd, buf[:])
	switch {
	case errors.Is(err, unix.EBADF): // open could only get an O_PATH descriptor
		return nil, nil, fs.ErrPermission
	case err != nil:
		return nil, nil, err
	case size == 0:
		return nil, nil, errEnd
	}
	var layout unix.Dirent
	for rest := buf[:size]; len(rest) > 0; {
		length := binary.NativeEndian.Uint16(rest[unsafe.Offsetof(layout.Reclen):])
		name, _, _ := bytes.Cut(rest[unsafe.Offsetof(layout.Name):length], []byte{0})
		e := dirent{string(name), rest[unsafe.Offsetof(layout.Type)]}
		rest = rest[length:]
		switch {
		case e.name == "." || e.name == "..":
		case e.kind == unix.DT_DIR:
			folders = append(folders, e)
		default:
			files = append(files, e)
		}
	}
	return files, folders, nil
}
