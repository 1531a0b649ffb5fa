package checkpoints_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"agentuser/internal/model/change"
	"agentuser/tests/property"
)

const repository = `git init -qb main --template=; echo one > tracked; echo '*.local' > .gitignore; git add -A; git commit -qm first
	echo stashed > tracked; git stash -q; echo staged > new; git add new; echo edited >> tracked; echo only > db.local`

// randomSteps is a script of commands, of which some fail.
func randomSteps(t *rapid.T, what string, most int, more ...string) string {
	name := rapid.SampledFrom([]string{"a", "b", "'c d'", `$'\xff\n#'`, "tracked"})
	path := rapid.Map(rapid.SliceOfN(name, 1, 3), func(names []string) string { return strings.Join(names, "/") })
	commands := append([]string{
		"echo N >> P", "mkdir -p P && echo N > P/a", "mkdir -p P", "rm -rf P", "mv -T P Q", "ln -sfT /nowhere/N P", "ln P Q",
		"[ -L P ] || chmod 555 P", "[ -L P ] || chmod 600 P", "mkdir -p P && chmod 3770 P", "rm -rf P && seq N0000 > P", "truncate -s NM P",
		"git add -A", "git commit -qam N", "git stash -q", "git branch bN", "git gc -q",
	}, more...)
	lines := []string{"set +e; exec 2>/dev/null"}
	for i := range rapid.IntRange(1, most).Draw(t, what) {
		lines = append(lines, strings.NewReplacer("P", path.Draw(t, "path"), "Q", path.Draw(t, "other"), "N", fmt.Sprint(i+1)).Replace(rapid.SampledFrom(commands).Draw(t, "command")))
	}
	script := strings.Join(lines, "\n") + "\n"
	t.Logf("%s: %s", what, script)
	return script + "true"
}

// changingCalls are the system calls by which an undo changes the store or the project.
var changingCalls = []string{"write", "linkat", "unlinkat", "mkdirat", "symlinkat", "renameat", "renameat2", "fchmodat", "fchmod", "syncfs"}

// killedUndo kills an undo as it makes a call for the nth time, and reports whether it came to that.
func (r *rig) killedUndo(call string, nth int) bool {
	r.t.Helper()
	self, err := os.Executable()
	r.must(err)
	cmd := exec.CommandContext(context.Background(), "strace", "-f", "-o", "/dev/null", "-e", "trace=?"+call, "-e", fmt.Sprintf("inject=?%s:signal=KILL:when=%d", call, nth),
		self, undoRole, r.Project.Name, r.Project.Dir)
	out, err := cmd.CombinedOutput()
	killed := cmd.ProcessState.Sys().(syscall.WaitStatus).Signaled()
	if err != nil && !killed {
		r.t.Fatalf("%v: %s", err, out)
	}
	return killed
}

// undoneAfterKills finishes an undo, and then takes that back too.
func (r *rig) undoneAfterKills(finished bool, original, wrecked []string) {
	r.t.Helper()
	if !finished && !slices.Equal(r.tree(), original) {
		r.undo("")
	}
	r.want("the tree", r.tree(), original)
	r.want("git fsck", r.sh(`git fsck --no-dangling`), "")
	list := r.list()
	r.undo(list[len(list)-2].ID)
	r.want("the tree after the undo was undone", r.tree(), wrecked)
}

func TestAWreckedTreeComesBackThroughKills(t *testing.T) {
	property.Check(t, 25, func(t *rapid.T) {
		r := newRig(t, repository)
		r.sh(randomSteps(t, "work", 20))
		original := r.tree()
		r.session("run")
		r.sh("echo wrecked > tracked~\n" + randomSteps(t, "wreck", 10,
			"git reset -q --hard", "git clean -qfdx", "rm -rf .git", "rm -rf * .git", "git stash clear; git reflog expire --expire=now --all; git gc -q --prune=now", "touch .git/index.lock") + "; echo more >> db.local")
		wrecked := slices.DeleteFunc(r.tree(), func(line string) bool { return strings.Contains(line, "index.lock") })
		finished := false
		for kills := rapid.IntRange(0, 4).Draw(t, "kills"); kills > 0 && !finished; kills-- {
			finished = !r.killedUndo(rapid.SampledFrom(changingCalls).Draw(t, "call"), rapid.IntRange(1, 6).Draw(t, "nth"))
		}
		r.undoneAfterKills(finished, original, wrecked)
	})
}

func TestAKillAtEachStepOfAnUndoLosesNothing(t *testing.T) {
	for _, call := range changingCalls {
		t.Run(call, func(t *testing.T) {
			t.Parallel()
			for nth, killed := 1, true; killed; nth++ {
				r := newRig(t, `git init -q --template=; git commit -q --allow-empty -m first; mkdir d ro; echo 1 | tee f d/f ro/f g; ln -s f link; chmod 555 ro`)
				original := r.tree()
				r.session("run")
				r.sh(`echo 2 > f; rm -r d g ro .git/refs/heads/*; echo 3 > d; mkdir g; echo 4 > g/f; ln -sf g link`)
				wrecked := r.tree()
				killed = r.killedUndo(call, nth)
				r.undoneAfterKills(!killed, original, wrecked)
				if !killed && nth == 1 && call != "renameat" { // which arm64 lacks
					t.Error("the undo never made this call")
				}
			}
		})
	}
}

func TestAnUndoOfPathsLeavesTheRest(t *testing.T) {
	r := newRig(t, `mkdir -p d/s; echo 1 | tee f g d/f d/s/f`)
	r.session("first")
	r.sh(`echo 2 > f; rm -r d; mkdir n; echo 2 | tee n/a n/b`)
	r.session("second")
	r.sh(`echo 3 > g`)
	r.undo("", "d/s/f", "n/a") // the newest checkpoint that differs there is the second
	r.want("the files", r.sh(`grep -r . | sort | xargs`), "d/s/f:1 f:2 g:3 n/b:2")
	if _, _, err := r.Undo(t.Context(), r.args("first", []change.Path{"typo"})); err == nil || !strings.Contains(err.Error(), `anything at "typo"`) {
		t.Errorf("got %v", err)
	}
}

func TestALookAroundIsNotTakenForTheLastRun(t *testing.T) {
	for _, version := range []string{"2", "4"} {
		r := newRig(t, repository+"; git update-index --index-version "+version)
		run := r.session("run")
		r.sh(`rm db.local`)
		look := r.session("look")
		index := r.sh(`cksum .git/index`)
		if index == r.sh(`touch -d yesterday .gitignore; git status >/dev/null; touch .git/FETCH_HEAD; cksum .git/index`) {
			t.Fatal("git has not renewed its index")
		}
		r.want("after git status", r.diff(true, "").Checkpoint.ID, run)
		r.sh(`git reset -q; rm .git/ORIG_HEAD`)
		r.want("after git reset", r.diff(true, "").Checkpoint.ID, look)
	}
}

func TestAnUndoTakesNothingFromOtherWorktrees(t *testing.T) {
	for _, linked := range []bool{false, true} {
		r := newRig(t, `git init -qb main; git commit -q --allow-empty -m first`)
		other := r.tempDir()
		r.sh(`git worktree add -qb topic ` + other)
		if linked {
			r.Project.Dir, r.Project.GitCommonDir, other = other, r.Project.Dir+"/.git", r.Project.Dir
		}
		const state = `git log --format=%s; git status --short; git fsck --no-dangling`
		ours := r.sh(`touch mine; git add mine; ` + state)
		r.session("run")
		r.sh(`git commit -qm agent; git branch extra; rm mine`)
		theirs := r.sh(`cd ` + other + `; echo 1 > f; git add f; git commit -qm theirs; echo 2 > g; git add g; ` + state)
		r.undo("")
		r.want("the project", r.sh(`git branch --list extra; `+state), ours)
		r.want("the other worktree", r.sh(`cd `+other+`; `+state), theirs)
	}
}

func TestAFileThatLooksUnchangedIsSavedBeforeItIsReplaced(t *testing.T) {
	r := newRig(t, `echo first > f`)
	first := r.session("first")
	f, err := os.OpenFile(r.Project.Dir+"/f", os.O_RDWR, 0)
	r.must(err)
	defer f.Close()
	mapped, err := syscall.Mmap(int(f.Fd()), 0, 5, syscall.PROT_WRITE, syscall.MAP_SHARED)
	r.must(err)
	copy(mapped, "later")
	r.sh(`sleep .02`)
	r.session("second")
	copy(mapped, "final") // a page that is dirty already moves no time
	r.must(syscall.Munmap(mapped))
	r.undo(r.undo(first).Saved)
	r.want("the file", r.sh(`cat f`), "final")
}

func TestADamagedObjectIsNotRestored(t *testing.T) {
	r := newRig(t, `echo first > f`)
	r.session("run")
	r.sh(`echo second > f; echo wrong > $(grep -rlx first $STORE)`)
	if _, _, err := r.Undo(t.Context(), r.args("", nil)); err == nil || !strings.Contains(err.Error(), "not the one that was expected") {
		t.Errorf("got %v", err)
	}
	r.want("the file", r.sh(`cat f`), "second")
}
