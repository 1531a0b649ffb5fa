// Package doctor finds out whether this machine can run sessions, and which
// optional features it lacks. It tries each thing rather than reading version
// numbers, and leaves nothing behind but one login in the log. Anybody may run it; what only root can
// try is reported as skipped.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"agentuser/internal/admin/cgroups"
	"agentuser/internal/admin/drafts"
	"agentuser/internal/admin/setup"
	"agentuser/internal/model/api"
	"agentuser/internal/model/control"
	"agentuser/internal/model/policy"
	"agentuser/internal/root/netns"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/detached"
	"agentuser/internal/sys/distro"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/layout"
)

// Status is the outcome of a check.
type Status string

// The outcomes.
const (
	OK      Status = "ok"
	Skipped Status = "skipped" // it needs root, or setup
	Absent  Status = "absent"  // a convenience is missing
	Old     Status = "old"     // some sessions have outlived an upgrade
	Weak    Status = "weak"    // sessions run, with less protection than their policy asks for
	Failed  Status = "failed"  // sessions cannot run, or ssh cannot reach them
)

// Check is one thing that was tried.
type Check struct {
	Name   string `json:"name"`
	Status Status `json:"status"`
	Detail string `json:"detail"`
	Next   string `json:"next,omitempty"`
}

// skipError is the error of a probe that cannot be made now.
type skipError string

func (s skipError) Error() string { return string(s) }

// Run makes every check.
func Run(ctx context.Context, login Login) []Check {
	checks := append(Layers(ctx), judge("keepers", Old, checkKeepers(ctx), "none runs an older binary"), judge("learn", Absent, checkStrace(), "strace is installed"))
	checks = append(checks, judge("sudo", Absent, onceSetUp(checkSudo), "projects can have a root of their own"), checkContainers(ctx))
	named := func(name string) *Check {
		return &checks[slices.IndexFunc(checks, func(c Check) bool { return c.Name == name })]
	}
	if ssh := named("ssh"); named("service").Status == OK {
		*ssh = checkLogin(ctx, *ssh, login)
	}
	return checks
}

// Layers makes the checks of what confines a session and of the way to it.
func Layers(ctx context.Context) []Check {
	service, serviceErr := setup.Ping(ctx)
	return []Check{
		judge("kernel", Failed, checkKernel(), "has the mount API and seccomp"),
		checkBubblewrap(ctx),
		judge("accounts", Failed, setup.CheckAccountTools(), "useradd and getent are installed"),
		judge("config", Failed, checkConfig(), "valid, or the defaults"),
		judge("service", Failed, serviceErr, fmt.Sprintf("version %s, pid %d", service.Version, service.PID)),
		judge("ssh", Failed, setup.CheckDropIn(ctx, layout.Account("any")), "takes agent-*@localhost to the service"),
		judge("network", Failed, asRoot(checkNetwork), "namespaces and nftables work"),
		judge("limits", Weak, checkLimits(service.PID), "memory, CPU and processes can be limited"),
		checkSupervisor(),
		judge("mapped", Absent, onceSetUp(checkMapping), "ID-mapped mounts work"),
		judge("drafts", Absent, onceSetUp(checkDrafts), "overlays work"),
	}
}

func judge(name string, ifNot Status, err error, fine string) Check {
	if err == nil {
		return Check{Name: name, Status: OK, Detail: fine}
	}
	if _, skipped := errors.AsType[skipError](err); skipped {
		ifNot = Skipped
	}
	return Check{Name: name, Status: ifNot, Detail: err.Error(), Next: hint.Of(err)}
}

const errNeedsRoot skipError = "only root can try this"

func asRoot(probe func() error) error {
	if os.Geteuid() != 0 {
		return errNeedsRoot
	}
	return probe()
}

func onceSetUp(probe func() error) error {
	if _, err := os.Stat(layout.StateDir); err != nil {
		return skipError("can be tried after setup")
	}
	return asRoot(probe)
}

func checkKernel() error {
	// With a null program, a kernel that has seccomp filters complains of the address.
	if err := unix.Prctl(unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, 0, 0, 0); errors.Is(err, unix.EINVAL) {
		return hint.Errorf("this kernel has no seccomp filters").Next("Use one that was built with CONFIG_SECCOMP_FILTER.")
	}
	return setup.CheckKernel()
}

func checkConfig() error {
	_, err := policy.LoadConfig(layout.Config)
	if errors.Is(err, fs.ErrPermission) {
		return errNeedsRoot
	}
	return err
}

func checkKeepers(ctx context.Context) error {
	if _, err := setup.Ping(ctx); err != nil {
		return skipError("the service does not answer")
	}
	outdated, err := api.Outdated.Call(ctx, api.Dial(), control.None{})
	if len(outdated) == 0 {
		return err
	}
	return hint.Errorf("these projects still run on an older binary: %s", strings.Join(outdated, ", ")).
		Next("Each changes over when its last session ends. To end those now: agentuser stop NAME")
}

func checkLimits(monitorPID int) error {
	var gaps []string
	for _, gap := range cgroups.Probe(monitorPID) {
		gaps = append(gaps, gap.String())
	}
	if len(gaps) == 0 {
		return nil
	}
	return hint.Errorf("%s", strings.Join(gaps, "; ")).
		Next("Give the service a writable cgroup with the memory, cpu and pids controllers, as systemd does, then restart it.")
}

// nobody is the id of a probe's processes and files.
const nobody = 65534

func anySwap() detached.Swap {
	return detached.Swap{OwnerUID: 1000, OwnerGID: 1000, AgentUID: 70000, AgentGID: 70000}
}

// checkDrafts tries an overlay for each kind of ownership that projects can have here.
// Linux 5.12 to 5.18 has ID-mapped mounts, but puts no overlay on one.
func checkDrafts() error {
	if err := drafts.Probe(nil); err != nil || checkMapping() != nil {
		return err
	}
	idmap, err := detached.NewIDMap(anySwap())
	if err != nil {
		return err
	}
	defer idmap.Close()
	if err := drafts.Probe(idmap); err != nil {
		return hint.Errorf("only projects with acl ownership can have drafts: %w", err).
			Next("Use Linux 5.19 or later, or for such a project run: sudo agentuser provision NAME --ownership acl")
	}
	return nil
}

// checkMapping tries the filesystem of the state folder. A project's may differ.
func checkMapping() error {
	dir, err := os.Open(layout.StateDir)
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := setup.CanMap(dir, anySwap()); err != nil {
		return hint.Errorf("no ID-mapped mounts of %s: %w", dir.Name(), err).Next("Projects on such filesystems use acl ownership.")
	}
	return nil
}

func checkStrace() error {
	if _, err := exec.LookPath("/usr/bin/strace"); err != nil {
		return hint.Errorf("`agentuser learn` needs strace").Next("%s", distro.Install(distro.Strace))
	}
	return nil
}

func checkNetwork() error {
	namespace, err := netns.New(child.Root()) // the helpers' account may not exist yet
	if err == nil {
		namespace.Close()
	}
	return err
}
