package tests

import (
	"bytes"
	"fmt"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"agentuser/internal/model/system"
	"agentuser/internal/sys/layout"
	"agentuser/tests/workstation"
)

// patience bounds every wait. It is long because a loaded machine must pass;
// a test that passes never waits for it.
const patience = 60 * time.Second

// aloneVariable names the one test that a workstation was made for.
const aloneVariable = "AGENTUSER_TEST_ALONE"

// sharedFirstUID keeps the shared workstation's agents apart from those of lone
// tests, whose processes it can see: deprovision ends every process with the uid.
const sharedFirstUID = 80000

// loneRanges is how many ranges of ids the shared workstation leaves to lone tests, for the same reason.
const loneRanges = 100

func TestMain(m *testing.M) {
	os.Exit(workstation.Run(workstation.Options{Product: true, Needs: []string{"sshd"}}, func() int {
		err := world.start()
		if err == nil && os.Getenv(aloneVariable) == "" {
			err = prepareShared()
		}
		if err != nil {
			fmt.Fprintln(os.Stderr, "preparing the workstation:", err)
			return 1
		}
		return m.Run()
	}))
}

func prepareShared() error {
	if err := saveConfig(fmt.Sprintf("[accounts]\nfirst_uid = %d\n", sharedFirstUID)); err != nil {
		return err
	}
	lone := fmt.Appendf(nil, "lone-tests:%d:%d\n", system.FirstID, loneRanges*system.RangeSize)
	if err := os.WriteFile("/etc/subuid", lone, 0o644); err != nil {
		return err
	}
	return delegateCgroup()
}

func writeConfig(t testing.TB, toml string) {
	t.Helper()
	must(t, saveConfig(toml))
}

func saveConfig(toml string) error {
	if err := os.MkdirAll(layout.EtcDir, 0o755); err != nil {
		return err
	}
	return os.WriteFile(layout.Config, []byte(toml), 0o644)
}

// alone gives a test a fresh workstation, where nothing is set up yet and no
// other test runs. The test must begin:
//
//	if !alone(t) {
//		return
//	}
func alone(t *testing.T) bool {
	t.Helper()
	return aloneOn(t, workstation.Options{Product: true})
}

// aloneOn is alone with a choice of workstation.
func aloneOn(t *testing.T, o workstation.Options) bool {
	t.Helper()
	if os.Getenv(aloneVariable) == t.Name() {
		return true
	}
	o.Env = append(o.Env, aloneVariable+"="+t.Name())
	args := []string{"-test.v", "-test.run=^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"}
	if deadline, ok := t.Deadline(); ok {
		args = append(args, fmt.Sprint("-test.timeout=", time.Until(deadline)*9/10))
	}
	cmd, err := workstation.Command(o, args...)
	must(t, err)
	var out bytes.Buffer
	cmd.Stdout, cmd.Stderr = &out, &out
	err = cmd.Run()
	// The margin keeps go test from reading these lines as its own.
	t.Log("on a workstation of its own:\n| " + strings.ReplaceAll(strings.TrimSpace(out.String()), "\n", "\n| "))
	must(t, err)
	if strings.Contains(out.String(), "--- SKIP: "+t.Name()+" (") {
		t.SkipNow()
	}
	if !strings.Contains(out.String(), "--- PASS: "+t.Name()+" (") {
		t.Fatal("the test did not run there")
	}
	return false
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eventually polls until done holds, and fails the test if it never does.
func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	if !poll(done) {
		t.Fatalf("waited %v for %s", patience, what)
	}
}

func poll(done func() bool) bool {
	deadline := time.Now().Add(patience)
	for pause := 5 * time.Millisecond; !done(); pause = min(2*pause, 200*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}

var serial atomic.Int64

// unique returns a name that no other test has, and that no such name contains.
func unique(prefix string) string { return fmt.Sprintf("%s%05d", prefix, serial.Add(1)) }
