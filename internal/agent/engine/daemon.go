package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/system"
	"agentuser/internal/sys/cgroupfs"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/safetext"
)

const (
	daemonSocket = runDir + "/daemon.sock"
	// startTime is how long a daemon may take to answer.
	startTime = 2 * time.Minute
)

// daemon is a running dockerd or podman.
type daemon struct {
	program string
	pid     int
	started time.Time
	ended   chan struct{}
}

func (d *daemon) isPodman() bool { return filepath.Base(d.program) == "podman" }

// startDaemon returns once the daemon answers, or with the reason why it does not.
func startDaemon(ctx context.Context) (*daemon, error) {
	program, err := system.FindEngine()
	if err != nil {
		return nil, err
	}
	d := &daemon{program: program, started: time.Now(), ended: make(chan struct{})}
	args, files := dockerSettings()
	if d.isPodman() {
		args, files = podmanSettings()
	}
	err = errors.Join(writeFiles(files), raiseFileLimit())
	if err == nil {
		d.pid, err = d.run(args...)
	}
	if err != nil {
		return nil, fmt.Errorf("start %s: %w", program, err)
	}
	go d.reap()
	ctx, cancel := context.WithTimeout(ctx, startTime)
	defer cancel()
	for call(ctx, http.MethodGet, "/_ping", nil) != nil {
		select {
		case <-time.After(20 * time.Millisecond):
			continue
		case <-ctx.Done():
			d.stop()
		case <-d.ended:
		}
		return nil, hint.Errorf("%s did not start, and said: %s", program, lastWords()).
			Next("The owner can check the machine with `agentuser doctor`, and drop the engine's data with `agentuser system reset --containers`.")
	}
	return d, nil
}

// attend does, until ctx ends, what the daemon leaves to systemd.
func (d *daemon) attend(ctx context.Context) {
	if d.isPodman() {
		runHealthChecks(ctx, d.started)
	}
}

func writeFiles(files map[string]string) error {
	for path, content := range files {
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644)); err != nil {
			return err
		}
	}
	return nil
}

// raiseFileLimit gives containers all the descriptors that they may have, as a daemon's unit does.
func raiseFileLimit() error {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return os.NewSyscallError("getrlimit", err)
	}
	limit.Cur = limit.Max
	return os.NewSyscallError("setrlimit", syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit))
}

// run starts the daemon's program. reap collects it.
func (d *daemon) run(args ...string) (pid int, err error) {
	env := []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME=" + runDir, "TMPDIR=" + tmpDir}
	if bundle := filepath.Join(layout.TrustMount, layout.TrustBundle); unix.Access(bundle, unix.R_OK) == nil {
		env = append(env, "SSL_CERT_FILE="+bundle)
	}
	return syscall.ForkExec(d.program, append([]string{d.program}, args...), &syscall.ProcAttr{
		Dir: "/", Env: env, Files: []uintptr{uintptr(unix.Stdin), uintptr(unix.Stderr), uintptr(unix.Stderr)}, Sys: &syscall.SysProcAttr{Setsid: true},
	})
}

// reap collects every process that ends, as pid 1 must, until the daemon has.
func (d *daemon) reap() {
	defer close(d.ended)
	for {
		if pid, err := unix.Wait4(-1, nil, unix.WALL, nil); pid == d.pid || err != nil && !errors.Is(err, unix.EINTR) {
			return
		}
	}
}

// lastWords returns the last two lines of the log, as one.
func lastWords() string {
	const size = 800
	file, err := os.Open(logFile)
	if err != nil {
		return err.Error()
	}
	defer file.Close()
	_, _ = file.Seek(-size, io.SeekEnd) // a shorter file is read whole
	text, _ := io.ReadAll(io.LimitReader(file, size))
	lines := strings.Split(strings.TrimSpace(string(text)), "\n")
	return safetext.Line(strings.Join(lines[max(0, len(lines)-2):], " "))
}

// stop gives the containers their signal and a moment, and the daemon time to note their end.
// The keeper kills all if that takes too long.
func (d *daemon) stop() {
	if d.isPodman() { // its containers do not depend on its service
		stopPodmanContainers()
	}
	_ = unix.Kill(d.pid, unix.SIGTERM)
	select {
	case <-d.ended:
	case <-time.After(system.EngineGrace):
		_ = cgroupfs.Set(filepath.Join(cgroupRoot, "docker"), "cgroup.kill", "1") // dockerd would wait ten seconds
		<-d.ended
	}
}
