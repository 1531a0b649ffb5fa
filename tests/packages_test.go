//go:build packages

package tests

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"agentuser/tests/workstation"
)

// These tests install what `make dist` built, and what git has committed.

// withoutAgentuser gives the test a machine that has never seen agentuser, and
// on which packages can be installed.
func withoutAgentuser(t *testing.T) bool {
	t.Helper()
	if !aloneOn(t, workstation.Options{WritableUsr: true}) {
		return false
	}
	// Container images forbid starting services, and leave out man pages.
	root.sh(t, `rm -f /usr/sbin/policy-rc.d /etc/dpkg/dpkg.cfg.d/* /usr/bin/agentuser`).ok()
	return true
}

// hideCheckout proves that what is installed needs nothing from the source tree.
func hideCheckout(t *testing.T) {
	t.Helper()
	root.run(t, "mount", "-t", "tmpfs", "none", workstation.Checkout()).ok()
}

func copyOfPackage(t *testing.T, arch string) string {
	t.Helper()
	path := "/tmp/" + arch + ".deb"
	root.sh(t, `cp "$1"/dist/agentuser_*_"$2".deb "$3"`, workstation.Checkout(), arch, path).ok()
	return path
}

// builtClone returns a clone that belongs to alice. Root builds it, as the Go
// caches are root's.
func builtClone(t *testing.T) string {
	t.Helper()
	dir := alice.home() + "/agentuser"
	root.command(t, "bash", "-ec", `git config --global safe.directory '*'
		git clone -q "file://$CHECKOUT" "$1"; make -C "$1"; chown -R alice: "$1"`, "bash", dir).
		env(os.Environ()...).timeout(10 * patience).run().ok()
	hideCheckout(t)
	return dir
}

// doMainJob types the two commands of the README.
func doMainJob(t *testing.T) {
	t.Helper()
	alice.write(t, "myproj/README", "hello\n")
	alice.sh(t, "sudo agentuser provision myproj").ok()
	alice.sh(t, "ssh agent-myproj@localhost 'id -un; cat README; echo kept >~/note'").prints("agent-myproj\nhello")
	alice.sh(t, "getfacl -Rs myproj").says("agent-myproj")
}

func wantManualAndCompletions(t *testing.T, prefix string) {
	t.Helper()
	alice.run(t, "man", "agentuser-provision").ok().says("--dry-run")
	alice.sh(t, `
		_get_comp_words_by_ref() { words=("${COMP_WORDS[@]}") cword=$COMP_CWORD cur=${words[cword]} prev=${words[cword - 1]}; }
		compopt() { :; }
		set +e; . "$1/share/bash-completion/completions/agentuser"
		COMP_WORDS=(agentuser show my) COMP_CWORD=2 COMP_LINE='agentuser show my' COMP_POINT=17
		__start_agentuser; echo "${COMPREPLY[@]}"`, prefix).prints("myproj")
}

func wantNothingLeft(t *testing.T) {
	t.Helper()
	root.sh(t, "getent passwd; getent group").ok().says("alice").lacks("agent")
	alice.sh(t, "getfacl -Rs myproj; cat myproj/README").prints("hello")
	root.sh(t, "find /usr/bin /usr/lib /usr/local /usr/share /etc/ssh /run -xdev -name '*agentuser*'").prints("")
	eventually(t, "the service to end", func() bool { return root.run(t, "pgrep", "-x", "agentuser").status == 1 })
}

func TestPackageHoldsAStaticBinaryForEachArchitecture(t *testing.T) {
	for arch, machine := range map[string]string{"amd64": "X86-64", "arm64": "AArch64"} {
		dir := t.TempDir()
		root.run(t, "dpkg", "-x", copyOfPackage(t, arch), dir).ok()
		root.run(t, "readelf", "-hl", dir+"/usr/bin/agentuser").ok().says(machine).lacks("INTERP", "DYNAMIC")
	}
}

func TestPackageInstallsUpgradesAndPurges(t *testing.T) {
	if !withoutAgentuser(t) {
		return
	}
	deb := copyOfPackage(t, runtime.GOARCH)
	hideCheckout(t)
	root.run(t, "dpkg", "-i", deb).ok()
	alice.agentuser(t, "--version").ok().says(root.run(t, "dpkg-deb", "-f", deb, "Version").text())
	doMainJob(t)
	wantManualAndCompletions(t, "/usr")

	alice.sh(t, `agentuser allow myproj example.com; agentuser share myproj bob
		echo made-up | agentuser secret set myproj TOKEN --host example.com
		ssh agent-myproj+fix@localhost 'echo drafted >new'`).ok()
	const state = `agentuser list --json; agentuser secret list myproj; cat /etc/agentuser/known_hosts /etc/agentuser/projects/*`
	before := root.sh(t, state).text()
	root.sh(t, `dpkg-deb -R "$1" next; rm -f next/DEBIAN/conffiles; sed -i 's/^Version: .*/Version: 999/' next/DEBIAN/control
		dpkg-deb -Znone -b next next.deb; dpkg -i next.deb
		test "/proc/$(cat /run/agentuser/agentuser.pid)/exe" -ef /usr/bin/agentuser`, deb).ok()
	root.sh(t, state).prints(before)
	bob.sh(t, "ssh agent-myproj+fix@localhost 'cat new ~/note'").prints("drafted\nkept")
	root.agentuser(t, "log", "--verify").ok()

	root.run(t, "dpkg", "--remove", "agentuser").fails("sudo agentuser uninstall")
	alice.sh(t, "ssh agent-myproj@localhost 'cat ~/note'").prints("kept")
	root.sh(t, "agentuser uninstall --yes; dpkg --purge agentuser").ok()
	wantNothingLeft(t)
	root.sh(t, "find /etc /var/log /var/lib/agentuser -mindepth 1 -path '*agentuser*'").prints("")
}

func TestPackageRPMInstallsUpgradesAndErases(t *testing.T) {
	if !withoutAgentuser(t) {
		return
	}
	machine := root.run(t, "uname", "-m").text()
	root.sh(t, `cp "$1"/dist/agentuser-*."$2".rpm /tmp/old.rpm
		tar -c -C "$3/rpm" usr | tar -x -C / --keep-directory-symlink --no-overwrite-dir; ldconfig
		cd "$1"; ARCH=$4 VERSION=999 "$3/nfpm/nfpm" package --config packaging/nfpm.yaml --packager rpm --target /tmp/next.rpm`,
		workstation.Checkout(), machine, workstation.Cache, runtime.GOARCH).ok()
	hideCheckout(t)
	// Debian's rpm knows of no package, and so misses all that this one needs.
	root.sh(t, "rpm -i /tmp/old.rpm").fails("bubblewrap >= 0.6.1 is needed", "openssh-clients is needed", "shadow-utils is needed")
	root.sh(t, "rpm -i --nodeps /tmp/old.rpm").ok().says("systemd is not running", "sudo agentuser setup")
	root.run(t, "pgrep", "-x", "agentuser").exits(1)
	doMainJob(t)
	wantManualAndCompletions(t, "/usr")
	root.sh(t, "rpm -V --nodeps agentuser; test -f /usr/share/zsh/site-functions/_agentuser").prints("")

	session := alice.command(t, "ssh", "agent-myproj@localhost", "echo ready; cat").start()
	session.expect("ready")
	root.sh(t, `rpm -U --nodeps /tmp/next.rpm >&2; rpm -q agentuser --qf '%{version}'
		test "/proc/$(cat /run/agentuser/agentuser.pid)/exe" -ef /usr/bin/agentuser`).prints("999")
	session.send("still here\n")
	session.expect("still here")

	root.sh(t, "rpm -e agentuser").fails("sudo agentuser uninstall")
	alice.sh(t, "ssh agent-myproj@localhost 'cat ~/note'").prints("kept")
	root.sh(t, "agentuser stop myproj; agentuser deprovision myproj --yes; rpm -e agentuser").ok()
	wantNothingLeft(t)
}

// The other distributions' archives are in the outside world, so dnf and pacman are mocks.
func TestPackageDependenciesGoByEachDistributionsNames(t *testing.T) {
	if !aloneOn(t, workstation.Options{Product: true, WritableUsr: true}) {
		return
	}
	const deps = "/tmp/deps"
	root.run(t, "cp", workstation.Checkout()+"/scripts/deps", deps).ok()
	root.sh(t, `rm -f /etc/debian_version /usr/bin/dnf /usr/bin/pacman /usr/bin/dpkg-query`).ok()
	root.run(t, deps, "run").prints("")
	root.sh(t, `rm /usr/bin/ssh /usr/sbin/useradd`).ok()
	root.run(t, deps, "run").fails("equivalents", "openssh-client passwd")
	alice.agentuser(t, "doctor").exits(1).says("Debian's package passwd")
	for _, c := range []struct{ manager, installs, hint string }{
		{"pacman", "--sync --needed --noconfirm openssh shadow", "sudo pacman -S openssh"},
		{"dnf", "install --assumeyes openssh-clients shadow-utils", "sudo dnf install shadow-utils"},
	} {
		must(t, os.WriteFile("/usr/bin/"+c.manager, []byte("#!/bin/sh\necho \"$(id -un): $*\"\n"), 0o755))
		alice.run(t, deps, "run").prints("root: " + c.installs)
		alice.agentuser(t, "doctor").exits(1).says(c.hint)
	}
}

func TestPackageStartsNothingInAnImageBeingBuilt(t *testing.T) {
	if !withoutAgentuser(t) {
		return
	}
	must(t, os.WriteFile("/usr/sbin/policy-rc.d", []byte("#!/bin/sh\nexit 101\n"), 0o755))
	root.run(t, "dpkg", "-i", copyOfPackage(t, runtime.GOARCH)).ok().says("sudo agentuser setup")
	root.run(t, "pgrep", "-x", "agentuser").exits(1)
	doMainJob(t)
}

func TestPackageMakeInstallsAndUninstallsFromAClone(t *testing.T) {
	if !withoutAgentuser(t) {
		return
	}
	clone := builtClone(t)
	alice.run(t, "make", "-C", clone, "install", "DESTDIR="+alice.home()+"/staged").ok()
	alice.sh(t, "staged/usr/local/bin/agentuser --version; test ! -e /etc/agentuser").ok()

	alice.run(t, "make", "-C", clone, "install").ok()
	alice.run(t, "mv", clone, "moved").ok()
	doMainJob(t)
	wantManualAndCompletions(t, "/usr/local")
	alice.run(t, "make", "-C", "moved", "uninstall", "YES=1").ok()
	wantNothingLeft(t)
}

func TestPackageQuickstart(t *testing.T) {
	if !withoutAgentuser(t) {
		return
	}
	clone := builtClone(t)
	quickstart := func(who person, argv ...string) *command { return who.command(t, argv...).in(clone) }

	// The package archive is in the outside world, so apt-get is a mock.
	root.sh(t, `mv /usr/bin/bwrap /srv/; cd /usr/local/bin
		echo 'case "$*" in install*" bubblewrap") mv /srv/bwrap /usr/bin/ ;; esac' >apt-get
		sed -i '1i #!/bin/sh' apt-get; chmod +x apt-get`).ok()
	quickstart(alice, "make", "quickstart").run().ok().
		says("installing bubblewrap", "(agent-agentuser-sample)", "Read-only file system", "agentuser allow agentuser-sample example.com")
	quickstart(alice, "sudo", "make", "quickstart").run().ok().says("/home/alice/agentuser-sample").lacks("deps: installing", "restarted")
	quickstart(alice, "make", "quickstart", "DIR=nowhere").run().fails("nowhere is not a folder")

	alice.write(t, filepath.Join(alice.home(), "My App/README"), "mine\n")
	term := quickstart(alice, "make", "quickstart", "DIR=~/My App").terminal()
	term.expect("$ ssh agent-my-app@localhost")
	term.send("echo $(id -un) has $(cat README); exit 1\r")
	term.wait().ok().says("agent-my-app has mine")
}
