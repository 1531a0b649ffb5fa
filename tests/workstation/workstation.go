// Package workstation runs tests and commands on a throwaway machine, made of
// namespaces, where they may create accounts, change ACLs and start services.
//
//	func TestMain(m *testing.M) { workstation.Main(m) }
//
// Inside, every real mount is read-only. /etc, /opt, /usr/local and /var are
// overlays; /home, /root, /srv, /tmp and /var/lib/agentuser are empty folders on
// the filesystem of $TMPDIR. The people are alice, who has sudo, bob and carol.
// The only network is a second namespace that plays the outside world.
//
// Three processes take part. The caller describes the machine and, if it is not
// root, runs itself through sudo. The supervisor makes the scratch folder and
// the cgroups, and removes them at the end. Init, pid 1 of the new namespaces,
// builds the machine, starts the command and reaps; its exit ends everything.
//
// The workstation contains mistakes. It does not confine hostile code: root in
// it is the real root, and the kernel's global settings are shared.
//
// The outside world has 203.0.113.0/24, 2001:db8::/32 and 192.168.77.0/24, and there is no
// default route. The cgroups are new ones beneath the caller's or, under systemd with
// cgroup v2, in a scope of their own. Of the environment, only TERM, CI, GORACE and
// AGENTUSER_TEST_* are kept. All that is written inside vanishes, coverage profiles too.
package workstation

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const (
	// Product is where Options.Product installs the program under test.
	Product = "/usr/local/bin/agentuser"
	// Cache shows, read-only, the tools that scripts/deps has fetched.
	Cache = "/var/cache/agentuser-tests"
	// Release holds what scripts/deps has built from the released commit. It is
	// absent if the checkout's history lacks that commit.
	Release = Cache + "/release-97d3fbf"
	// Self is a copy, which every account can run, of the program that made the workstation.
	Self = "/usr/local/libexec/workstation"
	// Path is the PATH of a fresh login.
	Path = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

	stateDir  = "/run/workstation"
	stageFlag = "--workstation-stage"
	hostname  = "workstation"
)

// Options are the ways in which a workstation can differ from the plain one.
type Options struct {
	// Product builds cmd/agentuser without cgo and installs it. It also fetches Release.
	Product bool
	// WritableUsr puts an overlay on all of /usr, as installing a package needs.
	WritableUsr bool
	// Needs names the groups of scripts/deps to fetch before the network is gone.
	Needs []string
	// Env holds further NAME=value pairs for the command.
	Env []string
}

// Main runs the tests of a package on a plain workstation, and exits.
func Main(m *testing.M) { os.Exit(Run(Options{}, m.Run)) }

// Run returns the status of body, called on a workstation. Elsewhere it starts
// the program again, with the same arguments, on a new one. If none can be made
// it fails: there is no skipping, and no falling back on the real machine.
func Run(o Options, body func() int) int {
	RunStage()
	if Inside() {
		return body()
	}
	cmd, err := Command(o, slices.DeleteFunc(slices.Clone(os.Args[1:]), namesGoWorkFile)...)
	if err != nil {
		return fail(err)
	}
	// Replacing this process leaves one fewer to pass signals through.
	return fail(replaceProcess(cmd))
}

// Command prepares a run of this program on a new workstation. Called from a
// workstation, it gives another that inherits none of the first one's changes.
func Command(o Options, args ...string) (*exec.Cmd, error) {
	s, err := describe(o, args)
	if err != nil {
		return nil, err
	}
	var prefix []string
	if os.Geteuid() != 0 {
		prefix = []string{"sudo", "--"}
	}
	if s.InScope {
		prefix = append(prefix, "systemd-run", "--quiet", "--scope", "--property=Delegate=yes", "--")
	}
	return s.command("supervise", prefix...)
}

// Inside reports whether this process is on a workstation.
func Inside() bool {
	_, err := os.Lstat(stateDir)
	return err == nil
}

// namesGoWorkFile picks out the flags with which go test asks for files in its
// own work folder, which a workstation cannot write. Without them it merely
// does not cache the result.
func namesGoWorkFile(arg string) bool {
	return strings.HasPrefix(arg, "-test.testlogfile=") || strings.HasPrefix(arg, "-test.gocoverdir=")
}

// RunStage becomes the supervisor or init, if this process was started as one.
// Run calls it; a program that parses flags first must call it before that.
func RunStage() {
	if len(os.Args) != 4 || os.Args[1] != stageFlag {
		return
	}
	var s spec
	if err := json.NewDecoder(base64.NewDecoder(base64.StdEncoding, strings.NewReader(os.Args[3]))).Decode(&s); err != nil {
		os.Exit(fail(err))
	}
	status, err := 0, errors.New("unknown stage")
	switch os.Args[2] {
	case "supervise":
		status, err = supervise(&s)
	case "init":
		status, err = runInit(&s)
	}
	if err != nil {
		status = fail(err)
	}
	os.Exit(status)
}

func fail(err error) int {
	fmt.Fprintln(os.Stderr, "workstation:", err)
	return 1
}
