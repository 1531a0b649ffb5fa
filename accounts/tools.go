package accounts

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// systemPath is where tools are looked for. The caller's PATH is never used.
const systemPath = "/usr/sbin:/usr/bin:/sbin:/bin"

// Available returns an error that names the first tool that this package needs
// and the machine lacks.
func Available() error {
	for _, name := range []string{"getent", "useradd", "userdel", "usermod", "groupadd", "groupdel"} {
		if _, err := findTool(name); err != nil {
			return err
		}
	}
	return nil
}

func findTool(name string) (string, error) {
	for _, dir := range filepath.SplitList(systemPath) {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is not installed", name)
}

// run returns a tool's output. The tool gets a session of its own, so that a
// Ctrl-C meant for the caller does not reach it.
func run(ctx context.Context, inherit []*os.File, name string, args ...string) ([]byte, error) {
	path, err := findTool(name)
	if err != nil {
		return nil, err
	}
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Dir = "/"
	cmd.Env = []string{"PATH=" + systemPath, "LC_ALL=C"}
	cmd.Stderr, cmd.ExtraFiles = &stderr, inherit
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	out, err := cmd.Output()
	if err != nil {
		return out, fmt.Errorf("%s: %w: %s", name, err, strings.TrimSpace(stderr.String()))
	}
	return out, nil
}

func exitedWith(err error, status int) bool {
	exit, ok := errors.AsType[*exec.ExitError](err)
	return ok && exit.ExitCode() == status
}
