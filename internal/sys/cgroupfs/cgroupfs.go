// Package cgroupfs reads and writes the control files of a cgroup.
package cgroupfs

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Words returns the content of a control file, or nil if it has none.
func Words(dir, file string) []string {
	data, err := os.ReadFile(filepath.Join(dir, file))
	if err != nil {
		return nil
	}
	return strings.Fields(string(data))
}

// Number returns the value after key in a control file, or with an empty key
// its first word. What is missing counts as zero.
func Number(dir, file, key string) int64 {
	fields := Words(dir, file)
	at := 0
	if key != "" {
		if at = slices.Index(fields, key) + 1; at == 0 {
			return 0
		}
	}
	if at >= len(fields) {
		return 0
	}
	n, _ := strconv.ParseInt(fields[at], 10, 64)
	return n
}

// Set writes a control file, which must exist.
func Set(dir, file, value string) error {
	f, err := os.OpenFile(filepath.Join(dir, file), os.O_WRONLY|os.O_TRUNC, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = f.WriteString(value)
	return err
}

// MakeGroup creates a group that anybody may inspect, whatever the umask:
// runtimes size themselves by their limits, and doctor runs as anyone.
func MakeGroup(dir string) (created bool, err error) {
	if err := os.Mkdir(dir, 0o700); errors.Is(err, fs.ErrExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	return true, os.Chmod(dir, 0o755) //nolint:gosec // see above
}
