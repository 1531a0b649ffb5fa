package seed

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"agentuser/internal/model/seeding"
)

func furnish(t *testing.T, script string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "bash", "-ec", `file() { mkdir -p "$(dirname "$1")"; printf %s "$2" >"$1"; }; `+script)
	cmd.Dir = t.TempDir()
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return cmd.Dir
}

func wantFiles(t *testing.T, b seeding.Bundle, want map[string]string, notes ...string) {
	t.Helper()
	got := map[string]string{}
	for _, f := range b.Files {
		got[f.Path] = strings.Join(strings.Fields(string(f.Data)), " ")
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
	for _, note := range notes {
		if !strings.Contains(strings.Join(b.Notes, "\n"), note) {
			t.Errorf("no %q in %q", note, b.Notes)
		}
	}
}

func TestInstructionsAndPreferencesComeButNoCredentialsOrHistory(t *testing.T) {
	home := furnish(t, `
		file dotfiles/claude.md 'be brief'; mkdir .claude; ln -s ../dotfiles/claude.md .claude/CLAUDE.md
		file .claude/skills/a/SKILL.md skill; file .agents/skills/b/SKILL.md shared
		for f in .claude/{.credentials.json,history.jsonl,projects/x} .codex/auth.json .gemini/oauth_creds.json .claude/skills/a/{.env,token.txt}; do file $f SECRET; done
		file .claude/settings.json $'\xef\xbb\xbf''{"model": "m", "env": {"K": "SECRET"}, "permissions": {"deny": ["x"], "allow": ["SECRET"]}}'
		file .claude.json '{"primaryApiKey": "SECRET"}'
		file .codex/config.toml $'model = "m"\r\nsandbox_mode = "read-only"\r\n[mcp_servers.a]\r\nenv.K = "SECRET"'
		file .gemini/settings.json $'{ // SECRET\n "ui": {"theme": "a\\"//b"} /* "x" */, "mcpServers": "SECRET" }'
		file .npmrc $'@x:registry=https://a:SECRET@x.example/\n//x.example/:_authToken=SECRET'`)
	wantFiles(t, Collect(home, nil), map[string]string{
		".claude/CLAUDE.md": "be brief", ".claude/skills/a/SKILL.md": "skill", ".agents/skills/b/SKILL.md": "shared",
		".claude/settings.json": `{ "model": "m", "permissions": { "deny": [ "x" ] } }`,
		".codex/config.toml":    `model = 'm'`,
		".gemini/settings.json": `{ "ui": { "theme": "a\"//b" } }`,
		".npmrc":                "@x:registry=https://x.example/",
	}, "token.txt to the agent's home: it looks like credentials")
}

func TestSettingsInUTF16NeedAMark(t *testing.T) {
	home := furnish(t, `mkdir .claude .codex
		echo '{"model": "m"}' | iconv -t UTF-16 >.claude/settings.json
		echo 'model = "m"' | iconv -t UTF-16LE >.codex/config.toml`)
	wantFiles(t, Collect(home, nil), map[string]string{".claude/settings.json": `{ "model": "m" }`},
		"config.toml to the agent's home: line 1 is not UTF-8 text, so save the file as UTF-8")
}

func TestLinksToCredentialsTheHomeOrAProjectAreNotFollowed(t *testing.T) {
	home := furnish(t, `
		file .ssh/config SECRET; file diary SECRET; file .claude/projects/log SECRET; file .claude/skills/ok fine
		file .claude/skills/pasted '-----BEGIN PRIVATE KEY-----'
		mkdir proj; ln -s ../diary proj/CLAUDE.md; ln -s ../proj/CLAUDE.md .claude/CLAUDE.md
		cd .claude/skills; ln -s ../../.ssh a; ln -s ../.. b; ln -s ../projects c`)
	wantFiles(t, Collect(home, []string{home + "/proj"}), map[string]string{".claude/skills/ok": "fine"},
		"leads into a project", "whole home", "skills/a to", "skills/c to", "private key")
}

func TestOddAndLargeInputIsBounded(t *testing.T) {
	home := furnish(t, `file .claude/settings.json '{"k": SECRET'; file .claude/skills/ok fine; cd .claude
		mkfifo CLAUDE.md; truncate -s 1T skills/big; mkdir agents; ln -s . agents/a; ln -s . agents/b; ln -s . agents/c`)
	if b := Collect(home, nil); len(b.Notes) != seeding.MostNotes || strings.Contains(fmt.Sprint(b.Notes), "SECRET") {
		t.Errorf("got %q", b.Notes)
	}
	if err := os.RemoveAll(home + "/.claude/agents"); err != nil {
		t.Fatal(err)
	}
	wantFiles(t, Collect(home, nil), map[string]string{".claude/skills/ok": "fine"}, "syntax is wrong", "not a regular file", "larger than 1 MiB")

	b := Collect(furnish(t, `mkdir -p .claude/skills; truncate -s 1M .claude/skills/{1..17}`), nil)
	if len(b.Files) != 16 || !strings.Contains(fmt.Sprint(b.Notes), "16 MiB in all") {
		t.Errorf("got %d files and %q", len(b.Files), b.Notes)
	}
}
