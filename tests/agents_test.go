//go:build agents

package tests

import (
	"crypto/rand"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"agentuser/tests/workstation"
)

// A realAgent is one of the agents from npm, with the mock that stands at its model's own name.
type realAgent struct {
	name     string
	headless string // the command line, up to the prompt
	variable string
	host     string
	model    http.HandlerFunc
	header   string // where its key arrives
}

func realAgents() []realAgent {
	return []realAgent{
		{"claude", "claude --dangerously-skip-permissions -p", "ANTHROPIC_API_KEY", "api.anthropic.com", anthropicModel, "X-Api-Key"},
		// No flag turns off Codex's own sandbox: the preset must.
		{"codex", "codex exec --skip-git-repo-check -m mock", "CODEX_API_KEY", "api.openai.com", openAIModel, "Authorization"},
		{"gemini", "gemini --yolo --skip-trust -m mock -p", "GEMINI_API_KEY", "generativelanguage.googleapis.com", googleModel, "X-Goog-Api-Key"},
	}
}

// start begins a turn in which the model has the agent run a script.
func (a realAgent) start(p *project, prefix, script string) *process {
	p.t.Helper()
	return p.sshCommand(p.owner, prefix+a.headless+" "+modelTask(script)).input("").timeout(3 * time.Minute).start()
}

func (a realAgent) withMadeUpKey() string { return a.variable + "=made-up " }

// answer presses a key once the screen has come to rest, and waits for text.
// Claude Code's trust dialog discards what is typed just after it opens.
func (s *screen) answer(key, text string) {
	s.t.Helper()
	shown, since := "", time.Now()
	eventually(s.t, "the screen to rest", func() bool {
		if now := s.text(); now != shown {
			shown, since = now, time.Now()
		}
		return time.Since(since) > 2*time.Second
	})
	s.press(key)
	s.expect(text)
}

func TestRealAgents(t *testing.T) {
	// As after `npm install -g` with a prefix in the home, which only the interactive shell knows of.
	owner := newPerson(t)
	owner.command(t, "cp", "-a", workstation.Cache+"/agents", ".npm-global").timeout(5 * time.Minute).run().ok()
	owner.sh(t, `echo "export PATH=~/.npm-global/bin:\$PATH NODE_EXTRA_CA_CERTS=$1" >>.bashrc`, worldCA).ok()

	hosts := map[string]*outsideHost{}
	for _, a := range realAgents() {
		hosts[a.name] = namedHost(t, a.host, a.model)
	}
	namedHost(t, "platform.claude.com", http.HandlerFunc(anthropicModel))
	provision := func(t *testing.T) *project {
		p := newFolder(t, owner)
		p.gitInit()
		p.provision().ok().says("ssh " + p.login() + " claude")
		return p
	}

	for _, a := range realAgents() {
		t.Run(a.name+" writes a file that the owner can edit", func(t *testing.T) {
			p := provision(t)
			t.Log(p.ssh(a.name + " --version").text())
			a.start(p, a.withMadeUpKey(), "id -un > made.txt").wait().ok().says(modelDone)
			p.sh("echo edited >>made.txt; cat made.txt").prints(p.account() + "\nedited")
		})

		t.Run(a.name+" works with a key that it never sees", func(t *testing.T) {
			p, key := provision(t), "key-"+rand.Text()
			owner.command(t, "agentuser", "secret", "set", p.name, a.variable).input(key + "\n").run().ok()
			// The agent copies out all that it can see of its own and its parents' variables.
			a.start(p, "", "cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline > seen.txt; true").wait().ok().says(modelDone)
			if !slices.ContainsFunc(hosts[a.name].requests(), func(r *http.Request) bool { return strings.HasSuffix(r.Header.Get(a.header), key) }) {
				t.Error("the model never got the key")
			}
			search := func(text string) result {
				return p.sshCommand(owner, "grep -rlsF -D skip -f - . ~ /tmp /etc /run /var; true").input(text).run()
			}
			search(p.ssh("printenv " + a.variable).text()).says("seen.txt")
			search(key).prints("")
		})
	}

	t.Run("Claude Code's screen opens through the literal ssh command", func(t *testing.T) {
		p := provision(t)
		owner.command(t, "agentuser", "secret", "set", p.name, "ANTHROPIC_AUTH_TOKEN").input("made-up-token\n").run().ok()
		s := owner.command(t, "ssh", p.login(), "claude").tmux()
		s.expect("Choose the text style")
		s.answer("Enter", "Security notes")
		s.answer("Enter", "trust this folder")
		s.answer("Down", "❯ Yes")
		s.answer("Enter", "Claude Code v")
		s.enter("hello")
		s.expect(modelDone)
	})

	t.Run("Codex's login is reached through ssh -L", func(t *testing.T) {
		p := provision(t)
		p.sshCommand(owner, "codex login 2>&1", "-L", "1455:localhost:1455").start().expect("https://auth.openai.com/")
		owner.run(t, "curl", "-sS", "http://localhost:1455/auth/callback?state=other").ok().says("State mismatch")
	})

	t.Run("two agents work in two drafts at once and both are applied", func(t *testing.T) {
		p, agents := provision(t), realAgents()[:2]
		var turns []*process
		for i, a := range agents {
			// The home is shared, so each can wait there until the other is at work too.
			script := "touch ~/" + a.name + "; until test -e ~/" + agents[1-i].name + "; do sleep 0.1; done; ls > " + a.name + ".txt"
			turns = append(turns, a.start(p.draft(a.name), a.withMadeUpKey(), script))
		}
		for _, turn := range turns {
			turn.wait().ok().says(modelDone)
		}
		p.sh("ls").prints("README")
		for _, a := range agents {
			owner.agentuser(t, "draft", "apply", p.name, a.name, "--yes").ok()
		}
		p.sh("cat claude.txt codex.txt").prints("README\nclaude.txt\nREADME\ncodex.txt")
	})
}
