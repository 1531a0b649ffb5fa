package checkpoints_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"agentuser/internal/model/api"
	"agentuser/internal/model/change"
	"agentuser/internal/model/savejob"
)

const tag = `echo 'Signature: 8a477f597d28d172789f06886806bc55' >`

func TestWhatIsLeftOutIsNamedAndNotTouched(t *testing.T) {
	r := newRig(t, `mkdir -p node_modules env build src/__pycache__ .git; touch env/pyvenv.cfg; `+tag+` build/CACHEDIR.TAG; mkfifo pipe
		seq 1000 | tee big .git/pack node_modules/a env/a build/a >/dev/null; echo small > grows`)
	r.Checkpoints.MaxFile = 1000
	r.session("run")
	r.sh(`echo changed | tee big .git/pack node_modules/a env/a build/a; mkdir new; seq 1000 > new/big; touch new/small; truncate -s 1T grows`)
	r.want("left out", r.leftOut(), []change.Path{"big", "build", "env", "new/big", "node_modules", "pipe", "src/__pycache__"})
	saved := r.undo("").Saved
	r.want("the files", r.sh(`cat big node_modules/a env/a build/a grows; wc -l < .git/pack; ls new`), "changed\nchanged\nchanged\nchanged\nsmall\n1000\nbig")
	r.undo(saved)
	r.want("the file that had grown", r.sh(`stat -c %s grows; head -c 5 grows`), "1099511627776\nsmall")
}

func TestAnAgentGetsNothingLeftOutByAMarker(t *testing.T) {
	for _, c := range []struct{ folder, plant string }{
		{"notes", tag + " notes/CACHEDIR.TAG"},
		{"notes", "touch notes/pyvenv.cfg"},
		{"target", tag + " target/CACHEDIR.TAG"},
		{"venv", "touch venv/pyvenv.cfg"},
		{"notes", "mv notes node_modules"},
		{"notes", tag + " CACHEDIR.TAG"},
	} {
		for _, savedBefore := range []bool{false, true} {
			r := newRig(t, fmt.Sprintf(`mkdir %[1]s; echo only > %[1]s/plan`, c.folder))
			if savedBefore {
				r.session("first")
			}
			r.agent(c.plant)
			planted := r.tree()
			r.session("second")
			r.agent(`rm -r *`)
			r.undo("")
			r.want(c.plant, r.tree(), planted)
		}
	}
}

func TestWhatAnAgentBuildsIsLeftOut(t *testing.T) {
	r := newRig(t, ``)
	r.agent(`mkdir node_modules target .venv .mypy_cache notes; touch .venv/pyvenv.cfg; for d in target .mypy_cache notes; do ` + tag + ` $d/CACHEDIR.TAG; done`)
	r.sh(`mkdir owners; ` + tag + ` owners/CACHEDIR.TAG`)
	r.session("first")
	r.agent(`touch f`)
	r.session("second")
	r.want("left out", r.leftOut(), []change.Path{".mypy_cache", ".venv", "node_modules", "owners", "target"})
}

func TestHiddenFilesAreNotShown(t *testing.T) {
	r := newRig(t, `mkdir keys; echo SECRET1 > .env; echo SECRET2 > keys/SECRETNAME; echo SECRET3 > renamed; echo SECRET4 > once; echo 1 > plain`)
	r.Hide = []string{".env", "keys", "once"}
	r.session("run")
	r.sh(`echo SECRET5 >> .env; rm keys/* once; mv renamed late; echo 2 > plain`)
	r.Hide = []string{".env", "keys", "late"}
	member, _ := json.Marshal(r.diff(false, ""))
	if bytes.Contains(member, []byte("SECRET")) || !bytes.Contains(member, []byte("plain")) {
		t.Errorf("a member gets %s", member)
	}
	owner, _ := json.Marshal(r.diff(true, ""))
	if regexp.MustCompile(`SECRET\d`).Match(owner) || !bytes.Contains(owner, []byte("SECRETNAME")) {
		t.Errorf("the owner gets %s", owner)
	}
	r.undo("")
	r.want("after an undo", r.sh(`cat .env keys/* | xargs`), "SECRET1 SECRET2")
}

func TestContentIsStoredOnce(t *testing.T) {
	r := newRig(t, `head -c 1M /dev/urandom > a; cp a b`)
	first := r.session("first")
	r.want("an unchanged project", r.session("second"), first)
	r.sh(`mkdir d; mv a d; touch b`)
	r.session("third")
	r.want("large objects", r.sh(`find $STORE -size +500k | wc -l`), "1")
	r.want("a session's checkpoint", r.diff(true, "second").Checkpoint.ID, first)
}

func TestShortSessionsDoNotPushOutTheStateBeforeARun(t *testing.T) {
	for _, short := range []string{`date +%N >> log`, `touch $RANDOM`} {
		r := newRig(t, `echo only > plan; touch log`)
		r.Checkpoints.Keep = 8
		for i := range 40 {
			if i == 15 {
				r.session("run")
				r.sh(`rm plan`)
			}
			r.session(fmt.Sprint("short", i))
			r.sh(short)
		}
		r.want("checkpoints", len(r.list()), 8)
		r.undo("run", "plan")
		r.want("the plan", r.sh(`cat plan`), "only")
	}
}

func TestAgeAndSpaceAreBounded(t *testing.T) {
	r := newRig(t, ``)
	r.Checkpoints.Space = 5 << 20
	for i := range 12 {
		r.sh(`head -c 1M /dev/urandom > data`)
		r.session(fmt.Sprint(i))
	}
	r.want("within the space", r.sh(`find $STORE -size +500k | wc -l`), "4")
	r.want("the newest", r.list()[0].Sessions, []string{"11"})

	r.sh(`sed -i 's/"used": "20../"used": "2001/' $STORE/index.json; touch new`)
	r.Open = []string{"11"}
	r.session("late")
	r.want("what is young or open", len(r.list()), 2)

	r.sh(`head -c 6M /dev/urandom > data`)
	for range 2 {
		if _, err := r.Save(t.Context(), savejob.Task{Occasion: api.OnRequest}); err == nil || !strings.Contains(err.Error(), "more than the 5 MiB") {
			t.Errorf("got %v", err)
		}
	}
	r.undo("") // which saves it all the same
	r.want("the file", r.sh(`stat -c %s data`), "1048576")
}

// The script is the one in the manual.
func TestACheckpointCanBeUnpackedWithoutAgentuser(t *testing.T) {
	r := newRig(t, `mkdir -p d/empty node_modules; echo 1 > 'd/a b'; echo 2 > $'#\xff"\\'; ln -s 'x y' link; chmod 750 d; chmod 600 d/a*`)
	id, out := r.session("run"), r.tempDir()
	manual, err := os.ReadFile("../../../docs/checkpoints.md")
	r.must(err)
	script := regexp.MustCompile("(?s)```sh\n(expand.*?)```").FindSubmatch(manual)
	if script == nil {
		t.Fatal("the manual has no script")
	}
	top := r.sh(`grep -A20 ` + id + ` $STORE/index.json | sed -n 's/.*"tree": "\(.*\)".*/\1/p'`)
	want := r.sh(`rmdir node_modules; ` + listTree)
	r.want("the tree", r.sh("cd $STORE\n"+strings.NewReplacer("TREE", top, "/some/folder", out).Replace(string(script[1]))+"cd "+out+"; "+listTree), want)
}
