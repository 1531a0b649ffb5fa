// Package aclgrant answers the one question about ACLs that the service itself
// has, so that it need not hold the code that changes them.
package aclgrant

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"
)

// The layout of the attribute, from the kernel's posix_acl_xattr.h.
const (
	headerSize, entrySize = 4, 8
	tagUser, tagMask      = 0x02, 0x10
	maxSize               = 64 << 10
)

// Granted reports whether the access ACL of f has an entry for uid that the mask
// does not cancel. f may be an O_PATH descriptor.
func Granted(f *os.File, uid uint32) (bool, error) {
	defer runtime.KeepAlive(f)
	value := make([]byte, maxSize)
	size, err := unix.Getxattr(fmt.Sprintf("/proc/thread-self/fd/%d", f.Fd()), "system.posix_acl_access", value)
	if errors.Is(err, unix.ENODATA) {
		return false, nil
	} else if err != nil {
		return false, fmt.Errorf("read the ACL of %s: %w", f.Name(), err)
	}
	var own, mask uint16
	for entry := range slices.Chunk(value[headerSize:size], entrySize) {
		switch tag, rights := binary.LittleEndian.Uint16(entry), binary.LittleEndian.Uint16(entry[2:]); {
		case tag == tagUser && binary.LittleEndian.Uint32(entry[4:]) == uid:
			own = rights
		case tag == tagMask:
			mask = rights
		}
	}
	return own&mask != 0, nil
}
