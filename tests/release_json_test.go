package tests

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
)

// Most keys are left out when they have no value, so this test brings about a
// state in which they have one.
//
// The keys and routes are listed in testdata/release/json.txt. The list is also compared
// with the release's own binary, so newer names do not belong in it.
func TestReleaseJSONKeysAndWebRoutesRemain(t *testing.T) {
	t.Parallel()
	keepsPromises(t, "json.txt", func(t *testing.T) []string {
		keys := jsonKeys{}
		keys.addOutput(t, bob, "doctor --json") // before setup, it has next steps to give
		p := projectWithEverything(t)
		keys.addOutput(t, alice, "list --json")
		keys.addOutput(t, alice, "show --json", p.name)
		keys.addOutput(t, alice, "ps --json")
		keys.addOutput(t, alice, "secret list --json", p.name)
		keys.addOutput(t, alice, "key list --json")
		keys.addOutput(t, alice, "draft list --json", p.name)
		keys.addOutput(t, alice, "draft diff --json", p.name, "fix")
		keys.addOutput(t, alice, "draft diff --json", p.name, "fix", "--ignored")
		header, _, _ := strings.Cut(alice.agentuser(t, "replay", "--export", recordSession(p, "true")).text(), "\n")
		keys.add(t, "replay --export", header)

		root.run(t, "usermod", "-s", "/bin/bash", p.account()).ok()
		keys.addOutput(t, root, "audit --json")
		newWebClient(t, root, keys).post("audit", "{}", 200)
		keys.addOutput(t, root, "audit --json", "--fix")

		web := newWebClient(t, alice, keys)
		alice.run(t, "mv", p.dir, p.dir+".away").ok() // each draft then has a problem
		keys.addOutput(t, alice, "draft list --json", p.name)
		web.post("drafts", fmt.Sprintf("%q", p.name), 200)
		alice.run(t, "mv", p.dir+".away", p.dir).ok()

		web.useEveryRoute(p)
		web.followFeedUntilTheServiceStops(p)
		keys.addOutput(t, root, "log --json") // a service that stops writes out its counts of repeats
		return slices.Collect(maps.Keys(keys))
	})
}

// projectWithEverything has a member, a secret, a key, a warning, the draft
// "fix" with every kind of change, a session in that draft, and a varied log.
func projectWithEverything(t *testing.T) *project {
	t.Helper()
	p, allowed, denied := newProject(t), newHost(t, nil), newHost(t, nil)
	p.sh(`mkdir folder; for name in folder/a folder/b moved deleted both tracked .env; do seq 9 | sed "s,^,$name ," >$name; done
		ln -s README link; echo /build >.gitignore`).ok()
	p.gitInit()
	writeConfig(t, "[ceiling]\nmemory = '4GiB'\n")
	p.setPolicy(fmt.Sprintf(`files = { read = ["/opt"], write = ["~/out"], hide = [".env"] }
		network = { mode = "ask", allow = [%q], deny = [%q] }
		session = { record = true }
		limits = { memory = "8GiB" }`, allowed.name, denied.name))
	alice.run(t, "mkdir", "out").ok()
	alice.agentuser(t, "share", p.name, "bob").ok()
	p.setSecret("KEY", secretValue, "--host", allowed.name, "--header", "X-Own").ok()
	alice.agentuser(t, "key", "add", keyNew(t, alice, "ed25519")+".pub").ok()

	p.ssh("curl -fsS http://" + allowed.name + "; curl -s 'http://" + denied.name + "/[1-3]'").says("hello from")
	p.sshCommand(carol, "true").run().fails("not a member")
	fix := p.draft("fix")
	fix.ssh(`set -e; echo changed >README; git commit -qam change; git tag stays
		mv folder renamed; mv moved arrived; rm deleted; ln -sfn both link; echo draft | tee both tracked
		echo true >.envrc; printf '\0' >binary; yes | head -c 3M >large; mkfifo pipe; mkdir build; echo x >build/out`).ok()
	p.sh("echo owner >both; rm tracked").ok()
	fix.sshCommand(alice, "echo ready; cat").timeout(10 * patience).start().expect("ready")
	return p
}

// jsonKeys is a set of lines such as "ps --json: [].usage.memory is a number".
type jsonKeys map[string]bool

// addOutput adds what a command prints, whatever its status: audit and doctor
// fail when they find something.
func (keys jsonKeys) addOutput(t *testing.T, who person, command string, args ...string) {
	t.Helper()
	r := who.agentuser(t, append(strings.Fields(command), args...)...)
	keys.add(t, command, r.require(r.stdout != "", "some JSON").stdout)
}

// add adds each of the JSON values in text.
func (keys jsonKeys) add(t *testing.T, source, text string) {
	t.Helper()
	for _, value := range jsonValues(t, text) {
		keys.addValue(source, "", value)
	}
}

func (keys jsonKeys) addValue(source, path string, value any) {
	var kind string
	switch value := value.(type) {
	case map[string]any:
		kind = "an object"
		for key, member := range value {
			keys.addValue(source, path+"."+key, member)
		}
	case []any:
		kind = "an array"
		for _, element := range value {
			keys.addValue(source, path+"[]", element)
		}
	case string:
		kind = "a string"
	case float64:
		kind = "a number"
	case bool:
		kind = "a boolean"
	default:
		kind = "null"
	}
	if path == "" {
		path = "."
	}
	keys[fmt.Sprintf("%s: %s is %s", source, path, kind)] = true
}

// jsonValues decodes JSON values that follow one another.
func jsonValues(t *testing.T, text string) (values []any) {
	t.Helper()
	for decoder := json.NewDecoder(strings.NewReader(text)); decoder.More(); {
		var value any
		if err := decoder.Decode(&value); err != nil {
			t.Fatalf("%v in: %.2000s", err, text)
		}
		values = append(values, value)
	}
	return values
}
