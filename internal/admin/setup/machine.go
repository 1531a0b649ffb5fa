package setup

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"agentuser/accounts"
	"agentuser/bwrap"
	"agentuser/internal/sys/distro"
	"agentuser/internal/sys/hint"
)

// CheckMachine returns an error if the machine lacks something that no session
// can do without. It changes nothing and needs no privilege.
func CheckMachine(ctx context.Context) error {
	if err := CheckKernel(); err != nil {
		return err
	}
	if _, err := CheckBwrap(ctx); err != nil {
		return err
	}
	return CheckAccountTools()
}

// CheckKernel looks for the newest system call that is needed, mount_setattr.
func CheckKernel() error {
	if err := unix.MountSetattr(-1, "", 0, &unix.MountAttr{}); errors.Is(err, unix.ENOSYS) {
		return hint.Errorf("this kernel lacks the mount_setattr system call").Next("Use Linux 5.12 or later.")
	}
	return nil
}

// CheckBwrap returns the version of a usable bubblewrap.
func CheckBwrap(ctx context.Context) (version string, err error) {
	path, err := bwrap.Path()
	if err != nil {
		return "", err
	}
	cmd := exec.CommandContext(ctx, path, "--version")
	cmd.Env = []string{}
	out, err := cmd.Output()
	var major, minor, patch int
	if err == nil {
		_, err = fmt.Sscanf(string(out), "bubblewrap %d.%d.%d", &major, &minor, &patch)
	}
	if err != nil {
		return "", hint.Errorf("%s does not work: %w", path, err).Next("Install the package bubblewrap again.")
	}
	version = fmt.Sprintf("%d.%d.%d", major, minor, patch)
	if slices.Compare([]int{major, minor, patch}, []int{0, 6, 1}) < 0 {
		return "", hint.Errorf("bubblewrap %s is too old", version).Next("Install bubblewrap 0.6.1 or later.")
	}
	return version, nil
}

// CheckAccountTools looks for useradd and its kin.
func CheckAccountTools() error {
	if err := accounts.Available(); err != nil {
		return hint.Errorf("%w", err).Next("%s", distro.Install(distro.Useradd))
	}
	return nil
}

// findProgram searches the system's folders, never the caller's PATH.
func findProgram(name string) (path string, err error) {
	for _, dir := range []string{"/usr/bin", "/bin", "/usr/local/bin"} {
		if path, err = exec.LookPath(filepath.Join(dir, name)); err == nil {
			return path, nil
		}
	}
	return "", err
}
