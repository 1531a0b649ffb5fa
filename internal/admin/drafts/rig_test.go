package drafts_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"agentuser/internal/admin/checkpoints"
	"agentuser/internal/admin/drafts"
	"agentuser/internal/agent/gitstate"
	"agentuser/internal/agent/reader"
	"agentuser/internal/model/api"
	"agentuser/internal/model/change"
	"agentuser/internal/model/draftjob"
	"agentuser/internal/model/job"
	"agentuser/internal/model/policy"
	"agentuser/internal/model/record"
	"agentuser/internal/model/savejob"
	"agentuser/internal/owner/history"
	"agentuser/internal/owner/writer"
	"agentuser/internal/root/draft"
	"agentuser/internal/sys/detached"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/safepath"
	"agentuser/internal/worker/draftfiles"
	"agentuser/tests/workstation"
)

func TestMain(m *testing.M) { workstation.Main(m) }

// tester is what testing and rapid have in common.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
	Logf(format string, args ...any)
	Cleanup(func())
}

// rig joins a real overlay, reader and writer as a keeper does, but within
// one process and all as root. The tests in tests/ add accounts and sandboxes.
type rig struct {
	t             tester
	store         *drafts.Store
	uses          *draft.Uses
	project, name string
	dir           string
	rules         change.Rules
	record        *record.Project
	diskLimit     int64
}

func newRig(t tester) *rig {
	r := &rig{t: t, project: strings.ToLower(rand.Text()), name: "fix"}
	r.dir, r.store = r.tempDir(), &drafts.Store{Project: r.project, Helper: inProcess, CopyGit: gitstate.Copy}
	r.record = &record.Project{Name: r.project, Dir: r.dir}
	limits := job.Checkpoints{CheckpointLimits: policy.DefaultConfig().Checkpoints}
	r.store.Checkpoints = checkpoints.Store{Scope: job.Scope{Project: r.record, Checkpoints: limits}, Run: history.Do}
	r.uses = &draft.Uses{Steps: steps{r.store}}
	r.store.Hold = (&draft.Holds{Uses: r.uses}).Take
	return r
}

// steps does in this process what a keeper has children do.
type steps struct{ *drafts.Store }

func (s steps) Enter(step job.DraftStep, lowers draft.Lowers) (namespace *os.File, entered job.Entered, err error) {
	err = s.Store.Enter(context.Background(), step, lowers, func(f *os.File, e job.Entered) error {
		namespace, entered = f, e
		return nil
	})
	return namespace, entered, err
}

func (steps) ShareLogins(job.DraftStep, *draft.Overlay, bool) (func(), error) { return func() {}, nil }

func (r *rig) mount(name string, lowers draft.Lowers) (*draft.Handle, error) {
	return r.uses.Mount(job.DraftStep{Scope: r.store.Checkpoints.Scope, Draft: name}, lowers)
}

// forgetBases makes the draft like one of release 97d3fbf, which saved none.
func (r *rig) forgetBases() { r.must(os.RemoveAll(layout.Checkpoints(r.project))) }

func inProcess(dir string, task draftjob.DraftTask, files ...*os.File) (draftjob.DraftResult, error) {
	return draftfiles.Draft{DraftTask: task, Dir: dir, Marks: drafts.MarksOf}.Do(files)
}

func (r *rig) inventory(v *drafts.View) (inventory change.Inventory) {
	file, err := v.Inventory()
	r.must(err)
	defer file.Close()
	r.must(json.NewDecoder(file).Decode(&inventory))
	return inventory
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatalf("%v", err)
	}
}

// tempDir is not removed: the workstation ends with the tests.
func (r *rig) tempDir() string {
	dir, err := os.MkdirTemp("", "")
	r.must(err)
	return dir
}

func (r *rig) lowers() draft.Lowers {
	source, err := safepath.OpenExact(r.dir)
	r.must(err)
	defer source.Close()
	lower, err := detached.Clone(source, detached.Options{})
	r.must(err)
	return draft.Lowers{draft.Tree: lower}
}

func (r *rig) attach(mount *os.File, err error) (dir string, detach func()) {
	r.must(err)
	defer mount.Close()
	dir = r.tempDir()
	r.must(unix.MoveMount(int(mount.Fd()), "", unix.AT_FDCWD, dir, unix.MOVE_MOUNT_F_EMPTY_PATH))
	return dir, func() { r.must(unix.Unmount(dir, unix.MNT_DETACH)) }
}

type session struct {
	*rig
	at    string
	leave func()
}

func (r *rig) enter() session {
	r.t.Helper()
	drafts.AwaitTick() // as a login does by taking time
	return r.enterAtOnce()
}

func (r *rig) enterAtOnce() session {
	r.t.Helper()
	lowers := r.lowers()
	defer lowers.Close()
	h, err := r.mount(r.name, lowers)
	r.must(err)
	at, detach := r.attach(h.Clone(draft.Tree))
	return session{r, at, func() { detach(); r.must(h.Close(false)) }}
}

func (r *rig) sh(dir, script string) string {
	r.t.Helper()
	cmd := exec.CommandContext(context.Background(), "bash", "-ec", script)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "GIT_AUTHOR_NAME=A", "GIT_AUTHOR_EMAIL=a@example.com", "GIT_COMMITTER_NAME=A", "GIT_COMMITTER_EMAIL=a@example.com")
	out, err := cmd.CombinedOutput()
	if err != nil {
		r.t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.TrimRight(string(out), "\n")
}

func (r *rig) owner(script string) string  { r.t.Helper(); return r.sh(r.dir, script) }
func (s session) run(script string) string { s.t.Helper(); return s.sh(s.at, script) }

// agent runs a script in a session of its own.
func (r *rig) agent(script string) string {
	r.t.Helper()
	s := r.enter()
	defer s.leave()
	return s.run(script)
}

func (r *rig) view() *drafts.View {
	r.t.Helper()
	lowers := r.lowers()
	defer lowers.Close()
	v, err := r.store.View(context.Background(), r.name, lowers, true)
	r.must(err)
	return v
}

func (r *rig) read(v *drafts.View, q reader.Query) *bytes.Buffer {
	r.t.Helper()
	at, detach := r.attach(v.Draft(draft.Tree))
	defer detach()
	q.Project, q.Draft, q.Inventory, q.Rules = draftjob.Trees{Dir: r.dir}, draftjob.Trees{Dir: at}, r.inventory(v), r.rules
	var out bytes.Buffer
	r.must(reader.Run(context.Background(), q, &out))
	return &out
}

func (r *rig) diff() change.Report {
	r.t.Helper()
	v := r.view()
	defer v.Close()
	report, err := change.ReadReport(r.read(v, reader.Query{Task: draftjob.ReadDiff}))
	r.must(err)
	return report
}

// changes is a diff in brief.
func (r *rig) changes() string {
	r.t.Helper()
	var lines []string
	for _, c := range r.diff().Changes {
		words := []string{string(c.Status), string(c.Path)}
		for _, mark := range []struct {
			text string
			on   bool
		}{{"from " + string(c.From), c.From != ""}, {"runs", c.Runs}, {"merged", c.Merged}, {"conflict", c.Conflict != ""}, {"left-out", c.LeftOut != ""}} {
			if mark.on {
				words = append(words, mark.text)
			}
		}
		lines = append(lines, strings.Join(words, " "))
	}
	return strings.Join(lines, "; ")
}

// applyThrough applies the draft, with through between the reader and the writer.
func (r *rig) applyThrough(choice change.Choice, through func(export *bytes.Buffer) io.Reader) (change.Outcome, error) {
	r.t.Helper()
	var outcome change.Outcome
	applied, err := r.round(choice, []byte("null"), through)
	for ; err == nil && applied.Untie.Any(); applied, err = r.round(choice, applied.Progress, through) {
		lowers := r.lowers()
		err := r.store.Untie(r.name, lowers, applied.Untie, r.diskLimit)
		if lowers.Close(); err != nil {
			return outcome, err
		}
	}
	if err != nil {
		return outcome, err
	} else if r.must(json.Unmarshal(applied.Outcome, &outcome)); !outcome.Done {
		return outcome, nil
	}
	drafts.AwaitTick()
	v := r.view()
	defer v.Close()
	found := filepath.Join(r.tempDir(), "found")
	r.must(os.WriteFile(found, r.read(v, reader.Query{Task: draftjob.ReadReconciliation, DropsSpent: !v.InUse, Complete: applied.Complete && !v.InUse}).Bytes(), 0o600))
	file, err := os.Open(found)
	r.must(err)
	defer file.Close()
	_, err = v.Reconcile(context.Background(), file)
	return outcome, err
}

func (r *rig) json(value any) []byte {
	data, err := json.Marshal(value)
	r.must(err)
	return data
}

func (r *rig) round(choice change.Choice, progress []byte, through func(export *bytes.Buffer) io.Reader) (draftjob.Applied, error) {
	r.t.Helper()
	v := r.view()
	export, inventory := r.read(v, reader.Query{Task: draftjob.ReadExport, Paths: choice.Paths, Pin: choice.Shown != ""}), r.json(r.inventory(v))
	v.Close()
	request := draftjob.DraftRequest{
		Project: draftjob.Trees{Dir: r.dir}, Rules: r.json(r.rules), Progress: progress,
		Args: r.json(change.DraftApply{DraftName: api.DraftName{Draft: r.name}, Choice: choice}),
	}
	return writer.Run(context.Background(), request, through(export), bytes.NewReader(inventory), func(doomed *os.File) (string, error) {
		saved, err := r.store.Checkpoints.Save(context.Background(), savejob.Task{Occasion: api.BeforeApply}, doomed)
		return saved.Saved, err
	})
}

func (r *rig) try(choice change.Choice) change.Outcome {
	r.t.Helper()
	outcome, err := r.applyThrough(choice, func(export *bytes.Buffer) io.Reader { return export })
	r.must(err)
	return outcome
}

func (r *rig) apply(paths ...change.Path) change.Outcome {
	r.t.Helper()
	outcome := r.try(change.Choice{Paths: paths})
	if !outcome.Done {
		r.t.Fatalf("the apply stopped: %+v", outcome)
	}
	return outcome
}

func (r *rig) want(what, got, want string) {
	r.t.Helper()
	if got != want {
		r.t.Fatalf("%s:\n got %q\nwant %q", what, got, want)
	}
}

// snapshot describes every entry beneath dir, outside .git.
func (r *rig) snapshot(dir string) map[string]string {
	r.t.Helper()
	entries := map[string]string{}
	r.must(filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil {
			info, err = d.Info()
		}
		switch {
		case errors.Is(err, fs.ErrNotExist), errors.Is(err, unix.ENOTDIR):
			return nil // an open draft has not seen that the owner has replaced it
		case err != nil || path == dir:
			return err
		case path == dir+"/.git":
			return fs.SkipDir
		}
		var content []byte
		target, _ := os.Readlink(path)
		if info.Mode().IsRegular() {
			content, err = os.ReadFile(path)
		}
		entries[path[len(dir)+1:]] = fmt.Sprintf("%v %s%s", info.Mode(), target, content)
		return err
	}))
	return entries
}
