package drafts_test

import (
	"bytes"
	"io"
	"os"
	"strings"
	"testing"

	"agentuser/internal/model/change"
	"agentuser/internal/sys/layout"
)

func (r *rig) draftSize() int64 {
	_, found, err := r.store.Describe(r.name)
	r.must(err)
	return found.Size
}

func TestARenamedFolderIsMovedAndNotCopied(t *testing.T) {
	for script, moved := range map[string]string{
		`mv a n`:                           "n/s/big",
		`mkdir -p x/y; mv a x/y/n`:         "x/y/n/s/big",
		`mv a n; mv n/s n/t; echo 1 > n/f`: "n/t/big",
		`rm -r b; mv a b`:                  "b/s/big",
		`mv b n; mv a b`:                   "b/s/big",
		`mv a n; mkdir a; echo 1 > a/f`:    "n/s/big",
	} {
		for _, inUse := range []bool{false, true} {
			r := newRig(t)
			r.diskLimit, r.store.Checkpoints.Checkpoints.MaxFile = 1<<20, 1<<20
			inode := r.owner(`mkdir -p a/s b/s; echo a > a/f; echo b | tee b/s/big b/g >/dev/null; head -c 4M /dev/urandom > a/s/big; stat -c %i a/s/big`)
			s := r.enter()
			s.run(script)
			want := r.snapshot(s.at)
			if !inUse {
				s.leave()
			}
			r.apply()
			r.sameTree(script, want, r.dir)
			r.want(script, r.owner(`stat -c '%i %h' `+moved), inode+" 1")
			r.want("what is stored of it", r.sh(layout.Checkpoints(r.project), `find . -size +1M`), "")
			if size := r.draftSize(); size > 1<<20 {
				t.Errorf("%s: the draft takes %d bytes", script, size)
			}
			if inUse {
				r.sameTree("the draft", want, s.at)
				s.leave()
			}
		}
	}
}

func TestFoldersThatAreSwappedAreCopiedOnlyWithinTheDiskLimit(t *testing.T) {
	r := newRig(t)
	r.owner(`mkdir a b; head -c 4M /dev/urandom > a/f; echo b > b/f`)
	r.agent(`mv a t; mv b a; mv t b`)
	before := r.snapshot(r.dir)
	r.diskLimit = 1 << 20
	if _, err := r.applyThrough(change.Choice{}, func(export *bytes.Buffer) io.Reader { return export }); err == nil || !strings.Contains(err.Error(), "disk limit") {
		t.Fatalf("got %v", err)
	}
	r.sameTree("the project", before, r.dir)
	r.diskLimit = 0
	r.apply()
	r.want("the folders", r.owner(`cat a/f; stat -c %s b/f`), "b\n4194304")
}

func TestASparseFileStaysSparse(t *testing.T) {
	r := newRig(t)
	r.agent(`truncate -s 100G empty; truncate -s 50G middle; echo text >> middle; truncate -s 100G middle`)
	r.try(change.Choice{})
	r.want("the files", r.owner(`stat -c %s empty middle; du -mc * | tail -1; tail -c +$((50 * 2**30 + 1)) middle | head -c 4`), "107374182400\n107374182400\n1\ttotal\ntext")
}

func TestOnlyTheNewNameOfAFolderThatReplacesAnotherIsApplied(t *testing.T) {
	r := newRig(t)
	r.owner(`mkdir v1 v2; echo old > v1/x; echo new > v2/x`)
	r.agent(`rm -r v1; mv v2 v1`)
	r.apply("v1")
	r.want("the project", r.owner(`cat v1/x v2/x`), "new\nnew")
	r.apply()
	r.want("the project", r.owner(`grep -r .`), "v1/x:new")
}

func TestAProcessInsideASmallRenamedFolderKeepsItsFiles(t *testing.T) {
	r := newRig(t)
	r.owner(`mkdir a; echo 1 > a/f`)
	s := r.enter()
	defer s.leave()
	s.run(`mv a b`)
	inside, err := os.OpenRoot(s.at + "/b")
	r.must(err)
	defer inside.Close()
	r.apply()
	_, err = inside.ReadFile("f")
	r.must(err)
}
