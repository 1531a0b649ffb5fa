//go:build bench

package tests

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"agentuser/internal/sys/layout"
)

// distinct is a file's content: about a kilobyte, and no two alike.
var distinct = strings.Repeat("line of file #\n", 60)

func saveTime(p *project) float64 { return elapsed(p.inside("checkpoint", "save")) }

func forgetCheckpoints(p *project) {
	elapsed(root.command(p.t, "rm", "-rf", layout.CheckpointStore(p.name)))
	syscall.Sync()
}

func firstSaveTime(p *project) float64 {
	forgetCheckpoints(p)
	return saveTime(p)
}

// copyTime is that of cp -a, which does not wait for the disk.
func copyTime(t *testing.T, dir string) float64 {
	syscall.Sync()
	seconds := elapsed(alice.command(t, "cp", "-a", dir, "copy"))
	elapsed(alice.command(t, "rm", "-rf", "copy"))
	syscall.Sync()
	return seconds
}

// benchCheckpoint times the whole of `checkpoint save` in a packed repository: into an empty store, and with
// nothing changed. A checkpoint waits until its files are on disk.
func benchCheckpoint(t *testing.T, r *benchTable) {
	p := newTree(t, 100_000, distinct)
	p.sh(`git init -q; git config gc.auto 0; git add -A; git -c user.name=A -c user.email=a@example.com commit -qm first; git gc -q`).ok()
	p.provision().ok()
	s := interleave(5, func() float64 { return firstSaveTime(p) }, func() float64 { return copyTime(t, p.dir) })
	r.compare("first checkpoint, 100,000 files", inSeconds, s[0], "`cp -a`", s[1], atMost(2))
	s = interleave(21, func() float64 { return saveTime(p) }, func() float64 { return elapsed(alice.command(t, "git", "status").in(p.dir)) })
	r.compare("unchanged checkpoint, 100,000 files", inSeconds, s[0], "`git status`", s[1], atMost(2))
}

// benchCheckpointMillion does the same on ten times the files, without git. Their content, 4 GB on disk, may not
// fit in the page cache.
func benchCheckpointMillion(t *testing.T, r *benchTable) {
	small, large := newTree(t, 100_000, distinct), newTree(t, 1_000_000, distinct)
	small.provision().ok()
	elapsed(root.command(t, "agentuser", "provision", large.name, "--dir", large.dir, "--owner", "alice"))
	peak := peakMemory(large.inside("checkpoint", "save"))
	s := interleave(5, func() float64 { return saveTime(large) }, func() float64 { return saveTime(small) })
	r.compare("unchanged checkpoint, 1,000,000 files", inSeconds, s[0], "100,000 files", s[1], tenfold)
	peak = max(peak, peakMemory(large.inside("checkpoint", "save")), peakMemory(large.inside("diff", "--stat")))
	s = interleave(1, func() float64 { return firstSaveTime(large) }, func() float64 { return firstSaveTime(small) })
	r.compare("first checkpoint, 1,000,000 files", inSeconds, s[0], "100,000 files", s[1], tenfold)
	r.bound("peak memory (PSS) of those and of `diff`, with the service", inMegabytes, benchSample{peak}, 300e6)
	elapsed(root.command(t, "agentuser", "deprovision", large.name, "--yes"))
}

// benchApply times `draft list` and then `draft apply` of a new folder that git ignores. An apply waits until its
// files are on disk.
func benchApply(t *testing.T, r *benchTable) {
	modules, p := newTree(t, 100_000, distinct), newFolder(t, alice)
	p.write(".gitignore", "node_modules\n")
	p.gitInit()
	p.provision().ok()
	p.setPolicy(fmt.Sprintf("[files]\nread = [%q]\n", modules.dir))
	s := interleave(5, func() float64 {
		name := unique("d")
		elapsed(p.draft(name).sshCommand(alice, "cp -a "+modules.dir+" node_modules"))
		syscall.Sync()
		seconds := elapsed(p.draftsCommand(alice, "list")) + elapsed(p.draftsCommand(alice, "apply", name))
		p.sh(`find node_modules -type f | wc -l; rm -r node_modules`).prints("100001")
		p.drafts("discard", name, "--yes").ok()
		return seconds
	}, func() float64 { return copyTime(t, modules.dir) })
	r.compare("`draft list` and `apply`, a `node_modules` of 100,000 files", inSeconds, s[0], "`cp -a`", s[1], atMost(3))
}
