//go:build bench

package tests

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"agentuser/tests/workstation"
)

// Two services need the same paths, so each side of a comparison gets a
// workstation of its own. TestBenchSide runs there and times what it is asked
// to, which leaves the way in out of every figure.

const (
	// sideVariable tells TestBenchSide which side it is.
	sideVariable = "AGENTUSER_TEST_BENCH_SIDE"
	checkoutSide = "checkout"
	releaseSide  = "release"
	// sideAnswer starts a line that answers a request with the seconds that were measured, or 0.
	sideAnswer = "answer: "
)

// A sideRequest is a line on the standard input of TestBenchSide.
type sideRequest string

const (
	sideReady         sideRequest = "ready"
	sideLogin         sideRequest = "login"
	sideTerminalLogin sideRequest = "login with a terminal"
	sideOpenSession   sideRequest = "open a session"
	sideCloseSession  sideRequest = "close the session"
	sideWantKeeper    sideRequest = "require a keeper"
	sideEndKeeper     sideRequest = "end the keeper"
)

// A benchSide is a workstation with a running service and one project.
type benchSide struct {
	t        *testing.T
	name     string
	requests io.Writer
	output   *bufio.Scanner
}

// startSide returns once the side is ready. It is removed when the test ends.
func startSide(t *testing.T, name string) *benchSide {
	t.Helper()
	const test = "TestBenchSide"
	cmd, err := workstation.Command(workstation.Options{
		Product: true, Env: []string{aloneVariable + "=" + test, sideVariable + "=" + name},
	}, "-test.run=^"+test+"$")
	must(t, err)
	requests, err := cmd.StdinPipe()
	must(t, err)
	output, err := cmd.StdoutPipe()
	must(t, err)
	cmd.Stderr = cmd.Stdout
	must(t, cmd.Start())
	t.Cleanup(func() {
		_ = requests.Close()
		rest, _ := io.ReadAll(output)
		if err := cmd.Wait(); err != nil {
			t.Errorf("the %s's workstation: %v\n%s", name, err, rest)
		}
	})
	side := &benchSide{t, name, requests, bufio.NewScanner(output)}
	side.ask(sideReady)
	return side
}

// ask blocks until the side answers, so that no polling disturbs what it measures.
func (s *benchSide) ask(request sideRequest) (seconds float64) {
	s.t.Helper()
	_, _ = fmt.Fprintln(s.requests, request) // If the side has ended, its output says why.
	var said strings.Builder
	for s.output.Scan() {
		if number, found := strings.CutPrefix(s.output.Text(), sideAnswer); found {
			return parseNumber(s.t, number)
		}
		fmt.Fprintln(&said, "|", s.output.Text())
	}
	s.t.Fatalf("the %s did not answer %q:\n%s", s.name, request, &said)
	return 0
}

// TestBenchSide serves startSide's requests until its input ends.
func TestBenchSide(t *testing.T) {
	name := os.Getenv(sideVariable)
	if name == "" {
		t.Skip("TestBench runs this on a workstation of its own")
	}
	p := prepareSide(t, name)
	var held *process
	for requests := bufio.NewScanner(os.Stdin); requests.Scan(); {
		var seconds float64
		switch request := sideRequest(requests.Text()); request {
		case sideReady:
		case sideLogin:
			seconds = elapsed(p.sshCommand(p.owner, "true"))
		case sideTerminalLogin:
			seconds = elapsed(p.sshCommand(p.owner, "true", "-tt"))
		case sideOpenSession:
			held = openIdleSession(p)
		case sideCloseSession:
			held.send("still open\n")
			held.expect("still open")
			must(t, held.stdin.Close())
			held.wait().ok()
		case sideWantKeeper:
			if keeperIsGone(p) {
				t.Fatal("the project has no keeper")
			}
		case sideEndKeeper:
			endKeepers(p)
		default:
			t.Fatalf("unknown request %q", request)
		}
		fmt.Printf("%s%g\n", sideAnswer, seconds)
	}
}

// prepareSide installs the side's binary and provisions its project. The kernel
// keeps some counts and limits by uid, so every account but root has a uid that
// the other side and the shared workstation do not use.
func prepareSide(t *testing.T, name string) *project {
	// Both binaries are written by the same command, so that they lie alike in the page cache.
	installCheckout := installRelease(t)
	firstUID := 90000
	if name == checkoutSide {
		installCheckout()
		firstUID = 95000
	}
	owner := newPerson(t, "--uid", strconv.Itoa(firstUID))
	root.sh(t, `printf 'SYS_%s_MIN %d\nSYS_%s_MAX %d\n' UID "$1" UID "$2" GID "$1" GID "$2" >>/etc/login.defs`,
		strconv.Itoa(firstUID+1), strconv.Itoa(firstUID+99)).ok()
	writeConfig(t, fmt.Sprintf("[accounts]\nfirst_uid = %d\n", firstUID+100))
	must(t, delegateCgroup())
	p := newFolder(t, owner)
	p.provision().ok()
	syscall.Sync()
	return p
}
