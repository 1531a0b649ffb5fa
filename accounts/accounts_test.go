package accounts

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"agentuser/tests/workstation"
)

func TestMain(m *testing.M) { workstation.Main(m) }

var editor = Editor{Lock: "/root/accounts.lock"}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func sh(t *testing.T, script string) string {
	t.Helper()
	out, err := exec.Command("sh", "-ec", script).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v: %s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

func create(t *testing.T, name string, id uint32) User {
	t.Helper()
	user, err := editor.Create(t.Context(), Spec{Name: name, ID: id, Home: t.TempDir()})
	must(t, err)
	return user
}

func inspect(t *testing.T, name string) []Deviation {
	t.Helper()
	census, err := Survey(t.Context())
	must(t, err)
	user, ok := census.User(name)
	if !ok {
		t.Fatalf("the census lacks %s", name)
	}
	return census.Inspect(user)
}

func TestCreateMakesALockedAccountWithItsOwnGroup(t *testing.T) {
	sh(t, `echo GROUPS=users >>/etc/default/useradd`)
	create(t, "locked", 71000)
	if got, want := sh(t, `id locked`), "uid=71000(locked) gid=71000(locked) groups=71000(locked)"; got != want {
		t.Errorf("id says %q, want %q", got, want)
	}
	if status := strings.Fields(sh(t, `passwd -S locked`))[1]; status != "L" {
		t.Errorf("the password's status is %s", status)
	}
	if found := inspect(t, "locked"); len(found) > 0 {
		t.Errorf("a new account deviates: %+v", found)
	}
}

func TestCreateAndRemoveFinishWhatWasBegun(t *testing.T) {
	sh(t, `groupadd --gid 71001 begun`)
	first := create(t, "begun", 71001)
	if again := create(t, "begun", 71001); again != first {
		t.Errorf("a second Create gave %+v, not %+v", again, first)
	}
	sh(t, `sed -i /^begun:/d /etc/passwd /etc/shadow`)
	for range 2 {
		must(t, editor.Remove(t.Context(), "begun", 71001))
	}
	if exists, err := Exists(t.Context(), "begun"); exists || err != nil {
		t.Errorf("after Remove, Exists = %v, %v", exists, err)
	}
}

func TestSomebodyElsesAccountIsLeftAlone(t *testing.T) {
	sh(t, `groupadd just-a-group`)
	for _, name := range []string{"bob", "just-a-group"} {
		if _, err := editor.Create(t.Context(), Spec{Name: name, ID: 71002, Home: "/x"}); !errors.Is(err, ErrTaken) {
			t.Errorf("Create(%s) = %v", name, err)
		}
		if err := editor.Remove(t.Context(), name, 71002); !errors.Is(err, ErrTaken) {
			t.Errorf("Remove(%s) = %v", name, err)
		}
		sh(t, "getent group "+name)
	}
}

func TestNamesThatUseraddWouldMisreadAreRefused(t *testing.T) {
	for _, name := range []string{"", "..", "a/b", "-r", "1000", "a b", "a:b", "a\nb", "Bob", strings.Repeat("a", 33)} {
		if _, err := editor.Create(t.Context(), Spec{Name: name, ID: 71003, Home: "/x"}); err == nil || !strings.Contains(err.Error(), "not a valid") {
			t.Errorf("Create(%q) = %v", name, err)
		}
	}
	create(t, strings.Repeat("a", 32), 71003)
}

func TestAnAccountWithAProcessIsSeenAndIsBusy(t *testing.T) {
	user := create(t, "busy", 71004)
	cmd := exec.Command("sleep", "600")
	cmd.Dir, cmd.SysProcAttr = "/", &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: user.UID, Gid: user.GID}}
	must(t, cmd.Start())
	processes, err := Processes()
	must(t, err)
	processes = slices.DeleteFunc(processes, func(p Process) bool { return !p.RunsAs(user.UID) })
	if len(processes) != 1 || processes[0].PID != cmd.Process.Pid || processes[0].Parent != os.Getpid() {
		t.Errorf("its processes are %+v", processes)
	}
	if err := editor.Remove(t.Context(), "busy", user.UID); !errors.Is(err, ErrBusy) {
		t.Errorf("Remove = %v", err)
	}
	must(t, cmd.Process.Kill())
	_ = cmd.Wait()
	must(t, editor.Remove(t.Context(), "busy", user.UID))
}

func TestKeysAreFoundWhereverSSHDWouldLook(t *testing.T) {
	for i, plant := range []string{
		`mkdir $HOME/.ssh; echo key >$HOME/.ssh/authorized_keys2`,
		`ln -s /elsewhere $HOME/.ssh`,
		`mkdir -p /etc/ssh/sshd_config.d /etc/ssh/keys; echo 'AuthorizedKeysFile /etc/ssh/keys/%u' >/etc/ssh/sshd_config.d/k.conf; echo key >/etc/ssh/keys/$USER`,
	} {
		user := create(t, "keys"+formatID(uint32(i)), 71010+uint32(i))
		sh(t, "HOME="+user.Home+" USER="+user.Name+"; "+plant)
		if found := inspect(t, user.Name); len(found) == 0 || found[0].Kind != AuthorizedKeys {
			t.Errorf("after %s, found %+v", plant, found)
		}
	}
}

func TestSudoersRulesAreCreditedToThoseTheyAreFor(t *testing.T) {
	dir := t.TempDir()
	must(t, os.Mkdir(filepath.Join(dir, "d"), 0o700))
	for name, text := range map[string]string{
		"sudoers": `# commented ALL=ALL
Defaults:quiet !lecture
Runas_Alias BOTS = target
User_Alias INNER = deep, OUTER : OUTER = INNER, "quoted", spared
ann	ALL = (target) /bin/ls, /bin/cat
one , two,\
   %crew ALL=ALL
#70000 ALL=ALL
OUTER, !spared ALL=ALL
@includedir d
#include sudoers
`,
		"d/extra": "included ALL=ALL\n", "d/extra.bak": "ignored ALL=ALL\n", "d/extra~": "ignored ALL=ALL\n",
	} {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	got, err := readSudoers(filepath.Join(dir, "sudoers"))
	must(t, err)
	at := func(place string) []string { return []string{filepath.Join(dir, place)} }
	want := map[string][]string{
		"ann": at("sudoers:5"), "one": at("sudoers:6"), "two": at("sudoers:6"), "%crew": at("sudoers:6"), "#70000": at("sudoers:8"),
		"deep": at("sudoers:9"), "quoted": at("sudoers:9"), "included": at("d/extra:1"),
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func allocate(t *testing.T, l Ledger) uint32 {
	t.Helper()
	id, err := l.Allocate(t.Context(), "some")
	if err != nil {
		t.Error(err)
	}
	return id
}

func TestLedgerSkipsIDsThatTheSystemKnows(t *testing.T) {
	sh(t, `useradd -r -N -u 72001 known; groupadd -g 72002 known; echo bob:72004:3 >>/etc/subuid; echo bob:72007:1 >>/etc/subgid`)
	l := Ledger{Path: filepath.Join(t.TempDir(), "ledger"), First: 72000}
	if got, want := []uint32{allocate(t, l), allocate(t, l), allocate(t, l)}, []uint32{72000, 72003, 72008}; !slices.Equal(got, want) {
		t.Errorf("allocated %v, want %v", got, want)
	}
}

func TestLedgerGivesConcurrentCallersDifferentIDs(t *testing.T) {
	l := Ledger{Path: filepath.Join(t.TempDir(), "ledger"), First: 73000}
	ids := make([]uint32, 20)
	var all sync.WaitGroup
	for i := range ids {
		all.Go(func() { ids[i] = allocate(t, l) })
	}
	all.Wait()
	if slices.Sort(ids); len(slices.Compact(ids)) != 20 {
		t.Errorf("allocated %v", ids)
	}
}

func TestLedgerSurvivesATornLineAndRefusesDamage(t *testing.T) {
	l := Ledger{Path: filepath.Join(t.TempDir(), "ledger"), First: 74000}
	must(t, os.WriteFile(l.Path, []byte(ledgerHeader+"74000 old\n74001 a-long-name-that-was-to"), 0o600))
	allocate(t, l)
	if got, want := sh(t, "cat "+l.Path), ledgerHeader+"74000 old\n74001 some"; got != want {
		t.Errorf("the ledger holds %q, want %q", got, want)
	}
	for text, want := range map[string]string{"uid-ledger 3\n": "format", ledgerHeader + "74000 a\njunk\n": "ledger:3"} {
		must(t, os.WriteFile(l.Path, []byte(text), 0o600))
		if _, err := l.Allocate(t.Context(), "some"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("with %q, Allocate = %v", text, err)
		}
	}
}
