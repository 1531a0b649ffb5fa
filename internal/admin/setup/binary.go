package setup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/pathinfo"
)

const self = "/proc/self/exe"

// copyPaths are where a copy of the binary may go. The second serves machines
// whose /usr/local is writable by the group staff.
func copyPaths() []string {
	return []string{"/usr/local/lib/agentuser/agentuser", "/usr/lib/agentuser/agentuser"}
}

// CheckBinary returns an error unless path can be the installed binary, which
// root runs as a service and everybody runs through ssh: only root may change
// it or a folder above it, all may execute it, and its name needs no quoting.
func CheckBinary(path string) error {
	if strings.Trim(strings.ToLower(path), "abcdefghijklmnopqrstuvwxyz0123456789/._+-") != "" {
		return fmt.Errorf("%q has characters that ssh_config cannot hold", path)
	}
	for ; ; path = filepath.Dir(path) {
		info, err := os.Lstat(path)
		switch {
		case err != nil:
			return err
		case pathinfo.Owner(info) != 0 || info.Mode().Perm()&0o022 != 0:
			return fmt.Errorf("others than root can change %s", path)
		case info.Mode().Perm()&0o011 != 0o011:
			return fmt.Errorf("%s is not open to all users", path)
		case path == "/":
			return nil
		}
	}
}

// binaryPath returns where the service's binary is to be, and whether that is a
// copy of the running one.
func binaryPath() (path string, isCopy bool, err error) {
	if path, err := os.Executable(); err == nil && CheckBinary(path) == nil {
		return path, false, nil
	}
	var refusals []error
	for _, path := range copyPaths() {
		dir := filepath.Dir(path)
		for !exists(dir) {
			dir = filepath.Dir(dir)
		}
		err := CheckBinary(dir)
		if err == nil {
			return path, true, nil
		}
		refusals = append(refusals, err)
	}
	return "", false, hint.Errorf("found no safe place for the service's binary: %w", errors.Join(refusals...)).
		Next("Install agentuser in a folder that only root can change, and run it from there.")
}

// installBinary sets r.Binary. It copies the image that is running, not whatever
// its path names by now.
func (r *Result) installBinary() error {
	path, isCopy, err := binaryPath()
	if r.Binary = path; err != nil || !isCopy {
		return err
	}
	image, err := os.ReadFile(self)
	if err != nil {
		return err
	}
	return r.write(Place{path, 0o755}, image)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}
