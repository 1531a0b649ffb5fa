package tests

import (
	"context"
	"os"
	"strings"
	"syscall"
	"testing"

	"agentuser/internal/admin/provision"
	"agentuser/internal/model/api"
	"agentuser/internal/model/control"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/osthread"
	"agentuser/internal/sys/wire"
	"agentuser/tests/workstation"
)

// machineState describes all that provisioning could change.
func machineState(t testing.TB) string {
	t.Helper()
	return root.sh(t, `cat /etc/passwd /etc/group; getfacl -Rsp /home /srv 2>/dev/null || true
		find /etc/agentuser /var/lib/agentuser /etc/ssh -type f -exec md5sum {} + -o -print 2>&1 | sort`).text()
}

func TestBadInputToProvisionNamesTheCauseAndChangesNothing(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	alice.sh(t, `mkdir -p good nest/taken/inner .ssh .config 'My App' $'new\nline'; touch file`).ok()
	bob.sh(t, `mkdir his; ln -s /home/alice/good /tmp/bobs-link`).ok()
	root.sh(t, `useradd agent-human; groupadd agent-group; mkdir /srv/ram /srv/nobodys; mount -t ramfs none /srv/ram; chown alice /srv/ram
		mkdir /srv/homes; ln -s homes /srv/users; useradd -md /srv/users/dora dora; chown 4242 /srv/nobodys
		agentuser provision taken --dir /home/alice/nest/taken`).ok()
	must(t, os.WriteFile(layout.Policy("typo"), []byte("[network]\nalow = []\n"), 0o600))
	before := machineState(t)

	for _, c := range []struct {
		args   string // separated by |
		status int
		says   []string
	}{
		{"My App", 1, []string{"not a valid name", "provision my-app --dir 'My App'"}},
		{"../Etc", 1, []string{"not a valid name", "would do: etc"}},
		{strings.Repeat("x", 27), 1, []string{"1 to 26", "would do: " + strings.Repeat("x", 26) + "\n"}},
		{"", 1, []string{"not a valid name"}},
		{"human|--dir|good", 1, []string{"is taken", "agent-human", "provision human-2"}},
		{"group|--dir|good", 1, []string{"is taken", "provision group-2"}},
		{"taken|--dir|good", 1, []string{"is taken", "/home/alice/nest/taken", "provision taken-2 --dir /home/alice/good"}},
		{"taken|--owner|bob", 1, []string{"agentuser transfer taken bob"}},
		{"absent", 1, []string{"no folder absent", "--dir"}},
		{"x|--dir|absent", 1, []string{"/home/alice/absent does not exist"}},
		{"x|--dir|file", 1, []string{"not a folder"}},
		{"x|--dir|", 2, []string{"--dir is empty"}},
		{"x|--dir|new\nline", 1, []string{"control characters"}},
		{"alice", 1, []string{"home folder of alice"}},
		{"x|--dir|/home/bob", 1, []string{"home folder of bob"}},
		{"x|--dir|/srv/homes|--owner|root", 1, []string{"holds the home folder of dora"}},
		{"x|--dir|/|--owner|root", 1, []string{"system folder"}},
		{"x|--dir|/etc/ssh|--owner|root", 1, []string{"system folder"}},
		{"x|--dir|/var/lib/agentuser/homes|--owner|root", 1, []string{"system folder"}},
		{"x|--dir|.ssh", 1, []string{"credentials"}},
		{"x|--dir|.config", 1, []string{"credentials"}},
		{"x|--dir|nest/taken", 1, []string{"already the folder of the project taken"}},
		{"x|--dir|nest/taken/inner", 1, []string{"overlaps", "the project taken"}},
		{"x|--dir|nest", 1, []string{"overlaps", "the project taken"}},
		{"x|--dir|/srv/ram", 1, []string{"without POSIX ACLs", "NFS", "git clone /srv/ram /srv/x"}},
		{"x|--dir|/tmp/bobs-link", 1, []string{"belongs to bob", "/home/alice/good"}},
		{"x|--dir|/srv/nobodys", 1, []string{"belongs to 4242", "chown"}},
		{"good|--owner|nemo", 1, []string{`"nemo"`, "not known"}},
		{"good|--owner|agent-taken", 1, []string{"cannot own a project"}},
		{"good|--allow|*.com", 1, []string{"*.com"}},
		{"good|--allow|@nosuch", 1, []string{"@nosuch"}},
		{"good|--ownership|maped", 2, []string{"auto, mapped or acl"}},
		{"good|extra", 2, []string{"Usage"}},
		{"typo|--dir|good", 1, []string{"typo.toml:2", "alow", "allow"}},
	} {
		t.Run(c.args, func(t *testing.T) {
			alice.run(t, append([]string{"sudo", "agentuser", "provision"}, strings.Split(c.args, "|")...)...).exits(c.status).says(c.says...)
			wantSame(t, "the machine", before, machineState(t))
		})
	}
	root.agentuser(t, "deprovision", "human", "--yes").fails("no such project")
	wantSame(t, "the machine", before, machineState(t))
	alice.run(t, "sudo", "agentuser", "provision", "good").ok()
}

func TestProvisionOnAMachineThatIsNotReadyChangesNothing(t *testing.T) {
	t.Parallel()
	if !aloneOn(t, workstation.Options{Product: true, WritableUsr: true}) {
		return
	}
	p := newFolder(t, alice)
	root.sh(t, `mkdir /etc/agentuser; printf '[ceiling]\nmodez = []\n' >/etc/agentuser/config.toml`).ok()
	before := machineState(t)
	p.provision().fails("config.toml:2", "modes")
	wantSame(t, "the machine", before, machineState(t))

	root.sh(t, `rm -r /etc/agentuser; mv /usr/bin/bwrap /usr/bin/bwrap.away`).ok()
	before = machineState(t)
	p.provision().fails("bwrap) is not installed", "apt-get install bubblewrap")
	alice.agentuser(t, "doctor").exits(1).says("apt-get install bubblewrap")
	wantSame(t, "the machine", before, machineState(t))
	root.run(t, "mv", "/usr/bin/bwrap.away", "/usr/bin/bwrap").ok()
	p.provision().ok()
}

func TestProvisionKeepsToTheAdminsConfiguration(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	writeConfig(t, `
accounts.first_uid = 80000
defaults.network.allow = ["mirror.example"]
[ceiling]
projects_per_person = 1
denied_hosts = ["*.pastebin.example"]
`)
	first, second := newFolder(t, alice), newFolder(t, alice)
	first.provision("--allow", "www.pastebin.example").fails("pastebin.example")
	first.provision().ok().says("uid 80000", "mirror.example")
	first.provision().ok()
	second.provision().fails("limit of projects per person", "projects_per_person")
	newFolder(t, bob).provision().ok()
	first.deprovision().ok()
	second.provision().ok()
}

// controlClientOf connects as uid, to make requests that the command line would not.
func controlClientOf(uid uint32) control.Client {
	return control.Client{Connect: func(ctx context.Context) (conn *wire.Conn, err error) {
		err = osthread.Run(func() error {
			if _, _, errno := syscall.RawSyscall(syscall.SYS_SETRESUID, uintptr(uid), uintptr(uid), 0); errno != 0 {
				return errno
			}
			conn, err = api.Dial().Connect(ctx)
			return err
		})
		return conn, err
	}}
}

func TestTheAdminsGroupProvisionsItsOwnFoldersWithoutSudo(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	writeConfig(t, `accounts.self_service_group = "builders"`)
	root.sh(t, `groupadd builders; usermod -aG builders bob; install -d -o carol /srv/carols`).ok()
	alices, p := newProject(t), newFolder(t, bob)
	before := permissionsOf(t, p.dir)

	carol.agentuser(t, "provision", "carols", "--dir", "/srv/carols").fails("needs root")
	err := provision.Provision.Each(t.Context(), controlClientOf(workstation.CarolUID), provision.Provisioning{Name: "carols", Dir: "/srv/carols"},
		func(provision.Step[provision.Provisioned]) error { return nil })
	if err == nil || !strings.Contains(err.Error(), "carol may not provision") {
		t.Errorf("the service answered carol with %v", err)
	}
	bob.agentuser(t, "provision", "carols", "--dir", "/srv/carols").fails("belongs to carol")
	bob.agentuser(t, "provision", "carols", "--dir", "/srv/carols", "--owner", "carol").fails("only root")
	for _, hidden := range []string{alices.dir, alices.dir + "-absent"} {
		bob.agentuser(t, "provision", "peek", "--dir", hidden).fails("permission denied")
	}
	bob.agentuser(t, "provision", alices.name, "--dir", p.dir).fails("is taken").lacks("alice")
	bob.agentuser(t, "deprovision", alices.name, "--yes").fails("you own no project")
	alices.ssh("true").ok()

	bob.agentuser(t, "provision", p.name).ok().says("for bob", "Next: ssh "+p.login())
	p.ssh("cat README").prints("hello")
	bob.agentuser(t, "log", p.name, "--json").says(`"action":"provision","human":"bob"`).lacks(`"human":"root"`)
	bob.agentuser(t, "deprovision", p.name, "--yes").ok()
	p.wantGone()
	wantSame(t, "the tree", before, permissionsOf(t, p.dir))
}

func TestAnOwnerKnownOnlyThroughNSS(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	writeConfig(t, `accounts.self_service_group = "directory"`)
	root.sh(t, `mkdir -p /var/lib/extrausers; cd /var/lib/extrausers
		echo 'Lena.Dap:x:5000:5000::/home/lena:/bin/bash' >passwd; echo 'taken:x:70000:5000::/nonexistent:/bin/false' >>passwd
		printf 'lena:x:5000:\ndirectory:x:5001:Lena.Dap\n' >group
		sed -i -E 's/^(passwd|group):.*/\1: files extrausers/' /etc/nsswitch.conf
		install -d -m 700 -o 5000 -g 5000 /home/lena; install -d -o 5000 -g 5000 /home/lena/app
		agentuser setup`).ok()
	lena := func(argv ...string) result {
		return root.command(t, append([]string{"setpriv", "--reuid=5000", "--regid=5000", "--init-groups", "--reset-env"}, argv...)...).in("/home/lena").run()
	}
	lena("agentuser", "provision", "app").ok().says("for Lena.Dap", "uid 70001")
	lena("ssh", "agent-app@localhost", "touch made").ok()
	root.run(t, "stat", "-c", "%U", "/home/lena/app/made").prints("Lena.Dap")
	root.agentuser(t, "audit").ok().says("Lena.Dap", "No findings")
	lena("agentuser", "deprovision", "app", "--yes").ok()
}
