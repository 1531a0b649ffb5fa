package learn

import (
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"testing"
)

func TestRealStraceIsUnderstood(t *testing.T) {
	dir := t.TempDir()
	o := &Observer{fifo: filepath.Join(t.TempDir(), "trace")}
	odd := "a \"b\", O_RDWR) = -1\n\xff"
	argv := o.Wrap([]string{"sh", "-c", `
		cat "$1" ../sibling; "$PWD/no/program"; echo >no/file; mkdir no/folder
		touch here; mv here no/there; mkdir sub; cd sub; cat below; exit 3`, "sh", odd})
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir = dir
	if out, _ := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != 3 {
		t.Fatalf("%v: %s", cmd.ProcessState, out)
	}
	trace, err := os.Open(o.fifo)
	if err != nil {
		t.Fatal(err)
	}
	defer trace.Close()
	misses, full, err := readTrace(trace, dir)
	if err != nil || full {
		t.Fatal(full, err)
	}
	for name, want := range map[string]bool{
		odd: false, "../sibling": false, "no/program": false, "sub/below": false,
		"no/file": true, "no/folder": true, "no/there": true,
	} {
		if write, found := misses[filepath.Join(dir, name)]; !found || write != want {
			t.Errorf("%q: found %t, for writing %t", name, found, write)
		}
	}
}

func missLine(file string) string {
	return `1 access("\x` + strings.ReplaceAll(fmt.Sprintf("% x", file), " ", `\x`) + `", R_OK) = -1 ENOENT (No such file or directory)` + "\n"
}

func TestJunkInATraceCostsOnlyItsOwnLines(t *testing.T) {
	trace := "junk\x00\n" + strings.Repeat("x", 2*maxLine) + missLine("/tail/of/a/long/line") +
		missLine("/"+strings.Repeat("d", maxPath)) + missLine("/kept") + endOfTrace + "\n" + missLine("/late")
	misses, _, err := readTrace(strings.NewReader(trace), "/")
	if _, kept := misses["/kept"]; err != nil || !kept || len(misses) != 1 {
		t.Errorf("got %v, %v", misses, err)
	}
}

func FuzzParseCall(f *testing.F) {
	f.Add(missLine("../a"))
	f.Add(`7  renameat2(3<\x2f>, "\x61", AT_FDCWD<\x70\x69\x70\x65>, "\x62", 0) = -1 EROFS (Read-only file system)`)
	f.Fuzz(func(t *testing.T, line string) {
		if file, _, ok := parseCall(line, "/start"); ok && (!path.IsAbs(file) || file != path.Clean(file) || len(file) > maxPath) {
			t.Errorf("accepted %q", file)
		}
	})
}
