package mounts

import (
	"os"

	"golang.org/x/sys/unix"
)

// RefreshOverlay makes the overlay at path, or with an empty path at dir, forget what it remembers of its
// lower layers, except for files and folders that are open. The kernel does so at any reconfiguration.
func RefreshOverlay(dir int, path string) error {
	fd, err := unix.Fspick(dir, path, unix.FSPICK_EMPTY_PATH|unix.FSPICK_CLOEXEC)
	if err != nil {
		return os.NewSyscallError("fspick", err)
	}
	defer unix.Close(fd)
	return os.NewSyscallError("fsconfig", unix.FsconfigReconfigure(fd))
}
