package learn

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/exposure"
	"agentuser/internal/model/settings"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/pathinfo"
	"agentuser/internal/sys/safepath"
	"agentuser/internal/sys/safetext"
)

const (
	// groupAt is how many entries of one folder make learn propose the folder.
	groupAt = 3
	// maxSearched is how many entries of a folder are searched for credentials.
	maxSearched = 20_000
)

// paths works out the file half of a proposal.
type paths struct {
	Place
	Proposal
	judge *exposure.Judge
	// Each maps a path to grant to the number of misses that it would cure.
	reads, writes map[string]int
	// system is what was missed in /etc and /var, where libraries look for optional settings.
	system []string
}

func proposePaths(misses Misses, place Place) Proposal {
	p := &paths{
		Place: place,
		judge: exposure.NewJudge(place.Home, append([]string{place.Project.Dir}, place.Others...)),
		reads: map[string]int{}, writes: map[string]int{},
	}
	for _, path := range slices.Sorted(maps.Keys(misses)) {
		p.consider(path, misses[path])
	}
	if p.Program != "" {
		p.consider(p.Program, false)
	}
	p.group()

	p.list(Write, p.writes, nil)
	p.list(Read, p.reads, p.writes)
	if p.Program != "" && (p.granted(p.Program, settings.Read) || covered(p.Program, p.reads)) {
		p.add(Change{Key: Path, Value: p.short(filepath.Dir(p.Program)), Why: "has " + filepath.Base(p.Program)})
	}
	p.Withheld = slices.Compact(p.Withheld)
	if len(p.system) > 0 {
		p.withhold(safetext.Clip(strings.Join(slices.Compact(p.system), " "), 300), "(the machine's own; most programs do without)")
	}
	return p.Proposal
}

// consider files one miss under reads, writes or Withheld, or ignores it.
func (p *paths) consider(path string, write bool) {
	if home := layout.SandboxHome(p.Project.Name); safepath.Within(path, home) {
		p.noteOwnHome(p.Home+strings.TrimPrefix(path, home), write)
		return
	}
	if _, err := os.Stat(path); err != nil && write {
		path = filepath.Dir(path) // a new file needs its folder
	}
	info, err := os.Stat(path)
	if err != nil {
		return // most misses end here: the owner has no such file either
	}
	// An agent can redirect a link in a project, so only its present end is
	// proposed. A link elsewhere is reproduced in the sandbox by its grant.
	target, safe := pathinfo.Follow(path, append([]string{p.Project.Dir}, p.Others...))
	if !safe {
		path = target
	}
	access, permission := settings.Read, uint32(unix.R_OK)
	if write {
		access, permission = settings.Write, unix.W_OK
	}
	switch {
	case safepath.Within(target, p.Project.Dir), p.granted(path, access), exposure.IsSystem(path) && exposure.IsSystem(target):
	case unix.Faccessat(unix.AT_FDCWD, target, permission, unix.AT_EACCESS) != nil:
	case info.Mode()&fs.ModeCharDevice != 0:
		p.withhold(path, "is a device, which only `devices` under [files] can grant")
	case pathinfo.WithinAny(target, "/dev", "/proc", "/run", "/sys", "/tmp"), !info.IsDir() && !info.Mode().IsRegular():
	case pathinfo.WithinAny(target, "/etc", "/var") && !safepath.Within(path, p.Home):
		p.system = append(p.system, path)
	case write:
		p.considerWrite(path, target)
	default:
		p.considerRead(path, target, info)
	}
}

func (p *paths) considerRead(path, target string, info fs.FileInfo) {
	if why := p.refusal(path); why != "" {
		p.withhold(p.short(path), why)
		return
	}
	p.reads[path]++
	if !info.IsDir() && info.Mode()&0o111 != 0 && !exposure.IsSystem(target) {
		if root, _ := p.judge.Installation(target, nil); root != "" && root != target {
			p.reads[root] += 0
		}
	}
}

// considerWrite is strict, as what an agent writes outside its project is not
// watched for things that would later run as the owner.
func (p *paths) considerWrite(path, target string) {
	why := p.refusal(path)
	for part := range strings.SplitSeq(strings.TrimPrefix(target, p.Home+"/.cache/"), "/") {
		if why == "" && (part == "bin" || strings.HasPrefix(part, ".")) {
			why = "holds settings or programs, which would run as you if the agent could write there"
		}
	}
	if why != "" {
		p.withhold(p.short(path), why)
		return
	}
	p.writes[path]++
}

// noteOwnHome covers a file that the command looked for in its own home, and
// that the owner has in theirs. No grant would put it there.
func (p *paths) noteOwnHome(owners string, write bool) {
	if info, err := os.Stat(owners); err == nil && info.Mode().IsRegular() && !write && p.judge.Refusal(owners) == "" {
		p.withhold(p.short(owners), "was looked for in the agent's own home; copy it there if it holds no secret")
	}
}

// refusal adds to the judge's rules a search of the whole folder.
func (p *paths) refusal(path string) (why string) {
	if exposure.IsCredential(path) {
		return "is a key or a place for credentials"
	}
	if why = p.judge.Refusal(path); why != "" {
		return why
	}
	searched := 0
	_ = filepath.WalkDir(path+"/", func(below string, _ fs.DirEntry, _ error) error {
		if searched++; searched > maxSearched {
			why = "is too large to search for credentials"
		} else if exposure.IsCredential(filepath.Clean(below)) {
			why = "holds credentials: " + p.short(below)
		} else {
			return nil
		}
		return fs.SkipAll
	})
	return why
}

// group replaces several reads in one folder with the folder, where that is
// safe, from the leaves upward. Writes are never widened.
func (p *paths) group() {
	refused := map[string]bool{}
	for merged := true; merged; {
		merged = false
		siblings := map[string]int{}
		for path := range p.reads {
			if folder := filepath.Dir(path); !covered(folder, p.reads) {
				siblings[folder]++
			}
		}
		for folder, count := range siblings {
			if count < groupAt || refused[folder] {
				continue
			}
			if refused[folder] = p.refusal(folder) != ""; !refused[folder] {
				p.reads[folder], merged = 0, true
			}
		}
	}
}

// list proposes the outermost of grants that stronger does not cover.
func (p *paths) list(key Key, grants, stronger map[string]int) {
	cured := map[string]int{}
	for path, count := range grants {
		outermost := path
		for above := path; above != "/"; above = filepath.Dir(above) {
			if _, ok := grants[above]; ok {
				outermost = above
			}
		}
		if !covered(outermost, stronger) {
			cured[outermost] += count
		}
	}
	for _, path := range slices.Sorted(maps.Keys(cured)) {
		why := "was missed"
		if target, _ := pathinfo.Follow(path, nil); target != path {
			why = "leads to " + p.short(target)
		} else if cured[path] == 0 {
			why = "is a missed program's installation"
		} else if cured[path] > grants[path] {
			why = fmt.Sprintf("has %d of the missed paths", cured[path])
		}
		p.add(Change{Key: key, Value: p.short(path), Why: why})
	}
}

// granted reports whether the policy gives that access to path already.
func (p *paths) granted(path string, access settings.Access) bool {
	return slices.ContainsFunc(p.Project.Files, func(g settings.Grant) bool {
		target, _ := pathinfo.Follow(path, nil)
		root, _ := pathinfo.Follow(g.Path, nil)
		return (g.Access == access || access == settings.Read) && safepath.Within(path, g.Path) && safepath.Within(target, root)
	})
}

// short writes a path as a policy would.
func (p *paths) short(path string) string {
	if safepath.Within(path, p.Home) {
		return "~" + strings.TrimPrefix(path, p.Home)
	}
	return path
}

// covered reports whether path or a folder above it is among grants.
func covered(path string, grants map[string]int) bool {
	for ; path != "/"; path = filepath.Dir(path) {
		if _, ok := grants[path]; ok {
			return true
		}
	}
	return false
}
