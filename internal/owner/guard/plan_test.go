package guard

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"agentuser/internal/sys/hint"
)

func TestCoversOfAPlainRepository(t *testing.T) {
	f := newFixture(t, "repo .; mkdir -p .claude a/b; touch .claude/settings.json a/b/key .env")
	f.cfg.Hide = []string{".env", "a/b/key", "missing/file"}
	before := f.sh("find . | sort")
	same(t, "covers", f.planned(), []string{
		"pin .claude", "read-only .claude/settings.json", "hide .env",
		"pin .git", "read-only .git/config", "read-only .git/hooks",
		"pin a", "pin a/b", "hide a/b/key",
	})
	same(t, "files", f.sh("find . | sort"), before)
}

func TestHideOutranksProtect(t *testing.T) {
	f := newFixture(t, "touch .mcp.json")
	f.cfg.Hide = []string{".mcp.json"}
	same(t, "covers", f.planned(), []string{"hide .mcp.json"})
}

func TestDraftOnlyHides(t *testing.T) {
	f := newFixture(t, "repo .; touch .env .mcp.json")
	f.cfg.Hide, f.cfg.HideOnly = []string{".env"}, true
	s := f.begin()
	same(t, "covers", f.covers, []string{"hide .env"})
	f.sh("touch .envrc .git/commondir")
	same(t, "notices", s.End(patience), nil)
}

func TestPolicyCanDropEitherGitCover(t *testing.T) {
	f := newFixture(t, "repo .; mkdir h; touch inc; git config core.hooksPath h; git config include.path ../inc")
	f.cfg.Protect = []string{gitHooks}
	same(t, "hooks only", f.planned(), []string{"pin .git", "read-only .git/hooks", "read-only h"})
	f.cfg.Protect = []string{gitConfig}
	same(t, "config only", f.planned(), []string{"pin .git", "read-only .git/config", "read-only inc"})
	f.cfg.Protect = nil
	same(t, "neither", f.planned(), nil)
}

func TestCoversFollowGitsSettings(t *testing.T) {
	for name, c := range map[string]struct {
		script string
		want   []string
	}{
		"hooksPath": {"mkdir -p tools/hooks; git config core.hooksPath tools/hooks",
			[]string{"pin tools", "read-only tools/hooks"}},
		"hooksPath in the home's settings": {"mkdir h; git config --global core.hooksPath h", []string{"read-only h"}},
		"hooksPath with a tilde":           {"mkdir h; git config core.hooksPath '~/p/h'", []string{"read-only h"}},
		"hooksPath through a parent":       {"mkdir x h; git config core.hooksPath x/../h", []string{"pin x", "read-only h"}},
		"hooksPath at the top":             {"touch pre-commit; git config core.hooksPath .", []string{"read-only pre-commit"}},
		"husky":                            {"mkdir -p .husky/_; git config core.hooksPath .husky/_", []string{"read-only .husky"}},
		"hook that is a link": {"mkdir bin; touch bin/check; ln -s ../../bin/check .git/hooks/pre-commit",
			[]string{"pin bin", "read-only bin/check"}},
		"hooks folder that is a link": {"mv .git/hooks h; ln -s ../h .git/hooks", []string{"read-only .git/hooks", "read-only h"}},
		"includes, nested and circular": {`mkdir conf h; git config includeIf.onbranch:other.path ../conf/a
			printf '[include]\npath=b\n' >conf/a; printf '[include]\npath=a\n[core]\nhooksPath=h\n' >conf/b`,
			[]string{"pin conf", "read-only conf/a", "read-only conf/b", "read-only h"}},
		"the home's settings live in the project": {"mv ~/.gitconfig dotfile; ln -s p/dotfile ~/.gitconfig", []string{"read-only dotfile"}},
		"config.worktree": {"mkdir h; git config extensions.worktreeConfig true; git config --worktree core.hooksPath h",
			[]string{"read-only .git/config.worktree", "read-only h"}},
		"git directory elsewhere in the tree": {"git init -q --separate-git-dir store",
			[]string{"read-only .git", "pin store", "read-only store/config", "read-only store/hooks"}},
		"embedded submodule": {"repo lib; git submodule -q add ./lib lib; rm .gitmodules",
			[]string{"pin lib", "pin lib/.git", "read-only lib/.git/config", "read-only lib/.git/hooks"}},
		"submodule no longer named": {"repo ../s; git submodule -q add ../s a/s; git commit -qm s; git submodule -q deinit a/s",
			[]string{"read-only .git/modules/a/s/config", "read-only .git/modules/a/s/hooks"}},
		"worktree inside": {"git worktree add -q wt", []string{"read-only wt/.git", "pin .git/worktrees/wt",
			"read-only .git/worktrees/wt/commondir", "read-only .git/worktrees/wt/gitdir"}},
		"worktree outside": {"git worktree add -q ../wt", []string{"read-only .git/worktrees/wt"}},
	} {
		t.Run(name, func(t *testing.T) { newFixture(t, "repo .; "+c.script).wantCovers(c.want...) })
	}
}

const withSubmodules = `repo ../inner; repo ../outer; git -C ../outer submodule -q add ../inner in; git -C ../outer commit -qm in
	repo .; git submodule -q add ../outer libs/out; git submodule -q update --init --recursive`

func TestSubmodulesAreCoveredWhateverTheAgentDidToItsOwnFiles(t *testing.T) {
	for _, tampering := range []string{"", "rm .gitmodules libs/out/.gitmodules .git/modules/libs/out/HEAD; touch .git/modules/libs/config"} {
		newFixture(t, withSubmodules+"\n"+tampering).wantCovers(
			"pin libs", "pin libs/out", "read-only libs/out/.git", "read-only libs/out/in/.git",
			"pin .git/modules", "pin .git/modules/libs", "pin .git/modules/libs/out",
			"hide .git/modules/libs/out/config", "read-only .git/modules/libs/out/hooks",
			"hide .git/modules/libs/out/modules/in/config")
	}
}

func TestCoversOfALinkedWorktree(t *testing.T) {
	f := newFixture(t, `repo ../main; git -C ../main worktree add -q ../p; git -C ../main worktree add -q ../other`)
	f.cfg.Project.GitCommonDir = f.cfg.Owner.Home + "/main/.git"
	same(t, "covers", f.planned(), []string{
		"read-only ~/main/.git/config", "read-only ~/main/.git/hooks",
		"pin ~/main/.git/worktrees", "read-only ~/main/.git/worktrees/other", "pin ~/main/.git/worktrees/p",
		"read-only ~/main/.git/worktrees/p/commondir", "read-only ~/main/.git/worktrees/p/gitdir",
		"read-only .git",
	})
	f.sh("git status") // its own commondir is still there
}

func TestLinksAreCoveredAndNeverFollowedOut(t *testing.T) {
	f := newFixture(t, `mkdir real ../out; touch real/settings.json real/env ../out/file
		ln -s real .claude; ln -s real/env .env; ln -s ../out/file .mcp.json; ln -s ../out away; ln -s loop loop
		ln -s real/none dangling; ln -s . self`)
	f.cfg.Hide = []string{".env", "loop"}
	f.cfg.Protect = append(f.cfg.Protect, "away/file", "dangling", "self")
	same(t, "covers", f.planned(), []string{
		"read-only .claude", "read-only .env", "read-only .mcp.json", "read-only away", "read-only dangling", "hide loop",
		"pin real", "hide real/env", "read-only real/settings.json", "read-only self",
	})
}

func TestSettingsAreReadWithTheOwnersAccess(t *testing.T) {
	f := newFixture(t, `repo .; mkdir h; printf '[core]\nhooksPath=h\n' >../inc; git config include.path ~/inc`)
	f.wantCovers("read-only h")
	inc := f.cfg.Owner.Home + "/inc"
	must(t, asRoot(func() error { return errors.Join(os.Chown(inc, 0, 0), os.Chmod(inc, 0o600)) }))
	same(t, "covers", f.planned(), []string{"pin .git", "read-only .git/config", "read-only .git/hooks"})
}

func TestSpecialFilesAreNotOpened(t *testing.T) {
	f := newFixture(t, `repo .; mkfifo .gitmodules .mcp.json pipe; printf '[include]\npath=../pipe\npath=/dev/zero\n' >>.git/config`)
	f.wantCovers("read-only pipe", "read-only .mcp.json")
}

func TestNoSessionStartsOnWhatCannotBeExamined(t *testing.T) {
	for name, c := range map[string]struct{ script, reason, next string }{
		"locked .git":     {"chmod 0 .git", "permission denied", "chmod u+rX"},
		"locked .claude":  {"mkdir -m 0 .claude", "permission denied", "chmod u+rX"},
		"huge settings":   {"truncate -s 1T .git/config.worktree", "too many", "agentuser edit p"},
		"endless modules": {"mkdir .git/modules; cd .git/modules; seq 21000 | xargs touch", "too many", "agentuser edit p"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, "repo .; "+c.script)
			_, err := f.watcher.Begin(f.cfg, f.apply)
			if err == nil || !strings.Contains(err.Error(), c.reason) || !strings.Contains(hint.Of(err), c.next) {
				t.Fatalf("got %v, then %q", err, hint.Of(err))
			}
			same(t, "applied", f.applied, 0)
			same(t, "watches left", len(f.watcher.watches), 0)
		})
	}
}

func TestSomeoneElsesLockedFolderIsNoObstacle(t *testing.T) {
	f := newFixture(t, "touch .mcp.json")
	must(t, os.Mkdir(f.cfg.Project.Dir+"/.claude", 0o700))
	same(t, "covers", f.planned(), []string{"read-only .mcp.json"})
}

func TestProtectedNamesWhatIsMissingToo(t *testing.T) {
	f := newFixture(t, "repo .; git config core.hooksPath tools/hooks; mkdir real; ln -s real .claude")
	paths, err := Protected(f.cfg.Project, f.cfg.Owner, f.cfg.Protect)
	must(t, err)
	same(t, "paths", paths, []string{".claude", ".claude/settings.json", ".git/config", ".git/config.worktree",
		".git/hooks", ".mcp.json", "real/settings.json", "tools/hooks"})
}

func TestRepositoriesAmongTheWritePathsAreCovered(t *testing.T) {
	f := newFixture(t, "cd ..; git init -q --bare remote; repo lib; mkdir cache; touch cache/config")
	home := f.cfg.Owner.Home
	f.cfg.Write = []string{home + "/remote", home + "/lib", home + "/cache", home + "/missing"}
	same(t, "covers", f.planned(), []string{
		"pin ~/lib/.git", "read-only ~/lib/.git/config", "read-only ~/lib/.git/hooks",
		"read-only ~/remote/config", "read-only ~/remote/hooks",
	})
}

func TestASecretInPlaceOfASubmodulesSettingsIsNotCopied(t *testing.T) {
	const config = ".git/modules/libs/out/config"
	for plant, cover := range map[string]string{
		"mv secret " + config:                 "read-only " + config,
		"ln -sf ../../../../secret " + config: "read-only secret",
	} {
		f := newFixture(t, withSubmodules+"; umask 077; echo TOKEN >secret")
		s := f.begin()
		f.awaitCover(plant, cover)
		s.End(0)
	}
}

func TestOnlyTheOwnersOwnSettingsLeadOutOfTheProject(t *testing.T) {
	const outside = `mkdir h; printf '[core]\nhooksPath=h\n' >../inc; repo .; `
	follows := func(f *fixture) bool { return slices.Contains(f.planned(), "read-only h") }
	for script, want := range map[string]bool{
		"git config include.path ~/inc":                                                  true,
		"git config -f ../first include.path inc; git config include.path ~/first":       true,
		"git config -f .git/config.worktree include.path ~/inc":                          false,
		"git config -f own include.path ~/inc; git config include.path ../own":           false,
		"git config -f own include.path ~/inc; git config --global include.path ~/p/own": false,
	} {
		same(t, script, follows(newFixture(t, outside+script)), want)
	}
	f := newFixture(t, outside+"git config include.path ~/inc")
	f.cfg.Project.NoRepository = true
	same(t, "in a repository that the agent may have made", follows(f), false)
}

func TestCoversDoNotTellWhichFoldersExistOutside(t *testing.T) {
	f := newFixture(t, `repo .; mkdir -p ../clients/acme; touch a b c d
		ln -s ../clients/acme/../../p/c to-c; ln -s ../clients/other/../../p/d to-d
		printf '[include]\npath=~/clients/acme/../../p/a\npath=~/clients/other/../../p/b\npath=../to-c\npath=../to-d\n' >.git/config.worktree`)
	f.wantCovers("read-only a", "read-only b", "read-only c", "read-only d")

	v := newView(&f.cfg, nil)
	defer v.close()
	makePlan(v, findRepos(v))
	clients := f.cfg.Owner.Home + "/clients"
	same(t, "looked up", v.found[clients] != nil, false)
	v.trust(clients)
	same(t, "looked up on the owner's word", v.found[clients] != nil, true)
}
