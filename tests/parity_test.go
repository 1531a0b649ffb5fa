package tests

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"agentuser/tests/workstation"

	"github.com/google/go-cmp/cmp"
)

// TestParity holds the agent's tools to the owner's. The commands are in parity_commands_test.go.
//
// It runs everyday commands of git, npm, pnpm, pip, uv, Go, cargo and Java as both,
// against mock registries, and compares their output and their files. It also has the two
// take turns in one folder, and searches the sandbox for the credentials that it has
// planted in the owner's home.
func TestParity(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	d := newDeveloper(t)
	root.sh(t, `cd "$1"; git init -q -b main library.git; git -C library.git -c user.name=A -c user.email=a@example.com commit -q --allow-empty -m library`, d.repositories).ok()
	for _, suite := range paritySuites {
		t.Run(suite.name, func(t *testing.T) { d.compare(t, suite) })
	}
	for name, turns := range parityTurns {
		t.Run("turns/"+name, func(t *testing.T) { d.takeTurns(t, turns) })
	}
	t.Run("secrets", d.searchForSecrets)
}

// TestParityThroughReadOnlyRegistries is for a developer whose tools trust the machine's authorities.
func TestParityThroughReadOnlyRegistries(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	d := newDeveloper(t)
	d.sh(t, `sed -i "s|$1|$2|" .npmrc .config/pip/pip.conf`, worldCA, systemBundle).ok()
	d.readOnly = true
	for _, suite := range paritySuites {
		if slices.Contains([]string{"npm", "pnpm", "pip", "uv"}, suite.name) {
			t.Run(suite.name, func(t *testing.T) { d.compare(t, suite) })
		}
	}
}

// compare runs a suite in two folders that start alike: the owner in one, and the agent in the other.
func (d *developer) compare(t *testing.T, suite paritySuite) {
	owners, agents := newFolder(t, d.person), newFolder(t, d.person)
	for _, p := range []*project{owners, agents} {
		root.run(t, "git", "init", "-q", "--bare", "-b", "trunk", filepath.Join(d.repositories, p.name+".git")).ok()
		d.outside(t, p.dir, suite.setup).ok()
	}
	provisioned := agents.provision("--allow", d.forge.name).ok()
	if d.readOnly || suite.name == "go" || suite.name == "cargo" { // these two name no authorities
		provisioned.says("downloads from @")
	}
	t.Parallel()

	for _, c := range suite.commands {
		script := strings.ReplaceAll(c.script, "{forge}", "https://"+d.forge.name)
		want, got := d.outside(t, owners.dir, script), d.inside(t, agents, script)
		want.require((want.status != 0) == c.fails, "the command to work for the owner as the table says").says(c.shows)
		got.exits(want.status)
		diff := cmp.Diff(steady(want.stdout, owners), steady(got.stdout, agents))
		if c.announced == "" && diff != "" {
			t.Errorf("%s\nthe output differs (-owner +agent):\n%s", script, diff)
		} else if c.announced != "" {
			told := got.stderr + d.agentuser(t, "show", agents.name).text()
			got.require(diff != "" && strings.Contains(told, c.announced), "a difference, and %q in:\n%s", c.announced, told)
		}
		if diff := cmp.Diff(suite.files(t, owners), suite.files(t, agents)); diff != "" {
			t.Fatalf("%s\nthe files differ (-owner +agent):\n%s", script, diff)
		}
	}
}

var duration = regexp.MustCompile(`(in|time:) +(\d+m )?[\d.]+ ?m?s\b`)

// steady takes out of a text what differs between any two runs: durations, and the folder's name.
func steady(text string, p *project) string {
	return duration.ReplaceAllString(strings.ReplaceAll(text, p.name, "PROJECT"), "$1 TIME")
}

// files describes each entry of a project by its mode, owner and content.
func (suite paritySuite) files(t testing.TB, p *project) map[string]string {
	t.Helper()
	skipped, unstable := regexp.MustCompile(suite.skipped), regexp.MustCompile(suite.unstable)
	files := map[string]string{}
	must(t, fs.WalkDir(os.DirFS(p.dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." || skipped.FindString(name) != "" {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		content, _ := os.Readlink(p.path(name))
		if info.Mode().IsRegular() && unstable.FindString(name) == "" {
			var data []byte
			data, err = os.ReadFile(p.path(name))
			content = string(data)
		}
		if content = strings.ReplaceAll(content, p.name, "PROJECT"); len(content) > 2000 {
			content = fmt.Sprintf("%x", sha256.Sum256([]byte(content)))
		}
		files[name] = fmt.Sprint(info.Mode(), " ", info.Sys().(*syscall.Stat_t).Uid, " ", content)
		return err
	}))
	return files
}

func (d *developer) takeTurns(t *testing.T, turns []parityTurn) {
	p := newFolder(t, d.person)
	for i, turn := range turns {
		var r result
		if turn.agent {
			r = d.inside(t, p, turn.script)
		} else {
			r = d.outside(t, p.dir, turn.script)
		}
		if r.ok().says(turn.shows); turn.lacks != "" {
			r.lacks(turn.lacks)
		}
		if i == 0 {
			p.provision().ok()
			t.Parallel()
		}
	}
}

// searchForSecrets reads every variable and every file that a session can, but for the system's programs.
func (d *developer) searchForSecrets(t *testing.T) {
	const search = `{ env; git config --list; grep -rsaoh -D skip 'PLANTED[0-9]\+' $places || true; } | { grep -o 'PLANTED[0-9]\+' || true; } | sort -u`
	const everywhere = "shopt -s extglob\nplaces=$(echo /!(proc|sys|dev|usr|bin|sbin|lib*)); "
	p := newFolder(t, d.person)
	d.outside(t, p.dir, `git init -q; touch package.json pnpm-lock.yaml pyproject.toml uv.lock go.mod Cargo.toml pom.xml environment.yml`).ok()
	p.provision().ok().lacks("PLANTED")

	found := strings.Fields(d.outside(t, p.dir, `places="$HOME /etc"; `+search).text())
	for i := 1; i <= d.planted; i++ {
		if !slices.Contains(found, fmt.Sprint("PLANTED", i)) {
			t.Errorf("the search misses credential %d even as the owner", i)
		}
	}
	d.inside(t, p, everywhere+search).prints("")
	d.inside(t, p, "agentuser status").ok().says("_authToken in ~/.npmrc").lacks("PLANTED")
	d.agentuser(t, "show", p.name).ok().says("_authToken in ~/.npmrc").lacks("PLANTED")
	d.agentuser(t, "policy", p.name).ok().lacks("PLANTED")

	d.agentuser(t, "set", p.name, "files.read", "--add", "~/other-project").ok()
	d.inside(t, p, everywhere+search).prints(fmt.Sprint("PLANTED", d.planted))
}

func TestARegistrysTokenComesFromASecret(t *testing.T) {
	t.Parallel()
	site, name, owner := staticSite{}, unique("npm")+".example.com", newPerson(t)
	publishNpm(site, name, "one")
	namedHost(t, name, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+secretValue {
			http.Error(w, "log in", http.StatusUnauthorized)
			return
		}
		site.ServeHTTP(w, r)
	}))
	owner.write(t, owner.home()+"/.npmrc", fmt.Sprintf("registry=https://%s/\ncafile=%s\n//%[1]s/:_authToken=${NPM_TOKEN}\n", name, worldCA))
	p := newFolder(t, owner)
	p.write("package.json", "{}")
	p.provision().ok()
	p.ssh("npm view one version").fails("401")
	p.setSecret("NPM_TOKEN", secretValue, "--host", name).ok()
	p.ssh("npm view one version").prints("1.0.0")
}

func TestPnpmsStoreOutsideTheHomeKeepsItsPath(t *testing.T) {
	t.Parallel()
	p := newFolder(t, newPerson(t))
	top := "/srv/" + p.name // another mount than the home's
	root.run(t, "install", "-d", "-o", string(p.owner), top).ok()
	p.dir = top + "/app"
	p.write("pnpm-lock.yaml", "")
	root.sh(t, `cp "$1"/pnpm/node_modules/@pnpm/exe.linux-*64/pnpm "$2"`, workstation.Cache, p.dir).ok()
	p.provision().ok()
	p.ssh("./pnpm store path").prints(p.sh("./pnpm store path").says(top + "/.pnpm-store").text())
}
