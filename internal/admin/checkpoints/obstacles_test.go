package checkpoints_test

import (
	"fmt"
	"testing"

	"agentuser/internal/model/api"
	"agentuser/internal/model/change"
	"agentuser/internal/model/savejob"
)

func TestAForgedWorktreeSparesNothing(t *testing.T) {
	for _, head := range []string{"refs", "index", "refs/heads/main"} {
		r := newRig(t, repository)
		original := r.tree()
		r.session("run")
		r.sh(`git commit -qam agent; git stash clear; mkdir -p .git/worktrees/x; echo /etc/passwd > .git/worktrees/x/gitdir; echo ref: ` + head + ` > .git/worktrees/x/HEAD`)
		r.undo("")
		r.want(head, r.tree(), original)
	}
}

func TestANamedCheckpointBringsBackTheReflog(t *testing.T) {
	r := newRig(t, repository)
	before := r.sh(`git reflog`)
	id := r.session("run")
	r.sh(`git reflog expire --expire=now HEAD`)
	r.undo(id)
	r.want("the reflog", r.sh(`git reflog`), before)
}

func TestTheWritersOwnNamesHideNothing(t *testing.T) {
	r := newRig(t, `echo only > `+change.Spare+`-notes`)
	original := r.tree()
	r.session("run")
	r.sh(`rm .a*; mkdir ` + change.Spare + `-folder`)
	r.undo("")
	r.want("the tree", r.tree(), original)
}

func TestARestoredSparseFileNoLongerDiffers(t *testing.T) {
	r := newRig(t, `truncate -s 90M image; echo end >> image`)
	id := r.session("run")
	r.sh(`echo start 1<> image`)
	r.want("restored", r.undo(id).Restored, 1)
	r.want("differs", r.diff(true, id).Differs(), false)
}

func TestAnInterruptedUndoKeepsWhatItBeganWith(t *testing.T) {
	r := newRig(t, `echo 1 > f`)
	r.session("run")
	r.sh(`echo 2 > f; echo only > mine`)
	wrecked := r.tree()
	if !r.killedUndo("renameat2", 1) {
		t.Fatal("the undo was not interrupted")
	}
	r.Checkpoints.Keep = 1
	r.undo(r.undo("").Saved)
	r.want("the tree", r.tree(), wrecked)
}

func TestJunkDoesNotPushOutTheStateBeforeAWreck(t *testing.T) {
	r := newRig(t, `touch a b c d`)
	r.Checkpoints.Space = 5 << 20
	for range 3 {
		r.sh(`head -c 1M /dev/urandom > data`)
		_, err := r.Save(t.Context(), savejob.Task{Occasion: api.OnRequest, Manages: true})
		r.must(err)
	}
	r.sh(`echo only > plan`)
	r.session("run")
	for i := range 8 {
		r.sh(`rm -f plan a b data; head -c 4M /dev/urandom > junk`)
		r.session(fmt.Sprint(i))
	}
	r.undo("run", "plan")
	r.want("the plan", r.sh(`cat plan`), "only")
}
