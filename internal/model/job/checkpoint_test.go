package job

import (
	"strings"
	"testing"

	"agentuser/internal/model/control"
)

func TestWhichSessionsGetACheckpoint(t *testing.T) {
	auto := Checkpoints{When: Auto, Agents: []string{"claude", "gemini"}}
	for line, want := range map[string]bool{
		"claude": true, "cd src && ~/.local/bin/claude -p 'fix it'": true, `bash -lc "gemini"`: true, "npx @anthropic-ai/claude-code@latest": true,
		"true": false, "cat ~/.claude/CLAUDE.md": false, "scp -t .": false, "ls claude.txt": false, "": false,
	} {
		for _, l := range []control.Launch{{Line: []byte(line)}, {Argv: control.Words(strings.Fields(line)...)}} {
			if auto.Wanted(l) != want {
				t.Errorf("%q: want %v", line, want)
			}
		}
	}
	terminal := control.Launch{Terminal: new(control.Terminal)}
	if !auto.Wanted(terminal) || (Checkpoints{When: Never}).Wanted(terminal) || !(Checkpoints{When: Always}).Wanted(control.Launch{SFTP: true}) {
		t.Error("the policy is not followed")
	}
}
