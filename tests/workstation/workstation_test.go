package workstation_test

import (
	"bufio"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"agentuser/tests/workstation"
)

// With the arguments "sh SCRIPT" the test binary runs that script on the
// workstation instead of the tests.
func TestMain(m *testing.M) {
	os.Exit(workstation.Run(workstation.Options{}, func() int {
		if len(os.Args) == 3 && os.Args[1] == "sh" {
			panic(unix.Exec("/bin/sh", []string{"sh", "-ec", os.Args[2]}, os.Environ()))
		}
		return m.Run()
	}))
}

func another(t *testing.T, script string) *exec.Cmd {
	t.Helper()
	cmd, err := workstation.Command(workstation.Options{}, "sh", script)
	if err != nil {
		t.Fatal(err)
	}
	cmd.Stderr = t.Output()
	return cmd
}

func TestOnlyThrowawayMountsAreWritable(t *testing.T) {
	table, err := os.ReadFile("/proc/self/mountinfo")
	if err != nil {
		t.Fatal(err)
	}
	throwaway := []string{"proc", "tmpfs", "devpts", "overlay", "cgroup", "cgroup2", "nsfs"}
	for line := range strings.Lines(string(table)) {
		mount, source, _ := strings.Cut(line, " - ")
		fields := strings.Fields(mount)
		writable, scratch := strings.HasPrefix(fields[5], "rw"), strings.Contains(fields[3], "/agentuser-workstation-")
		if writable && !scratch && !slices.Contains(throwaway, strings.Fields(source)[0]) {
			t.Errorf("writable: %s", line)
		}
	}
	for _, dir := range []string{"/", "/usr/bin", workstation.Checkout(), workstation.Cache, os.Getenv("GOMODCACHE")} {
		if err := unix.Access(dir, unix.W_OK); !errors.Is(err, unix.EROFS) {
			t.Errorf("%s: got %v, want a read-only filesystem", dir, err)
		}
	}
	for _, dir := range []string{"/etc", "/home", "/opt", "/tmp", "/usr/local/bin", "/var/lib/agentuser", "/var/log"} {
		if err := unix.Access(dir, unix.W_OK); err != nil {
			t.Errorf("%s: %v", dir, err)
		}
	}
}

func TestOnlyAliceHasSudo(t *testing.T) {
	for user, want := range map[string]bool{"alice": true, "bob": false} {
		out, err := exec.Command("runuser", "-u", user, "--", "sudo", "-n", "true").CombinedOutput()
		if (err == nil) != want {
			t.Errorf("sudo as %s: %v: %s", user, err, out)
		}
	}
}

func TestOutsideWorldIsTheOnlyNetwork(t *testing.T) {
	for _, host := range []string{workstation.Public, workstation.PublicV6, workstation.LAN} {
		l, err := workstation.Listen("tcp", net.JoinHostPort(host, "0"))
		if err != nil {
			t.Fatal(err)
		}
		c, err := net.Dial("tcp", l.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		c.Close()
		l.Close()
	}
	for _, family := range []string{"-4", "-6"} {
		if out, err := exec.Command("ip", family, "route", "show", "default").CombinedOutput(); err != nil || len(out) > 0 {
			t.Errorf("default route: %v: %s", err, out)
		}
	}
}

func TestAnotherWorkstationSharesNothing(t *testing.T) {
	t.Setenv("REGISTRY_TOKEN", "made-up")
	if err := os.WriteFile("/etc/first", nil, 0o644); err != nil {
		t.Fatal(err)
	}
	cmd := another(t, `test ! -e /etc/first; test -z "$REGISTRY_TOKEN"; useradd second; sleep 600 & exit 7`)
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != 7 {
		t.Fatalf("got %v, want the script's status, 7", err)
	}
	if exec.Command("id", "second").Run() == nil {
		t.Error("its account appeared here")
	}
	if left := remains(); len(left) > 0 {
		t.Errorf("it left %v", left)
	}
}

func TestAKilledWorkstationIsSweptByTheNext(t *testing.T) {
	cmd := another(t, "echo ready; exec sleep 600")
	out, err := cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	if _, err := bufio.NewReader(out).ReadString('\n'); err != nil {
		t.Fatal(err)
	}
	live := remains()
	if err := another(t, "true").Run(); err != nil || len(live) == 0 || !slices.Equal(remains(), live) {
		t.Fatalf("a live workstation had %v, and then %v (%v)", live, remains(), err)
	}
	if err := cmd.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	_ = cmd.Wait()
	if err := another(t, "true").Run(); err != nil || len(remains()) > 0 {
		t.Errorf("left: %v (%v)", remains(), err)
	}
}

func remains() (paths []string) {
	for _, dir := range []string{"/tmp", "/sys/fs/cgroup", "/sys/fs/cgroup/*"} {
		found, _ := filepath.Glob(dir + "/agentuser-workstation-*")
		paths = append(paths, found...)
	}
	return paths
}
