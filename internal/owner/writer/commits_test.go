package writer

import (
	"os/exec"
	"path/filepath"
	"testing"

	"agentuser/internal/sys/git"
	"agentuser/internal/sys/tree"
)

// draftAndStage makes a repository whose branch "draft" is one commit ahead of the
// current one, and then runs stage in it.
func draftAndStage(t *testing.T, draft, stage string) *commits {
	t.Helper()
	t.Setenv("GIT_CONFIG_GLOBAL", "/dev/null")
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", `
		git init -q -b main; git config user.name a; git config user.email a@example.com
		mkdir d; echo 1 | tee f g d/x; git add -A; git commit -qm first
		git checkout -qb draft; `+draft+`; git add -A; git commit -qm second
		git checkout -q main; rm -r .git/logs; `+stage)
	cmd.Dir = t.TempDir()
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	project, err := tree.OpenPath(cmd.Dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { project.Close() })
	c := &commits{repo: git.Repo{Dir: filepath.Join(cmd.Dir, ".git")}, project: project}
	if c.tip, err = c.repo.Commit(t.Context(), "draft"); err != nil {
		t.Fatal(err)
	}
	return c
}

func TestTheBranchStaysOnlyIfStagedChangesAreInTheWay(t *testing.T) {
	const inTheWay = "you have staged changes to the same files"
	for name, c := range map[string]struct{ draft, stage, reason string }{
		"nothing staged":      {"echo 2 >f", "true", ""},
		"another file":        {"echo 2 >d/x", "echo 3 >d/y; git add d", ""},
		"the same change":     {"echo 2 >f", "echo 2 >f; git add f", ""},
		"another change":      {"echo 2 >f", "echo 3 >f; git add f", inTheWay},
		"a staged removal":    {"echo 2 >f", "git rm f", inTheWay},
		"a drafted removal":   {"rm f", "echo 3 >f; git add f", inTheWay},
		"an intent to add":    {"echo 2 >n", "echo 3 >n; git add -N n", inTheWay},
		"a file for a folder": {"mkdir n; echo 2 >n/a", "echo 3 >n; git add n", inTheWay},
		"a folder for a file": {"echo 2 >n", "mkdir n; echo 3 >n/a; git add n", inTheWay},
	} {
		t.Run(name, func(t *testing.T) {
			draft := draftAndStage(t, c.draft, c.stage)
			if _, reason, err := draft.forward(t.Context(), false); reason != c.reason || err != nil {
				t.Errorf("got %q, %v, want %q", reason, err, c.reason)
			}
			if head, err := draft.repo.Commit(t.Context(), "HEAD"); (head == draft.tip) != (c.reason == "") || err != nil {
				t.Errorf("HEAD is %s, %v, and the draft is %s", head, err, draft.tip)
			}
		})
	}
}

func TestALockedIndexIsNotBlamedOnStagedChanges(t *testing.T) {
	draft := draftAndStage(t, "echo 2 >f", "touch .git/index.lock")
	if _, reason, err := draft.forward(t.Context(), false); reason != "" || err == nil {
		t.Errorf("got %q, %v", reason, err)
	}
}
