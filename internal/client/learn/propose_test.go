package learn_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"agentuser/internal/client/learn"
	"agentuser/internal/model/api"
	"agentuser/internal/model/netreason"
	"agentuser/internal/model/netrule"
	"agentuser/internal/model/policy"
	"agentuser/internal/model/settings"
)

// newPlace makes a home that holds the project ~/code/app and the given files.
// A name that ends in * is a program, and "name -> target" is a link.
func newPlace(t *testing.T, files ...string) learn.Place {
	t.Helper()
	// Not in /tmp, as a sandbox has its own and misses there are ignored.
	home, err := os.MkdirTemp("/var/tmp", "learn")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(home) })
	for _, file := range append(files, "code/app/README") {
		name, target, isLink := strings.Cut(file, " -> ")
		name, isProgram := strings.CutSuffix(name, "*")
		path := filepath.Join(home, name)
		switch err = os.MkdirAll(filepath.Dir(path), 0o755); {
		case err != nil:
		case isLink:
			err = os.Symlink(filepath.Join(home, target), path)
		case isProgram:
			err = os.WriteFile(path, nil, 0o755)
		default:
			err = os.WriteFile(path, nil, 0o644)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return learn.Place{Home: home, Project: settings.Details{Project: api.Project{Name: "app", Dir: home + "/code/app"}}}
}

func summary(p learn.Proposal) (lines []string) {
	for _, change := range p.Changes {
		lines = append(lines, fmt.Sprint(change.Key, " ", change.Value))
	}
	for _, withheld := range p.Withheld {
		lines = append(lines, "not "+withheld.What)
	}
	return lines
}

func TestProposedPaths(t *testing.T) {
	// A miss is relative to the home unless it is absolute, and starts with > for a write.
	for name, c := range map[string]struct{ files, misses, want []string }{
		"only what exists": {
			[]string{"data/a"}, []string{"data/a", "data/none", "none/a"}, []string{"files.read ~/data/a"},
		},
		"two files stay two": {
			[]string{"data/a", "data/b", "data/c"}, []string{"data/a", "data/b"}, []string{"files.read ~/data/a", "files.read ~/data/b"},
		},
		"three become their folder": {
			[]string{"data/a", "data/b", "data/c"}, []string{"data/a", "data/b", "data/c"}, []string{"files.read ~/data"},
		},
		"a folder covers its files": {
			[]string{"data/sub/a"}, []string{"data", "data/sub/a"}, []string{"files.read ~/data"},
		},
		"never grouped into the home": {
			[]string{"a", "b", "c"}, []string{"a", "b", "c", "."}, []string{"files.read ~/a", "files.read ~/b", "files.read ~/c", "not ~"},
		},
		"never grouped around a key": {
			[]string{"d/a", "d/b", "d/c", "d/deep/er/.env"}, []string{"d/a", "d/b", "d/c", "d"},
			[]string{"files.read ~/d/a", "files.read ~/d/b", "files.read ~/d/c", "not ~/d"},
		},
		"credentials": {
			[]string{".ssh/config", ".aws/credentials", "x/server.key", ".config/gh/hosts.yml", ".config/tool/rc"},
			[]string{".ssh", ".ssh/config", ".aws/credentials", "x/server.key", ".config", ".config/tool/rc"},
			[]string{"files.read ~/.config/tool/rc", "not ~/.aws/credentials", "not ~/.config", "not ~/.ssh", "not ~/.ssh/config", "not ~/x/server.key"},
		},
		"credentials behind links": {
			[]string{".ssh/config", "notes -> .ssh", "code/app/docs -> .ssh"}, []string{"notes/config", "code/app/docs/config"},
			[]string{"not ~/.ssh/config", "not ~/notes/config"},
		},
		"a project's link gives its target": {
			[]string{"shared/lib.js", "code/app/lib.js -> shared/lib.js"}, []string{"code/app/lib.js"}, []string{"files.read ~/shared/lib.js"},
		},
		"what is there already": {
			[]string{"code/app/.env"}, []string{"code/app/.env", ">code/app/new", "/usr/bin/env", "/proc/1/status", "/tmp"}, nil,
		},
		"the machine's settings share a line": {
			nil, []string{"/etc/group", "/etc/passwd"}, []string{"not /etc/group /etc/passwd"},
		},
		"a program brings its installation": {
			[]string{"sdk/bin/cc*", "sdk/lib/libc.a"}, []string{"sdk/bin/cc"}, []string{"files.read ~/sdk"},
		},
		"a new file needs its folder": {
			[]string{"out/old"}, []string{">out/new", "out/old"}, []string{"files.write ~/out"},
		},
		"no writing to settings or programs": {
			[]string{".bashrc", "bin/x*", ".cache/tool/x", "other/.git/hooks/x"}, []string{">.bashrc", ">bin/y", ">new", ">.cache/tool/y", ">other/.git/hooks/y"},
			[]string{"files.write ~/.cache/tool", "not ~/.bashrc", "not ~/bin", "not ~", "not ~/other/.git/hooks"},
		},
		"the agent's own home": {
			[]string{".toolrc", ".netrc"}, []string{"/home/agent-app/.toolrc", "/home/agent-app/.netrc"}, []string{"not ~/.toolrc"},
		},
		"names that a policy cannot hold": {
			[]string{"d/a\x1b[2J", "e/a?"}, []string{"d/a\x1b[2J", "e/a?"}, []string{"not ~/d/a\x1b[2J", "not ~/e/a?"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			place, misses := newPlace(t, c.files...), learn.Misses{}
			for _, miss := range c.misses {
				path, write := strings.CutPrefix(miss, ">")
				if !filepath.IsAbs(path) {
					path = filepath.Join(place.Home, path)
				}
				misses[path] = write
			}
			if diff := cmp.Diff(c.want, summary(learn.Propose(learn.Observation{Misses: misses}, place))); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestAReadGrantIsNotProposedAgainButCanBecomeAWrite(t *testing.T) {
	place := newPlace(t, "data/a", "data/b")
	place.Project.Files = []settings.Grant{{Path: place.Home + "/data", Access: settings.Read}}
	misses := learn.Misses{place.Home + "/data/a": false, place.Home + "/data/b": true}
	if diff := cmp.Diff([]string{"files.write ~/data/b"}, summary(learn.Propose(learn.Observation{Misses: misses}, place))); diff != "" {
		t.Error(diff)
	}
}

func TestOnlyPublicHostsThatLackAnEntryAreProposed(t *testing.T) {
	got := learn.Propose(learn.Observation{Refusals: map[netrule.Dest]netreason.Reason{
		{Host: "a.test", Port: 80}:    netreason.NotAllowed,
		{Host: "a.test", Port: 443}:   netreason.Unwatched,
		{Host: "b.test", Port: 22}:    netreason.NotAllowed,
		{Host: "c.test", Port: 443}:   netreason.Blocked,
		{Host: "d.test", Port: 443}:   netreason.DeniedByAdmin,
		{Host: "e.test", Port: 443}:   netreason.NotPublic,
		{Host: "10.0.0.1", Port: 80}:  netreason.NotAllowed,
		{Host: "localhost", Port: 22}: netreason.NotAllowed,
	}}, newPlace(t))
	want := []string{
		"network.allow a.test", "network.allow b.test:22",
		"not 10.0.0.1:80", "not c.test:443", "not d.test:443", "not e.test:443", "not localhost:22",
	}
	if diff := cmp.Diff(want, summary(got)); diff != "" {
		t.Error(diff)
	}
}

func TestAFloodOfMissesGivesABoundedProposal(t *testing.T) {
	refusals := map[netrule.Dest]netreason.Reason{}
	for n := range 1000 {
		refusals[netrule.Dest{Host: fmt.Sprintf("h%d.test", n), Port: 443}] = netreason.NotAllowed
	}
	if got := learn.Propose(learn.Observation{Refusals: refusals}, newPlace(t)); len(got.Changes) != learn.MaxChanges || !got.Incomplete {
		t.Errorf("%d changes, incomplete: %t", len(got.Changes), got.Incomplete)
	}
}

func TestEditKeepsCommentsAndDefaults(t *testing.T) {
	file := settings.Policy{Path: "app.toml", Text: []byte("# mine\n[files]\nread = [\"~/a\"] # why\n")}
	file.Defaults.Network.Allow = []string{"@claude"}
	text, err := learn.Edit(file, []learn.Change{{Key: learn.Read, Value: `~/b"]`}, {Key: learn.Allow, Value: "a.test"}})
	if err != nil {
		t.Fatal(err)
	}
	got, err := policy.Parse(file.Path, text)
	if err != nil || !strings.Contains(string(text), "# mine") || !strings.Contains(string(text), "# why") ||
		!cmp.Equal(got.Files.Read, []string{"~/a", `~/b"]`}) || !cmp.Equal(got.Network.Allow, []string{"@claude", "a.test"}) {
		t.Errorf("%v:\n%s", err, text)
	}
}
