package tests

import (
	"archive/tar"
	"archive/zip"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"agentuser/tests/workstation"
)

// toolScript defines `tool FILE LINE`, which writes a program.
const toolScript = `tool() { mkdir -p "$(dirname "$1")"; printf '#!/bin/sh\n%s\n' "$2" >"$1"; chmod +x "$1"; }; `

func TestTheOwnersToolsRunInsideReadOnlyAndSurviveUpgrades(t *testing.T) {
	t.Parallel()
	owner := newPerson(t)
	opt := "/opt/" + unique("sdk")
	root.sh(t, toolScript+`tool "$1-1/bin/sdk" 'echo sdk 1'; ln -s "$1-1" "$1"`, opt).ok()
	owner.sh(t, toolScript+`
		tool .local/share/claude/versions/2.1.0 'echo claude 1'; mkdir .local/bin; ln -s ~/.local/share/claude/versions/2.1.0 .local/bin/claude
		tool .nvm/versions/node/v20.1.0/bin/codex 'echo codex 1'
		tool .cargo/bin/rustup 'cat "$RUSTUP_HOME/default"'; mkdir .rustup; echo stable >.rustup/default
		echo token >.cargo/credentials.toml; echo diary >.local/share/diary
		echo "PATH=~/.local/bin:~/.nvm/versions/node/v20.1.0/bin:~/.cargo/bin:$1/bin:\$PATH" >>.bashrc`, opt).ok()
	p := newFolder(t, owner)
	p.provision().ok()

	const all = "claude; codex; sdk; rustup"
	p.ssh(all).prints("claude 1\ncodex 1\nsdk 1\nstable")
	p.ssh("touch " + owner.home() + "/.local/bin/planted").fails("Read-only")
	for _, name := range []string{".cargo/credentials.toml", ".local/share/diary", ".bashrc"} {
		p.ssh("cat " + owner.home() + "/" + name).fails("No such file")
	}

	root.sh(t, toolScript+`tool "$1-2/bin/sdk" 'echo sdk 2'; ln -sfn "$1-2" "$1"; rm -r "$1-1"`, opt).ok()
	owner.sh(t, toolScript+`
		cd .local/share/claude/versions; tool 2.2.0 'echo claude 2'; ln -sf "$PWD/2.2.0" ~/.local/bin/claude; rm 2.1.0
		cd ~/.nvm/versions/node; tool v22.0.0/bin/codex 'echo codex 2'; rm -r v20.1.0`).ok()
	p.ssh(all).prints("claude 2\ncodex 2\nsdk 2\nstable")
}

func TestDiscoveryRunsAsTheOwnerAndTakesNothingThroughTheProject(t *testing.T) {
	t.Parallel()
	owner := newPerson(t)
	p := newFolder(t, owner)
	owner.sh(t, toolScript+`tool private/bin/x 'echo private'; tool bin/y 'echo mine'; ln -s ~/private "$1/.venv"
		echo "id -un >~/who; PATH=$1/.venv/bin:~/bin:\$PATH" >>.bashrc`, p.dir).ok()
	p.provision("--ownership", "acl").ok().says("leads into a project")
	owner.run(t, "cat", "who").prints(string(owner))
	p.ssh("y").prints("mine")
	p.ssh(".venv/bin/x").fails("No such file")

	// What the agent writes must not widen a later provisioning.
	p.ssh("touch package.json").ok()
	p.provision().ok()
	p.ssh("curl -sS http://registry.npmjs.org").says("agentuser allow")
}

func TestTheAgentsHomeStartsWithInstructionsButNoLogin(t *testing.T) {
	t.Parallel()
	owner := newPerson(t)
	owner.sh(t, `mkdir -p .claude/skills/a; cd .claude; echo 'be brief' >CLAUDE.md; echo skill >skills/a/SKILL.md
		echo hunter2 | tee .credentials.json >history.jsonl; echo '{"model": "m", "env": {"KEY": "hunter2"}}' >settings.json
		ln -s /etc/shadow skills/a/link`).ok()
	p := newFolder(t, owner)
	p.provision().ok()
	p.ssh("cd ~/.claude; cat CLAUDE.md skills/a/* settings.json; find ~ ! -user $USER").prints("be brief\nskill\n{\n  \"model\": \"m\"\n}")
	p.ssh("grep -r hunter2 ~").exits(1)

	p.ssh("echo changed >~/.claude/CLAUDE.md").ok()
	p.provision().ok()
	p.ssh("cat ~/.claude/CLAUDE.md").prints("changed")
	owner.run(t, "cat", ".claude/CLAUDE.md").prints("be brief")
}

func TestTheOwnersShellFindsTheirToolsAndAsksNoQuestions(t *testing.T) {
	t.Parallel()
	for shell, line := range map[string]string{
		"bash": `echo 'PATH=~/tools:$PATH' >>.bashrc`,
		"zsh":  `echo 'path=(~/tools $path)' >.zshrc`,
		"fish": `mkdir -p .config/fish; echo 'status is-interactive; and set -gx PATH ~/tools $PATH' >.config/fish/config.fish`,
		"tcsh": `echo 'setenv PATH ~/tools:$PATH' >.tcshrc`,
	} {
		t.Run(shell, func(t *testing.T) {
			owner := newPerson(t, "--shell", "/usr/bin/"+shell)
			owner.sh(t, toolScript+`tool tools/greet 'echo "greetings from $SHELL"'; `+line).ok()
			p := newFolder(t, owner)
			p.provision().ok()
			s := p.sshCommand(owner, "").tmux()
			s.enter("greet")
			s.expect("greetings from /usr/bin/" + shell)
		})
	}
}

// packageMirror serves one npm package and one Go module.
func packageMirror(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/npm/greeting":
		_, _ = fmt.Fprintf(w, `{"name": "greeting", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0":
			{"name": "greeting", "version": "1.0.0", "dist": {"tarball": "https://%s/npm/greeting.tgz"}}}}`, r.Host)
	case "/npm/greeting.tgz":
		compressed := gzip.NewWriter(w)
		archive := tar.NewWriter(compressed)
		for name, text := range map[string]string{"package.json": `{"name": "greeting", "version": "1.0.0"}`, "index.js": `module.exports = "from npm"`} {
			_ = archive.WriteHeader(&tar.Header{Name: "package/" + name, Mode: 0o644, Size: int64(len(text))})
			_, _ = io.WriteString(archive, text)
		}
		_, _ = archive.Close(), compressed.Close()
	case "/go/example.com/greeting/@v/v1.0.0.mod":
		_, _ = io.WriteString(w, "module example.com/greeting\n")
	case "/go/example.com/greeting/@v/v1.0.0.info":
		_, _ = io.WriteString(w, `{"Version": "v1.0.0"}`)
	case "/go/example.com/greeting/@v/v1.0.0.zip":
		archive := zip.NewWriter(w)
		file, _ := archive.Create("example.com/greeting@v1.0.0/greeting.go")
		_, _ = io.WriteString(file, "package greeting\nconst Text = `from go`\n")
		_ = archive.Close()
	default:
		http.NotFound(w, r)
	}
}

func TestNpmAndGoBuildThroughTheOwnersMirrorWithoutItsPassword(t *testing.T) {
	t.Parallel()
	mirror := newHost(t, http.HandlerFunc(packageMirror), workstation.LAN)
	goProgram, err := exec.LookPath("go")
	must(t, err)
	owner := newPerson(t)
	owner.sh(t, `echo "registry=https://me:hunter2@$1/npm/" >.npmrc; mkdir -p .config/go
		printf 'GOPROXY=https://me:hunter2@%s/go\nGOSUMDB=off\n' "$1" >.config/go/env
		echo "export PATH=$2:\$PATH NODE_EXTRA_CA_CERTS=$3" >>.bashrc`, mirror.name, filepath.Dir(goProgram), worldCA).ok()
	p := newFolder(t, owner)
	p.write("package.json", `{"dependencies": {"greeting": "1.0.0"}, "scripts": {"build": "node -p 'require(\"greeting\")'"}}`)
	p.write("go.mod", "module app\ngo 1.21\nrequire example.com/greeting v1.0.0\n")
	p.write("main.go", "package main\nimport \"example.com/greeting\"\nfunc main() { println(greeting.Text) }\n")
	p.provision().ok()

	p.ssh("npm install --no-audit && npm run build").ok().says("from npm")
	p.ssh("npm install --no-audit -g greeting && ls ~/.local/lib/node_modules").ok().says("greeting")
	p.sshCommand(owner, "go mod tidy && go build && ./app").timeout(3 * patience).run().ok().says("from go")
	p.ssh("env; grep -r hunter2 ~").lacks("hunter2")
	p.ssh("curl -sS http://registry.npmjs.org").says("agentuser allow")
	if strings.Contains(p.policyText(), "hunter2") {
		t.Error("the password is in the policy")
	}
}
