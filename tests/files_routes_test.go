package tests

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"agentuser/internal/root/store"
)

// These tests reach a project by other routes than its own sandbox.

// newFolderAt is newFolder in a place of the test's choosing.
func newFolderAt(t *testing.T, owner person, dir string) *project {
	t.Helper()
	p := newFolder(t, owner)
	root.sh(t, `make() { [ -d $2 ] || { make $1 "$(dirname $2)"; install -d -o $1 -g $1 $2; }; }; make $1 "$(dirname $3)"; mv $2 $3`, string(owner), p.dir, dir).ok()
	p.dir = dir
	return p
}

// newGuarded provisions a repository at dir that has a hidden and a protected file.
func newGuarded(t *testing.T, owner person, dir string) *project {
	t.Helper()
	p := newFolderAt(t, owner, dir)
	p.gitInit()
	p.write("conf/.env", "s3cret\n")
	p.write(".mcp.json", "{}\n")
	p.provision().ok()
	p.setPolicy("[files]\nhide = ['conf/.env']\n")
	return p
}

func TestAProjectsListsApplyInEverySandboxThatReachesIt(t *testing.T) {
	inBothModes(t, func(t *testing.T, p *project, provision func() result) {
		parent := alice.home() + "/" + unique("src")
		lib := newGuarded(t, alice, parent+"/group/lib")
		provision()
		read := fmt.Sprintf("cat %s/conf/.env", lib.dir)
		for _, grant := range []string{lib.dir, parent, lib.dir + "/conf", lib.dir + "/conf/.env"} {
			for _, key := range []string{"read", "write"} {
				p.setPolicy(fmt.Sprintf("[files]\n%s = [%q]\n", key, grant))
				p.ssh(read).prints("")
				p.draft("d").ssh(read).prints("")
			}
		}

		p.setPolicy(fmt.Sprintf("[files]\nwrite = [%q]\nprotect = []\n", parent))
		p.ssh("cd " + lib.dir + "; echo more >>README && echo x >.envrc").ok().says(lib.dir + "/.envrc changed")
		for _, protected := range []string{".mcp.json", ".git/config", ".git/hooks/pre-commit"} {
			p.ssh("echo x >>" + lib.path(protected)).fails("Read-only")
		}
		for _, dir := range []string{lib.dir, parent + "/group", lib.path("conf")} {
			p.ssh("mv " + dir + " " + parent + "/moved").fails("busy")
		}
		session := holdShell(p)
		lib.sh("sed -i s/s3cret/n3w/ conf/.env").ok()
		eventually(t, "the new file to be hidden", func() bool { return session.do(read) == "" })
		session.end()

		p.setPolicy(fmt.Sprintf("[files]\nwrite = [%q]\n", lib.path(".git/hooks")))
		p.ssh("touch " + lib.path(".git/hooks/pre-commit")).fails("Read-only")

		p.setPolicy(fmt.Sprintf("[files]\nwrite = [%q]\n", lib.dir))
		lib.setPolicy("nonsense")
		p.ssh("ls "+lib.dir).prints("").says("shows empty", lib.name)
		lib.setPolicy("[files]\nprotect = []\n") // the control
		p.ssh(read + "; echo x >>" + lib.path(".mcp.json")).prints("n3w")
	})
}

func TestAWorktreeKeepsItsGitUnderTheListsOfItsMainCheckout(t *testing.T) {
	t.Parallel()
	main, linked := newGuarded(t, alice, alice.home()+"/"+unique("main")), newFolder(t, alice)
	main.sh("echo s3cret >.git/token; rm -r " + linked.dir + "; git worktree add -q " + linked.dir).ok()
	linked.provision().ok()
	linked.ssh("cat " + main.path(".git/token")).prints("s3cret")
	main.setPolicy("[files]\nhide = ['.git/token']\nprotect = ['.git/config', '.git/hooks', '.mcp.json']\n")
	session := holdShell(linked)
	if got := session.do("cat " + main.path(".git/token") + "; git commit -q --allow-empty -m second"); got != "" {
		t.Errorf("got %q", got)
	}
	main.write(".envrc", "the owner's, and out of the agent's reach\n")
	session.end().lacks("agentuser")
}

func TestListsApplyThroughBindMountsAndTheSystemFolders(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	own, others := newGuarded(t, alice, "/usr/local/src/own"), newGuarded(t, bob, "/usr/local/src/others")
	lib, p := newGuarded(t, alice, "/home/alice/lib"), newProject(t)
	p.ssh("cat /usr/local/src/own/{README,conf/.env}; ls /usr/local/src/others").prints("hello")
	own.ssh("cat README conf/.env").prints("hello")

	root.sh(t, `install -d -o alice /srv/view; mkdir /srv/view/{all,part} /usr/local/share/lib
		mount --bind /home/alice/lib /srv/view/all; mount --bind /home/alice/lib/conf /srv/view/part; mount --bind /home/alice/lib /usr/local/share/lib`).ok()
	const read = "cat /srv/view/all/conf/.env /srv/view/part/.env /usr/local/share/lib/conf/.env /usr/local/src/*/conf/.env"
	p.setPolicy("[files]\nread = ['/srv/view']\nwrite = ['/srv/view/all']\n")
	p.ssh(read).prints("")
	p.ssh("echo x >/srv/view/all/.mcp.json").fails("Read-only")
	lib.setPolicy("[files]\nhide = ['conf/.env']\nread = ['/srv/view']\n")
	lib.ssh(read).prints("")

	for _, each := range []*project{own, others, lib} { // the control
		each.setPolicy("")
	}
	p.ssh(read).prints(strings.Repeat("s3cret\n", 5))
}

func TestAHiddenFileStaysHiddenBeneathAFolderThatOutlivesItsSession(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	for _, parent := range []string{"/home/alice/src", "/usr/local/src"} {
		p := newGuarded(t, alice, parent+"/p")
		p.write("give.py", `
import os, socket
s = socket.socket(socket.AF_UNIX); s.connect("/tmp/socket")
socket.send_fds(s, [b"x"], [os.open("..", os.O_RDONLY)])
`)
		p.write("take.py", `
import os, socket
s = socket.socket(socket.AF_UNIX); s.bind("/tmp/socket"); s.listen(); print("ready", flush=True)
folder = socket.recv_fds(s.accept()[0], 1, 1)[1][0]
input()
for name in "beside", "p/conf/.env":
    print(name, os.read(os.open(name, os.O_RDONLY, dir_fd=folder), 99), flush=True)
`)
		root.write(t, parent+"/beside", "reached")
		p.setPolicy("[files]\nhide = ['conf/.env']\nread = ['~/src']\n")
		taker := p.sshCommand(alice, "/usr/bin/python3 take.py").start()
		taker.expect("ready")
		p.ssh("/usr/bin/python3 give.py").ok()
		eventually(t, "the giver's sandbox to be gone", func() bool { return strings.Count(p.processes(), "__init") == 1 })
		p.ssh("true").ok() // its namespace ends a moment after its init
		taker.send("\n")
		taker.wait().says("beside b'reached'").lacks("s3cret")
	}
}

func TestAnotherPersonsProjectIsGuardedAndCannotStopASession(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	p, bobs := newProject(t), newGuarded(t, bob, "/usr/local/src/bob/a/app")
	root.sh(t, "cd /usr/local/src/bob; mv a b; ln -s b a; chmod 700 .").ok()
	p.ssh("true").ok()
	root.sh(t, "cd /usr/local/src/bob; rm a; mv b a; chmod 755 .; chmod -R o+w a").ok()

	p.setPolicy(fmt.Sprintf("[files]\nwrite = [%q]\nprotect = []\n", bobs.dir))
	p.ssh("cd " + bobs.dir + "; cat conf/.env; echo .. >.git/commondir").prints("").says("commondir would have given git")
	bobs.sh("mkdir .git/modules; cd .git/modules; seq 20001 | xargs touch").ok()
	p.ssh("ls "+bobs.dir).prints("").says("shows empty", "too many")
	bobs.sh("rm -r .git/modules").ok()

	session := holdShell(p)
	bobs.sh("chmod o-r .").ok()
	session.wait().fails("could not be kept covered")
	bobs.sh("chmod o+r .").ok()

	record := store.Path(bobs.name)
	root.sh(t, "cp $1 /root/record; echo damaged >$1", record).ok()
	newProject(t)
	p.ssh("ls " + bobs.dir).prints("")
	root.run(t, "cp", "/root/record", record).ok()
	p.ssh("ls " + bobs.dir).ok().says("README")
}

func TestARepositoryStaysProtectedWhenItsWorktreeIsOutOfSight(t *testing.T) {
	t.Parallel()
	p, linked, main := newProject(t), newFolder(t, bob), newFolderAt(t, bob, "/srv/"+unique("repos")+"/main")
	main.gitInit()
	main.sh("rm -r " + linked.dir + "; git worktree add -q " + linked.dir + "; chmod -R o+w ..").ok()
	p.setPolicy(fmt.Sprintf("[files]\nwrite = [%q]\n", filepath.Dir(main.dir)))
	write := "true >>" + main.path(".git/config")
	p.ssh(write).ok()
	linked.provision().ok()
	p.ssh(write).fails("Read-only")
}
