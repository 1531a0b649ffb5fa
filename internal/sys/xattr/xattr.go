// Package xattr copies extended attributes.
package xattr

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// Copy gives to the extended attribute that from has, or takes it away
// if from has none.
func Copy(to, from *os.File, name string) error {
	value := make([]byte, 64<<10)
	n, err := unix.Fgetxattr(int(from.Fd()), name, value)
	if err == nil {
		return unix.Fsetxattr(int(to.Fd()), name, value[:n], 0)
	}
	missing := func(err error) bool { return errors.Is(err, unix.ENODATA) || errors.Is(err, unix.ENOTSUP) }
	if missing(err) {
		err = unix.Fremovexattr(int(to.Fd()), name)
	}
	if missing(err) {
		return nil
	}
	return err
}
