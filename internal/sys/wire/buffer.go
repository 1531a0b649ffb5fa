package wire

import (
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// Buffer returns an empty file in memory, for one process to fill and others to read.
func Buffer() (*os.File, error) {
	fd, err := unix.MemfdCreate("agentuser", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	return os.NewFile(uintptr(fd), "buffer"), nil
}

// Reread opens a Buffer, or another file, again, read-only and at its start.
func Reread(buffer *os.File) (*os.File, error) {
	defer runtime.KeepAlive(buffer)
	return os.Open(fmt.Sprintf("/proc/self/fd/%d", buffer.Fd()))
}
