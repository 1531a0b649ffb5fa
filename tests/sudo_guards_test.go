package tests

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"agentuser/internal/model/system"
	"agentuser/internal/root/mounts"
	"agentuser/internal/sys/layout"
)

// unmirrored starts a script that runs as root on the sandbox's own mounts, as a
// program could that joins the namespace of sudo by itself.
const unmirrored = `python3 -c '
import os, socket, sys
s = socket.socket(socket.AF_UNIX); s.connect("` + system.SudoSocket + `")
users = socket.recv_fds(s, 4096, 2)[1][0]; os.set_inheritable(users, True)
os.execvp("nsenter", ["nsenter", f"--user=/proc/self/fd/{users}", "bash", "-c", sys.argv[1]])' `

// asEitherRoot runs a subtest with a script's two ways to be root.
func asEitherRoot(p *project, test func(t *testing.T, asRoot func(script string) result)) {
	t := p.t.(*testing.T)
	for name, start := range map[string]string{"sudo": "sudo bash -c ", "unmirrored": unmirrored} {
		t.Run(name, func(t *testing.T) {
			asRoot := func(script string) result {
				t.Helper()
				return p.on(t).ssh(start + "'" + strings.ReplaceAll(script, "'", `'\''`) + "'")
			}
			asRoot("id -u").prints("0")
			test(t, asRoot)
		})
	}
}

func newProjectWithSudo(t *testing.T, policy string) *project {
	t.Helper()
	p := newProject(t)
	p.setPolicy(policy + "\n[session]\nsudo = true\n")
	return p
}

func TestSudoReadsOnlyWhatAnybodyCan(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	// A disk of its own, unlike the workstation's overlay there, can be ID-mapped as /usr is.
	root.sh(t, `cp /usr/local/bin/agentuser /tmp/agentuser; mkdir -p /srv/local/bin /srv/local/share; mv /tmp/agentuser /srv/local/bin
		mount --bind /srv/local /usr/local; cd /usr/local/share
		echo public >public; echo secret >private; chmod 600 private
		echo secret >grouped; chmod 640 grouped
		mkdir -m 700 closed; echo secret >closed/file
		echo secret >/etc/site.conf; echo '# secret' >>/etc/login.defs; echo secret >/var/lib/site`).ok()
	root.agentuser(t, "setup").ok()
	p := newProjectWithSudo(t, "")
	alice.write(t, filepath.Join(alice.home(), "notes"), "secret\n")

	asEitherRoot(p, func(_ *testing.T, asRoot func(string) result) {
		asRoot("cd /usr/local/share; stat -c %U public private; cat public; echo more >>public").prints("root\nroot\npublic")
		asRoot("cd /usr/local/share; echo public >public").ok()
		for _, script := range []string{
			"cat private", "cat grouped", "cat closed/file", "ls closed",
			"chmod 644 private && cat private", "mv private moved && cat moved", "ln private linked && cat linked", "chmod 755 closed && cat closed/file",
		} {
			asRoot("cd /usr/local/share; " + script).fails("Permission denied").lacks("secret")
		}
		for _, path := range []string{"/etc/site.conf", "/var/lib/site", "/home/alice/notes", layout.Ledger, layout.Config, "/etc/sudoers"} {
			asRoot("cat " + path).fails("No such file")
		}
		asRoot("grep -rs -e alice: -e bob: -e '# secret' /etc/passwd /etc/shadow /etc/group /etc/login.defs").exits(1)
		asRoot("ls " + mounts.StagingDir).lacks("mirror")
		asRoot("cat /proc/1/environ /proc/1/mem").fails("Permission denied")
	})
	root.sh(t, "cat /usr/local/share/public").prints("public")

	inside := newFolder(t, alice)
	inside.provision().ok()
	root.sh(t, `mkdir /usr/local/app; mount --bind "$1" /usr/local/app`, inside.dir).ok()
	inside.setPolicy("[session]\nsudo = true\n")
	inside.ssh("true").fails("a project outside /usr")
	root.sh(t, "umount /usr/local/app").ok()

	root.sh(t, "mkdir /srv/unmapped; mount -t ramfs -o mode=777 none /srv/unmapped").ok()
	p.setPolicy("[files]\nwrite = ['/srv/unmapped']\n")
	p.ssh("touch /srv/unmapped/agents").ok()
	p.setPolicy("[files]\nwrite = ['/srv/unmapped']\n[session]\nsudo = true\n")
	p.ssh(unmirrored+"'touch /srv/unmapped/roots'").fails("Read-only", "while sudo is on")
}

func TestSudoLiftsNoCover(t *testing.T) {
	t.Parallel()
	p := newProjectWithSudo(t, "[files]\nhide = [\".env\", \"keys\"]\nprotect = [\"deploy.sh\", \".git/config\"]")
	p.write("deploy.sh", "true\n")
	p.gitInit()
	p.write(".env", "KEY=secret\n")
	p.write("keys/a", "secret\n")
	config := p.sh("cat .git/config").text()

	asEitherRoot(p, func(_ *testing.T, asRoot func(string) result) {
		asRoot("cat README").prints("hello")
		asRoot("cat .env; ls keys").prints("")
		for _, script := range []string{"umount .env", "umount -l keys", "mount --bind . /srv", "mount -o remount,rw deploy.sh"} {
			asRoot(script).exits(32)
		}
		asRoot("unshare --mount true").fails("Operation not permitted")
		for _, script := range []string{"rm .env", "mv .env moved", "mv keys moved", "mv .git moved", "rm .git/config"} {
			asRoot("setpriv --reuid " + p.account() + " --regid " + p.account() + " --clear-groups " + script).fails("busy")
			asRoot(script).exits(1)
		}
		asRoot("echo rm >>deploy.sh").fails("Read-only")
		asRoot("echo '[core]' >>.git/config").ok()
	})
	p.sh("cat .git/config").prints(config)

	session := p.sshCommand(alice, `sudo bash -c 'echo ready; read; cat .env README'`).start()
	session.expect("ready")
	p.sh("echo KEY=newer >.env.new; mv .env.new .env").ok()
	eventually(t, "the new file to be covered", func() bool {
		return root.sh(t, `for pid in $(pgrep -u "$1" agentuser-init); do test ! -s "/proc/$pid/root$2" || exit; done`, p.account(), p.path(".env")).status == 0
	})
	session.send("\n")
	session.wait().ok().says("hello").lacks("newer")
}

func TestSudoCannotMoveAProjectAwayFromItsCovers(t *testing.T) {
	t.Parallel()
	p := newFolder(t, alice)
	top := "/srv/" + p.name
	p.dir = top + "/app"
	root.sh(t, `mkdir -p "$1"; chown alice: "$1"`, p.dir).ok()
	p.provision().ok()
	p.setPolicy("[session]\nsudo = true\n")

	p.ssh("sudo mkdir " + top + "/other && sudo mv " + top + "/other " + top + "/moved").ok()
	p.ssh("sudo mv " + top + " /srv/moved").fails("busy")
}

func TestSudoLeavesInTheProjectOnlyWhatIsTheOwners(t *testing.T) {
	t.Parallel()
	p := newProjectWithSudo(t, "")
	p.ssh(`set -e; sudo sh -ec 'mkdir -m 700 made; touch made/file; chown -R nobody made; cp /bin/true program; ln -s made link'
		sudo -u nobody touch other; mkdir -m 777 open`).ok()

	asEitherRoot(p, func(t *testing.T, asRoot func(string) result) {
		asRoot("cp /bin/true /usr/local/bin/helper && chmod 6755 /usr/local/bin/helper && stat -c %a /usr/local/bin/helper").prints("6755")
		for _, script := range []string{"chmod u+s program", "chmod g+s program", "setpriv --reuid " + p.account() + " chmod u+s program"} {
			asRoot(script).fails("Operation not permitted")
		}
		// Whether or not these fail, the search below must find nothing.
		asRoot(`cp -a /usr/local/bin/helper copied; mv /usr/local/bin/helper moved; mkdir open/dir; touch open/file; chown 5:5 README
			setfacl -m u:5:r README; python3 -c 'import os; os.setxattr("program", "security.capability", bytes.fromhex("01000002" + "80" + "00" * 15))'`)
		p.on(t).sh(`find . ! -user alice -o ! -group alice -o -type f -perm /6000; getfacl -sn README; python3 -c 'import os; print(*os.listxattr("program"))'`).prints("")
	})
	p.sh("test -f made/file -a -f other -a -L link; rm -r ./*").ok()
}

func TestSudoInADraftBringsNoSetuidFileToTheProject(t *testing.T) {
	t.Parallel()
	p := newProjectWithSudo(t, "")
	p.gitInit()
	draft := p.draft("try")
	draft.ssh("sudo touch mirrored").ok()
	draft.ssh(unmirrored + "'mkdir dir && cp /bin/true dir/program && chmod 6755 dir/program && stat -c %U:%a dir/program'").prints("root:6755")
	p.sh("ls").prints("README")
	alice.agentuser(t, "draft", "apply", p.name, "try", "--yes").ok()
	p.sh("test -f mirrored -a -x dir/program; find . ! -user alice -o -type f -perm /6000").prints("")
}

func TestADraftsLayerStartsAsTheProjectsIs(t *testing.T) {
	t.Parallel()
	p := newProjectWithSudo(t, "")
	const look = "cd /usr/share; ls moved base-files; ls common-licenses"
	p.ssh("cd /usr/share && sudo mv common-licenses moved && sudo rm -r base-files && sudo mkdir base-files").ok()
	want := p.ssh(look).fails("No such file", "GPL").lacks("motd")
	p.draft("try").ssh(look).fails("No such file", want.stdout)
}

func TestSudoChangesNoRuleAndNoLimit(t *testing.T) {
	t.Parallel()
	allowed, refused := newHost(t, nil), newHost(t, nil)
	p := newProjectWithSudo(t, "[network]\nallow = [\""+allowed.name+"\"]\n[limits]\nprocesses = 200")

	asEitherRoot(p, func(_ *testing.T, asRoot func(string) result) {
		asRoot("curl -fsS https://" + allowed.name).prints("hello from " + allowed.name)
		asRoot("curl -fsS http://" + refused.name).fails("403")
		asRoot("ip route show default").says("default")
		for _, script := range []string{"ip route del default", "ip link add x type veth", "unshare --net true", "hostname other"} {
			r := asRoot(script)
			r.require(r.status != 0 && r.status != 127, "a refusal")
		}
		const limit = "$(ls /sys/fs/cgroup/pids.max /sys/fs/cgroup/pids/pids.max 2>/dev/null)"
		asRoot("cat " + limit).prints("200")
		asRoot("echo max >" + limit).fails("Read-only")
		asRoot("echo 1 >/proc/sys/net/ipv4/ip_forward").fails("Permission denied")
		asRoot("stat -c %U / && mkdir /made").fails("Read-only", "root")
		asRoot("mknod /run/disk b 8 0").fails("Operation not permitted")
		asRoot("python3 -c 'import socket; socket.create_server((\"\", 80))'").ok()
	})
	if len(refused.requests()) > 0 {
		t.Error("the refused host was reached")
	}
}

func TestSudoIsRefusedWhereItsIDsCouldReachTheProject(t *testing.T) {
	t.Parallel()
	p := newProject(t, "--ownership", "acl")
	p.ssh("true").ok()
	p.setPolicy("[session]\nsudo = true\n")
	p.ssh("true").fails("--ownership mapped")
}

func TestSudoGetsNoNamespacesOfItsOwn(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	alice.agentuser(t, "set", p.name, "session.nested", "true").ok()
	p.ssh("unshare --user true").ok()
	alice.agentuser(t, "set", p.name, "session.sudo", "true").fails("cannot both be on")
	p.setPolicy("[session]\nsudo = true\nnested = true\n")
	p.ssh("sudo unshare --user true").fails("Operation not permitted", "so nested is off")
}

func TestAProjectWithoutSudoHasNoneOfIt(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.ssh("awk '{ print $1, $2 }' /proc/self/uid_map; ls /.agentuser; grep -c -e fuse -e ' layer ' /proc/self/mountinfo; true").prints("0 0\nstaging\n0")
	if _, err := os.Stat(layout.Systems(p.name)); !os.IsNotExist(err) {
		t.Errorf("the project has a system folder: %v", err)
	}
}

func TestSudoOutlivesItsFileServer(t *testing.T) {
	t.Parallel()
	p := newProjectWithSudo(t, "")
	session := p.sshCommand(alice, "sudo cat README; read; sudo touch made").start()
	session.expect("hello")
	server := root.sh(t, `pgrep -u "$1" agentuser-mirro`, p.account()).text()
	root.run(t, "kill", "-KILL", server).ok()
	eventually(t, "the server to end", func() bool { return strings.HasPrefix(root.run(t, "ps", "-o", "stat=", server).stdout+"Z", "Z") })
	session.send("\n")
	session.wait().ok()
	p.sh("stat -c %U made").prints("alice")
	eventually(t, "no server to be left", func() bool { return root.sh(t, `pgrep -u "$1" agentuser-mirro`, p.account()).status == 1 })
}
