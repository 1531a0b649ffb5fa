package tests

import (
	"fmt"
	"net/http/cgi"
	"testing"
)

// gitNoLocks fails if git left a lock file below the folder.
func gitNoLocks(p *project) {
	p.t.Helper()
	p.sh("find . -name '*.lock' -o -name gc.pid").prints("")
}

// gitAddSubmodule gives a repository the submodule lib, which has two commits.
func gitAddSubmodule(p *project) {
	p.t.Helper()
	lib := newFolder(p.t, p.owner)
	lib.gitInit()
	lib.sh("echo more >>README; git commit -qam second").ok()
	p.sh("git -c protocol.file.allow=always submodule -q add " + lib.dir + " lib; git commit -qm lib").ok()
}

func TestGitEverydayWork(t *testing.T) {
	inBothModes(t, func(_ *testing.T, p *project, provision func() result) {
		p.gitInit()
		provision()
		p.ssh(`set -e
			git switch -qc topic; echo a >a; git add a; git commit -qm a
			git switch -q main; echo b >>README; git stash -q; git stash pop -q; git commit -qam b
			git rebase -q main topic; git switch -q main; git merge -q --ff-only topic
			git tag -am v1 v1; git gc -q; git worktree add -q wt topic; git worktree remove wt
			git status --short`).ok().prints("").lacks("error", "agentuser")
		gitNoLocks(p)
		p.sh("git fsck --no-dangling; git commit -q --allow-empty -m owner; git log --format=%s | xargs").prints("owner a b first")
		p.ssh("git commit -q --allow-empty -m again").ok()
	})
}

func TestGitOnBothSidesTrustsOneIndex(t *testing.T) {
	inBothModes(t, func(_ *testing.T, p *project, provision func() result) {
		p.sh("touch -d yesterday README").ok() // git never trusts the entry of a file as new as its index
		p.gitInit()
		provision()
		const look = "git status --short; git ls-files --debug"
		index := p.sh(look).text()
		p.ssh(look).prints(index)
		p.ssh("echo HELLO >README; git status --short").prints("M README")
	})
}

func TestGitCommitsCarryTheOwnersName(t *testing.T) {
	t.Parallel()
	p := newFolder(t, newPerson(t))
	p.sh("git config --global user.name 'Zoë \"Z\" #1'; git config --global user.email z@example.com; git init -q").ok()
	p.provision().ok()
	p.ssh("git add . && git commit -qm first && git log --format='%an <%ae>'").prints(`Zoë "Z" #1 <z@example.com>`)
}

func TestGitInitWorksInside(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.ssh("git init -q && git remote add origin https://example.com/x").ok().says(".git/config changed")
	p.ssh("git remote remove origin").fails("config")
}

func TestGitInitialisedSubmodulesWork(t *testing.T) {
	inBothModes(t, func(_ *testing.T, p *project, provision func() result) {
		p.gitInit()
		gitAddSubmodule(p)
		provision()
		p.ssh(`set -e
			git -C lib checkout -q HEAD~; git submodule -q update --init --recursive; git -C lib log -1 --format=%s
			cd lib; git switch -qc work; echo x >new; git add new; git -c user.name=A -c user.email=a@example.com commit -qm third
			cd ..; git commit -qam bump; git checkout -q HEAD~; git submodule -q update; test ! -e lib/new
			git checkout -q main; git submodule -q update; git status --short`).ok().prints("second").lacks("agentuser")
		gitNoLocks(p)
		p.sh("git -C lib log -1 --format=%s; git -C lib config core.worktree").prints("third\n../../../lib")
	})
}

func TestGitPushesToALocalRemoteWhoseHooksStayTheOwners(t *testing.T) {
	inBothModes(t, func(_ *testing.T, p *project, provision func() result) {
		remote := p.dir + ".git"
		p.gitInit()
		p.sh("git init -q --bare " + remote + "; git remote add origin " + remote + "; git push -q origin main:theirs").ok()
		provision()
		p.setPolicy(fmt.Sprintf("[files]\nwrite = [%q]\n", remote))
		p.ssh("git switch -q theirs && git switch -qc topic && git commit -q --allow-empty -m pushed && git push -q").ok().lacks("error")
		p.sh("git -C " + remote + " log -1 --format=%s topic").prints("pushed")
		p.ssh("touch " + remote + "/hooks/pre-receive").fails("Read-only")
	})
}

func TestGitPushesToAnAllowedRemote(t *testing.T) {
	t.Parallel()
	served := t.TempDir()
	root.sh(t, `git init -q --bare "$1/r.git"; git -C "$1/r.git" config http.receivepack true`, served).ok()
	host := newHost(t, &cgi.Handler{
		Path: "/usr/bin/git", Args: []string{"http-backend"},
		Env: []string{"GIT_PROJECT_ROOT=" + served, "GIT_HTTP_EXPORT_ALL=1"},
	})
	p := newFolder(t, alice)
	p.gitInit()
	p.sh("git remote add origin https://" + host.name + "/r.git").ok()
	p.provision().ok()
	p.ssh("git push -q").fails("unable to access")
	alice.agentuser(t, "allow", p.name, host.name).ok()
	p.ssh("git push -q && git pull -q origin main").ok()
	root.run(t, "git", "-C", served+"/r.git", "log", "--format=%s", "main").prints("first")
}

func TestGitConfigWritesFailCleanlyAndHaveWaysOut(t *testing.T) {
	t.Parallel()
	p := newFolder(t, alice)
	p.gitInit()
	p.provision().ok()
	p.ssh("git remote add up /tmp/up").fails("could not write config file")
	gitNoLocks(p)

	p.ssh("git init -q --bare /tmp/up && git config --global remote.up.url /tmp/up && git push -q up").ok()
	p.ssh("git push -q -u up main; git branch old; git branch -qd old; git branch --format='%(refname:short)'").prints("main")
	gitNoLocks(p)

	p.setPolicy("[files]\nprotect = ['.git/hooks']\n")
	p.ssh("git remote add other /tmp/other").ok().says(".git/config changed")
}

func TestGitCommitsInALinkedWorktree(t *testing.T) {
	inBothModes(t, func(t *testing.T, p *project, provision func() result) {
		main := newFolder(t, alice)
		main.gitInit()
		p.sh("rm README").ok()
		main.sh("git worktree add -q -b topic " + p.dir + "; git worktree add -q -b third " + p.dir + "-third").ok()
		provision()

		p.ssh("echo x >new && git add new && git commit -qm inside && git gc -q").ok().lacks("agentuser", "error")
		p.ssh("ls -A " + main.dir).prints(".git")
		for _, path := range []string{".git", main.dir + "/.git/config", main.dir + "/.git/hooks/pre-commit", "$(git rev-parse --git-dir)/commondir"} {
			p.ssh("echo x >>" + path).fails("Read-only")
		}
		p.ssh("git worktree prune; true").ok()
		main.sh("git log -1 --format=%s topic; git -C " + p.dir + "-third status --short").ok().prints("inside")

		p.deprovision().ok()
		main.sh("getfacl -Rs .; find . ! -user alice").prints("")
	})
}
