package checkpoints_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"agentuser/internal/admin/checkpoints"
	"agentuser/internal/model/api"
	"agentuser/internal/model/change"
	"agentuser/internal/model/job"
	"agentuser/internal/model/policy"
	"agentuser/internal/model/record"
	"agentuser/internal/model/savejob"
	"agentuser/internal/owner/history"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/wire"
	"agentuser/tests/workstation"
)

// undoRole makes the test binary do one undo, to be killed in.
const undoRole = "undo"

func TestMain(m *testing.M) {
	if len(os.Args) < 2 || os.Args[1] != undoRole {
		workstation.Main(m)
		return
	}
	// strace counts each thread's calls.
	runtime.GOMAXPROCS(1)
	runtime.LockOSThread()
	if _, _, err := storeOf(os.Args[2], os.Args[3]).Undo(context.Background(), []byte("{}")); err != nil {
		fmt.Println(err)
		syscall.Exit(1)
	}
	syscall.Exit(0) // with the race detector, os.Exit first sleeps for a second
}

func storeOf(name, dir string) checkpoints.Store {
	limits := job.Checkpoints{CheckpointLimits: policy.DefaultConfig().Checkpoints}
	return checkpoints.Store{Scope: job.Scope{Project: &record.Project{Name: name, Dir: dir}, Checkpoints: limits}, Run: history.Do}
}

// tester is what testing and rapid have in common.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
}

// rig has a real store and project, and does the helpers' work in this process, as
// root. The tests in tests/ add accounts and sessions.
type rig struct {
	checkpoints.Store
	t tester
}

func newRig(t tester, script string) *rig {
	r := &rig{t: t}
	r.Store = storeOf(strings.ToLower(rand.Text()), r.tempDir())
	r.sh(script)
	return r
}

// tempDir is not removed: the workstation ends with the tests.
func (r *rig) tempDir() string {
	dir, err := os.MkdirTemp("", "")
	r.must(err)
	return dir
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatalf("%v", err)
	}
}

func (r *rig) want(what string, got, want any) {
	r.t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		r.t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

// sh runs a script in the project. $STORE is its store.
func (r *rig) sh(script string) string {
	r.t.Helper()
	cmd := exec.CommandContext(context.Background(), "bash", "-ec", script)
	cmd.Dir = r.Project.Dir
	cmd.Env = append(os.Environ(), "GIT_AUTHOR_NAME=A", "GIT_AUTHOR_EMAIL=a@example.com", "GIT_COMMITTER_NAME=A", "GIT_COMMITTER_EMAIL=a@example.com",
		"STORE="+layout.CheckpointStore(r.Project.Name))
	out, err := cmd.CombinedOutput()
	if err != nil {
		r.t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.TrimRight(string(out), "\n")
}

// listTree lists every entry with its kind, mode and content.
const listTree = `find . -mindepth 1 -printf '%p %M %l\n' -type f -exec cksum {} + | LC_ALL=C sort`

func (r *rig) tree() []string { return strings.Split(r.sh(listTree), "\n") }

// session saves as before a session, and returns the checkpoint's id.
func (r *rig) session(id string) string {
	r.t.Helper()
	result, err := r.Save(context.Background(), savejob.Task{Occasion: api.BeforeSession, Session: id})
	r.must(err)
	return result.Saved
}

func (r *rig) list() (list []api.Checkpoint) {
	r.t.Helper()
	result, err := r.Do(context.Background(), savejob.Task{Op: savejob.List})
	r.must(errors.Join(err, json.Unmarshal(result.Answer, &list)))
	return list
}

func (r *rig) args(id string, paths []change.Path) []byte {
	args, err := json.Marshal(change.CheckpointQuery{ID: id, Paths: paths})
	r.must(err)
	return args
}

func (r *rig) undo(id string, paths ...change.Path) (done change.Undone) {
	r.t.Helper()
	answer, _, err := r.Undo(context.Background(), r.args(id, paths))
	r.must(err)
	r.must(json.Unmarshal(answer, &done))
	return done
}

func (r *rig) diff(manages bool, id string) change.Report {
	r.t.Helper()
	out, err := wire.Buffer()
	r.must(err)
	defer out.Close()
	_, err = r.Do(context.Background(), savejob.Task{Op: savejob.Diff, Args: r.args(id, nil), Manages: manages}, out)
	r.must(err)
	report, err := change.ReadReport(io.NewSectionReader(out, 0, change.MaxReport))
	r.must(err)
	return report
}

func (r *rig) leftOut() (paths []change.Path) {
	for _, c := range r.diff(true, "").LeftOut.Changes {
		paths = append(paths, c.Path)
	}
	return paths
}

// agent runs a script as if in a session, which is how a keeper notes one.
func (r *rig) agent(script string) {
	r.t.Helper()
	r.sh(fmt.Sprintf(`sleep .02; mkdir -p %[2]s; [ -L %[1]s ] || ln -s $(date +%%s%%N) %[1]s; sleep .02; %[3]s; sleep .02; touch -h %[1]s; sleep .02`,
		layout.Entered(r.Project.Name), layout.Checkpoints(r.Project.Name), script))
}
