package acl_test

import (
	"context"
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"agentuser/acl"
)

// during repeats the walks, as root, while meddle is called over and over.
func during(t *testing.T, tr tree, meddle func() error, walks ...walk) {
	t.Helper()
	ctx, stop := context.WithCancel(t.Context())
	var meddler sync.WaitGroup
	var calls atomic.Int64
	defer func() { stop(); meddler.Wait() }()
	meddler.Go(func() {
		for ; ctx.Err() == nil; calls.Add(1) {
			if err := meddle(); err != nil {
				t.Error(err)
			}
		}
	})
	for round := 0; round < 200 || calls.Load() < 5000; round++ {
		for _, w := range walks {
			tr.asRoot(w)
		}
	}
}

// race repeats the walks while pairs of names keep trading places.
func race(t *testing.T, tr tree, pairs [][2]string, walks ...walk) {
	t.Helper()
	during(t, tr, func() (err error) {
		for _, p := range pairs {
			err = errors.Join(err, unix.Renameat2(unix.AT_FDCWD, tr.dir+"/"+p[0], unix.AT_FDCWD, tr.dir+"/"+p[1], unix.RENAME_EXCHANGE))
		}
		return err
	}, walks...)
}

const decoys = `mkdir ../out dir; touch ../out/file ../out/linked dir/file file plain fifo-twin; mkfifo fifo
	ln -s ../out dir-link; ln -s ../out/file file-link; ln ../out/linked hard`

var decoyPairs = [][2]string{{"dir", "dir-link"}, {"file", "file-link"}, {"plain", "hard"}, {"fifo", "fifo-twin"}}

func TestSwappedLinksDoNotSteerGrant(t *testing.T) {
	tr := newTree(t, decoys)
	before := tr.state("../out")
	race(t, tr, decoyPairs, acl.Grant)
	same(t, "outside", tr.state("../out"), before)
	same(t, "the root", tr.granted("."), true)
}

func TestSwappedLinksDoNotSteerRevoke(t *testing.T) {
	tr := newTree(t, decoys+"; setfacl -m u:70000:r ../out ../out/file")
	before := tr.state("../out")
	race(t, tr, decoyPairs, acl.Grant, acl.Revoke)
	same(t, "outside", tr.state("../out"), before)
}

func TestSwappedLinksDoNotSteerHandBack(t *testing.T) {
	tr := newTree(t, decoys)
	tr.sh(0, "chown -hR 70000:70000 . ../out")
	race(t, tr, decoyPairs, acl.HandBack)
	same(t, "given away outside", tr.sh(0, "find ../out ! -uid 70000"), "")
	tr.asRoot(acl.HandBack)
	same(t, "kept inside", tr.sh(0, "find . -uid 70000 -links 1"), "")
}

func TestRenamesDoNotPassAnOutsideLinkOffAsInside(t *testing.T) {
	tr := newTree(t, "mkdir -p a/in b/in; touch ../out ../out2 a/f b/g; ln ../out a/in/hard; ln -f ../out2 a/f")
	for _, name := range []string{"/../out", "/../out2"} {
		must(t, os.Chown(tr.dir+name, agent, agent))
	}
	race(t, tr, [][2]string{{"a/in", "b/in"}, {"a/f", "b/g"}}, acl.HandBack)
	same(t, "owners", tr.sh(0, "stat -c %u ../out ../out2 | xargs"), "70000 70000")
}

func TestUnlinkingDoesNotPassAnOutsideFileOffAsInside(t *testing.T) {
	tr := newTree(t, "touch ../out a b")
	out, in := tr.dir+"/../out", tr.dir+"/in"
	before := tr.state("../out")
	during(t, tr, func() error { return errors.Join(os.Link(out, in), os.Remove(in)) }, acl.Grant)
	same(t, "outside", tr.state("../out"), before)
	same(t, "inside", tr.granted("a"), true)
}
