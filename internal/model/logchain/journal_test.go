package logchain

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/journal"
	"agentuser/internal/model/logquery"
	"agentuser/internal/root/eventlog"
	"agentuser/tests/workstation"
)

var (
	myproj = journal.Of("myproj", 70001)
	admin  = viewer{Root: true}
)

func TestMain(m *testing.M) {
	if len(os.Args) == 4 && os.Args[1] == "append" {
		appendMany(os.Args[2], os.Args[3])
		return
	}
	workstation.Main(m)
}

// appendMany is a writing process.
func appendMany(dir, human string) {
	j := small(dir, 100)
	for i := range 200 {
		if err := j.Append(myproj, journal.Entry{Kind: journal.Policy, Human: human, Detail: strconv.Itoa(i)}); err != nil {
			panic(err)
		}
	}
}

// testLog is a writer, and the folder that it writes in.
type testLog struct {
	*Writer
	dir string
}

// paths are those of a stream's files.
type paths struct {
	dir    string
	stream journal.Stream
}

func (p paths) segment(n int) string { return filepath.Join(p.dir, p.stream.Segment(n)) }
func (p paths) headPath() string     { return filepath.Join(p.dir, p.stream.HeadFile()) }

// small returns a journal that rotates every few lines.
func small(dir string, segments int) testLog {
	j := Open(eventlog.Folder{Dir: dir, SystemLog: filepath.Join(dir, "syslog")}.Access)
	j.keep = retention{segmentSize: 4 << 10, segments: segments}
	return testLog{j, dir}
}

func newJournal(t testing.TB) testLog {
	j := small(t.TempDir(), 100)
	t.Cleanup(func() { must(t, j.Close()) })
	return j
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fill appends entries whose details count from 1.
func fill(t testing.TB, j testLog, n int) {
	t.Helper()
	for i := range n {
		must(t, j.Append(myproj, journal.Entry{Kind: journal.Policy, Action: "allow", Human: "ann", Detail: strconv.Itoa(i + 1)}))
	}
}

func read(t testing.TB, j testLog, v viewer, q logquery.Query) (entries []journal.Entry) {
	t.Helper()
	must(t, readAs(t.Context(), j, v, q, func(e journal.Entry) error {
		entries = append(entries, e)
		return nil
	}))
	return entries
}

func verify(t *testing.T, j testLog) logquery.Report {
	t.Helper()
	reports, err := verifyAs(t.Context(), j, admin, "myproj", "")
	must(t, err)
	return reports[0]
}

func wantIntact(t *testing.T, j testLog, lines int) {
	t.Helper()
	if r := verify(t, j); len(r.Faults) > 0 || r.Lines != uint64(lines) {
		t.Fatalf("%d lines are intact, want %d; faults: %v", r.Lines, lines, r.Faults)
	}
}

func rewrite(t *testing.T, path string, change func([]byte) []byte) {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	must(t, os.WriteFile(path, change(data), 0o600))
}

func TestChainCanBeCheckedAsDocumented(t *testing.T) {
	j := newJournal(t)
	fill(t, j, 2)
	data, err := os.ReadFile(filepath.Join(j.dir, "myproj.70001.000001.jsonl"))
	must(t, err)
	first, _, _ := strings.Cut(string(data), `,"hash":`)
	entries := read(t, j, admin, logquery.Query{})
	if sum := fmt.Sprintf("%x", sha256.Sum256([]byte(first+"}"))); entries[0].Hash != sum || entries[1].Prev != sum {
		t.Errorf("the first line hashes to %s in:\n%s", sum, data)
	}
}

func TestProcessesShareOneChainAcrossRotation(t *testing.T) {
	j := newJournal(t)
	humans := []string{"ann", "ben", "cat", "dan"}
	var writers []*exec.Cmd
	for _, human := range humans {
		cmd := exec.CommandContext(t.Context(), workstation.Self, "append", j.dir, human)
		cmd.Stderr = os.Stderr
		must(t, cmd.Start())
		writers = append(writers, cmd)
	}
	for _, cmd := range writers {
		reports, err := verifyAs(t.Context(), j, admin, "", "")
		if err != nil || len(reports) > 0 && len(reports[0].Faults) > 0 {
			t.Errorf("while they write: %v, %v", reports, err)
		}
		must(t, cmd.Wait())
	}
	wantIntact(t, j, 800)
	for _, human := range humans {
		for i, e := range read(t, j, admin, logquery.Query{Human: human}) {
			if e.Detail != strconv.Itoa(i) {
				t.Fatalf("%s's entry %d is %q", human, i, e.Detail)
			}
		}
	}
}

func TestOldSegmentsExpireAndTheRestVerifies(t *testing.T) {
	j := newJournal(t)
	j.keep.segments = 3
	fill(t, j, 200)
	segments, _ := filepath.Glob(filepath.Join(j.dir, "*.jsonl"))
	entries := read(t, j, admin, logquery.Query{})
	if len(segments) != 3 || entries[0].Seq == 1 || len(read(t, j, admin, logquery.Query{Kinds: []journal.Kind{journal.Log}})) == 0 {
		t.Errorf("segments %v start at entry %d", segments, entries[0].Seq)
	}
	wantIntact(t, j, len(entries))

	must(t, os.Remove(segments[0]))
	if faults := verify(t, j).Faults; len(faults) != 1 || faults[0].Damage != logquery.Removed || faults[0].Seq != entries[0].Seq {
		t.Errorf("without the oldest segment: %v", faults)
	}
}

func TestWriterThatDiedAtAnyByteIsMended(t *testing.T) {
	j := newJournal(t)
	fill(t, j, 2)
	f := paths{j.dir, myproj}
	oldHead, _ := os.ReadFile(f.headPath())
	before, _ := os.ReadFile(f.segment(1))
	fill(t, j, 1)
	after, _ := os.ReadFile(f.segment(1))

	for size := len(before) + 1; size <= len(after); size++ {
		must(t, os.WriteFile(f.headPath(), oldHead, 0o600))
		must(t, os.WriteFile(f.segment(1), after[:size], 0o600))
		if faults := verify(t, j).Faults; len(faults) > 0 {
			t.Fatalf("%d bytes: %v", size, faults)
		}
		fill(t, j, 1)
		wantIntact(t, j, 4) // the third is the whole line, or the note that it was torn
		if third := read(t, j, admin, logquery.Query{})[2]; (third.Action == "repaired") != (size < len(after)) {
			t.Fatalf("%d bytes: the third entry is %+v", size, third)
		}
	}
}

func TestFullDiskDelaysEntriesAndCountsTheRest(t *testing.T) {
	dir := t.TempDir()
	must(t, unix.Mount("tmpfs", dir, "tmpfs", 0, "size=512k"))
	t.Cleanup(func() { must(t, unix.Unmount(dir, 0)) })
	j := small(dir, 100)
	fill(t, j, 1)
	ballast := filepath.Join(dir, "ballast")
	if err := os.WriteFile(ballast, make([]byte, 1<<20), 0o600); !errors.Is(err, unix.ENOSPC) {
		t.Fatal(err)
	}
	const appended = 2 * maxWaiting
	var err error
	for range appended {
		err = j.Append(myproj, journal.Entry{Kind: journal.Session, Human: "ann"})
	}
	if !errors.Is(err, unix.ENOSPC) || j.Append(journal.Of("new", 70002), journal.Entry{Kind: journal.Provision}) == nil {
		t.Fatalf("on a full disk: %v", err)
	}
	wantIntact(t, j, len(read(t, j, admin, logquery.Query{})))

	must(t, os.Remove(ballast))
	must(t, j.Close())
	entries := read(t, j, admin, logquery.Query{Project: "myproj"})
	wantIntact(t, j, len(entries))
	if last := entries[len(entries)-1]; last.Action != "lost" || len(entries)-2+last.Count != appended {
		t.Errorf("%d entries end with %+v", len(entries), last)
	}
	if len(read(t, j, admin, logquery.Query{Project: "new"})) != 1 {
		t.Error("a stream that began on the full disk is lost")
	}
}

func TestHeadGoesToTheSystemLog(t *testing.T) {
	j := newJournal(t)
	syslog, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: filepath.Join(j.dir, "syslog")})
	must(t, err)
	defer syslog.Close()
	must(t, syslog.SetDeadline(time.Now().Add(time.Minute)))
	for _, finish := range []func() error{func() error { return nil }, j.Close} { // by itself, and at the end
		fill(t, j, 1)
		must(t, finish())
		message := make([]byte, 512)
		n, err := syslog.Read(message)
		must(t, err)
		if want := "]: log myproj.70001 head " + verify(t, j).Head.String() + "\n"; !bytes.HasSuffix(message[:n], []byte(want)) {
			t.Errorf("got %q, want it to end in %q", message[:n], want)
		}
	}
}

func TestHostileTextStaysOneBoundedLine(t *testing.T) {
	j := newJournal(t)
	j.keep.segmentSize = 1 << 20
	text := "\n\x1b]52;c;x\a\u009b\u202e\xff\",\"hash\":\"" + strings.Repeat("\x00", 1<<16)
	must(t, j.Append(myproj, journal.Entry{
		Kind: journal.Kind(text), Action: text, Human: text, Draft: text, Session: text, Verdict: journal.Verdict(text), Reason: text,
		Host: text, Address: text, Command: text, Detail: text, Items: slices.Repeat([]string{text}, 100),
	}))
	wantIntact(t, j, 1)
	line, _ := os.ReadFile(paths{j.dir, myproj}.segment(1))
	for _, shown := range []string{string(line[:len(line)-1]), logquery.Summary(read(t, j, admin, logquery.Query{Last: 1})[0])} {
		if strings.ContainsAny(shown, "\n\x1b\a\u009b\u202e\x00") || len(shown) > journal.MaxLine {
			t.Errorf("%d bytes: %.200q", len(shown), shown)
		}
	}
}

func TestEveryItemOfAPolicyChangeIsLoggedWhole(t *testing.T) {
	j := newJournal(t)
	j.keep.segmentSize = 1 << 20
	want := slices.Concat(slices.Repeat([]string{"+network.allow dummy.test"}, 100),
		slices.Repeat([]string{"+files.read /" + strings.Repeat("\x01", 4090) + "/end"}, 9), []string{"+network.mode public"})
	must(t, j.Append(myproj, journal.Entry{Kind: journal.Policy, Action: "edit", Human: "ann", Items: want}))
	var got []string
	for _, e := range read(t, j, admin, logquery.Query{Human: "ann"}) {
		got = append(got, e.Items...)
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %d items of %d, or cut ones", len(got), len(want))
	}
}

func TestStreamCannotNameAnotherFile(t *testing.T) {
	j := newJournal(t)
	for _, s := range []journal.Stream{journal.Of("../x", 1), journal.Of("a/b", 1), journal.Of("a.b", 1), journal.Of("myproj", 0), journal.Of("", 1)} {
		if j.Append(s, journal.Entry{Kind: journal.Policy}) == nil {
			t.Errorf("accepted %+v", s)
		}
	}
	fill(t, j, 1)
}

func TestNewerFormatIsLeftAlone(t *testing.T) {
	j := small(t.TempDir(), 100)
	fill(t, j, 1)
	must(t, j.Close())
	rewrite(t, paths{j.dir, myproj}.headPath(), func(b []byte) []byte { return bytes.Replace(b, []byte(`"v":1`), []byte(`"v":2`), 1) })
	if err := j.Append(myproj, journal.Entry{Kind: journal.Policy}); err == nil || !strings.Contains(err.Error(), "format 2") {
		t.Errorf("got %v", err)
	}
}

func BenchmarkAppend(b *testing.B) {
	j := newJournal(b)
	j.keep = Open(nil).keep
	for b.Loop() {
		fill(b, j, 1)
	}
}
