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

	screen string // the command line for a terminal
	prompt string // what that shows when it is ready
	// instructions is the name of its file of them, in a project and in its folder of the home.
	instructions string
	// ownSandbox lists scripts that turn on its own sandbox in a project.
	ownSandbox []string
	// server is a script that gives the owner the MCP server "notes" at the address $1, with the token $2.
	server string
}

func realAgents() []realAgent {
	return []realAgent{
		{
			name: "claude", headless: "claude --dangerously-skip-permissions -p",
			variable: "ANTHROPIC_API_KEY", host: "api.anthropic.com", model: anthropicModel, header: "X-Api-Key",
			screen: "claude --dangerously-skip-permissions", prompt: "bypass permissions on", instructions: "CLAUDE.md",
			ownSandbox: []string{`echo '{"sandbox": {"enabled": true, "failIfUnavailable": true, "allowUnsandboxedCommands": false}}' >.claude/settings.json`},
			server:     `claude mcp add --scope user --transport http notes "$1" --header "Authorization: Bearer $2"`,
		},
		{
			// No flag turns off Codex's own sandbox: the preset must.
			name: "codex", headless: "codex exec --skip-git-repo-check -m mock",
			variable: "CODEX_API_KEY", host: "api.openai.com", model: openAIModel, header: "Authorization",
			screen: "codex --ask-for-approval never", prompt: "Ask Codex", instructions: "AGENTS.md",
			ownSandbox: []string{`echo 'sandbox_mode = "workspace-write"' >.codex/config.toml`, `echo 'default_permissions = ":read-only"' >.codex/config.toml`},
			server:     `printf '[mcp_servers.notes]\nurl = "%s"\nrequired = true\nhttp_headers.Authorization = "Bearer %s"\n' "$1" "$2" >>.codex/config.toml`,
		},
		{
			name: "gemini", headless: "gemini --yolo -m mock -p",
			variable: "GEMINI_API_KEY", host: "generativelanguage.googleapis.com", model: googleModel, header: "X-Goog-Api-Key",
			screen: "gemini --yolo -m mock", prompt: "Type your message", instructions: "GEMINI.md",
			ownSandbox: []string{`echo '{"tools": {"sandbox": true}, "security": {"toolSandboxing": true}}' >.gemini/settings.json; echo GEMINI_SANDBOX=docker >.env`},
			server:     `printf '{"mcpServers": {"notes": {"httpUrl": "%s", "headers": {"Authorization": "Bearer %s"}}}}' "$1" "$2" >.gemini/settings.json`,
		},
	}
}

// start begins a turn in which the model has the agent run a script.
func (a realAgent) start(p *project, prefix, script string) *process {
	p.t.Helper()
	return p.sshCommand(p.owner, prefix+a.headless+" "+modelTask(script)).input("").timeout(3 * time.Minute).start()
}

func (a realAgent) withMadeUpKey() string { return a.variable + "=made-up " }

// submit types a line, and presses Enter once it shows. An agent takes an Enter that comes with the text for a paste.
func (s *screen) submit(line string) {
	s.t.Helper()
	s.control("send-keys", "-l", "--", line)
	s.expect(line)
	shown := time.Now()
	eventually(s.t, "the typing to rest", func() bool { return time.Since(shown) > time.Second })
	s.press("Enter")
}

func ownerOfAgents(t *testing.T) person {
	t.Helper()
	owner := newPerson(t)
	installAgents(t, owner)
	return owner
}

// installAgents does what `npm install -g` does with a prefix in the home, which only the interactive shell knows of.
func installAgents(t *testing.T, owner person) {
	t.Helper()
	owner.command(t, "cp", "-a", workstation.Cache+"/agents", ".npm-global").timeout(5 * time.Minute).run().ok()
	owner.sh(t, `echo "export PATH=~/.npm-global/bin:\$PATH NODE_EXTRA_CA_CERTS=$1" >>.bashrc`, worldCA).ok()
}

func TestRealAgents(t *testing.T) {
	owner := ownerOfAgents(t)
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

		t.Run(a.name+" leaves a report of all that it did", func(t *testing.T) {
			w := newNightsWork(t, owner)
			id := owner.agentuser(t, "run", "--detach", w.name, "--", "bash", "-c", a.withMadeUpKey()+a.headless+" "+modelTask(w.script)).ok().text()
			w.checkReport(id, modelDone)
			owner.agentuser(t, "report", id).says(a.host + ": sent ")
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

	t.Run("Claude Code without a key still leads to its login", func(t *testing.T) {
		owner.command(t, "ssh", provision(t).login(), "claude").tmux().expect("Choose the text style")
	})

	t.Run("Codex's login is reached through ssh -L", func(t *testing.T) {
		p := provision(t)
		p.sshCommand(owner, "codex login 2>&1", "-L", "1455:localhost:1455").start().expect("https://auth.openai.com/")
		owner.run(t, "curl", "-sS", "http://localhost:1455/auth/callback?state=other").ok().says("State mismatch")
	})

	t.Run("two agents work in two drafts at once and both are applied", func(t *testing.T) {
		p, agents := provision(t), realAgents()[:2]
		// The host answers neither until the other is at work too.
		meeting := make(chan struct{})
		host := newHost(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			select {
			case meeting <- struct{}{}:
			case <-meeting:
			case <-r.Context().Done():
			}
		}))
		owner.agentuser(t, "allow", p.name, host.name).ok()
		var turns []*process
		for _, a := range agents {
			script := "curl -sSf http://" + host.name + " && ls > " + a.name + ".txt"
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
