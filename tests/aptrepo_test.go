package tests

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"agentuser/tests/workstation"
)

// An aptRepo is a signed repository on a host of the outside world.
type aptRepo struct {
	t    testing.TB
	host *outsideHost
	// dir is what the host serves, and gpgHome holds the key that signs it.
	dir, gpgHome string
}

// newAptRepo makes an empty one, and makes it the workstation's only source. The test must be alone.
func newAptRepo(t testing.TB) *aptRepo {
	t.Helper()
	r := unlistedAptRepo(t)
	root.sh(t, `rm -rf /etc/apt/sources.list /etc/apt/sources.list.d/* /etc/apt/apt.conf.d/* /etc/apt/preferences.d/* /var/lib/apt/lists/*_*
		install -D -m 644 "$1" /etc/apt/keyrings/test.gpg
		echo "deb [signed-by=/etc/apt/keyrings/test.gpg] $2 ./" > /etc/apt/sources.list.d/test.list`, filepath.Join(r.dir, "key.gpg"), r.url()).ok()
	return r
}

// unlistedAptRepo makes one that the workstation knows nothing of. Its key is at /key.gpg.
func unlistedAptRepo(t testing.TB) *aptRepo {
	t.Helper()
	r := &aptRepo{t: t, dir: t.TempDir(), gpgHome: "/root/" + unique("gpg")}
	r.host = newHost(t, http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		request.Header.Del("If-Modified-Since") // the index may change twice in a second
		request.Header.Del("Range")
		http.ServeFile(w, request, filepath.Join(r.dir, filepath.Clean("/"+request.URL.Path)))
	}))
	root.sh(t, `mkdir -m 700 "$1"
		gpg --homedir "$1" --batch --passphrase '' --quick-generate-key test@example.com ed25519 sign never
		gpg --homedir "$1" --export > "$2/key.gpg"`, r.gpgHome, r.dir).ok()
	t.Cleanup(func() { root.run(t, "gpgconf", "--homedir", r.gpgHome, "--kill", "gpg-agent") })
	r.index()
	return r
}

func (r *aptRepo) url() string { return "http://" + r.host.name }

// publish builds packages and offers them.
func (r *aptRepo) publish(packages ...deb) {
	r.t.Helper()
	for _, d := range packages {
		d.build(r.t, r.dir)
	}
	r.index()
}

// withdraw removes every version of a package.
func (r *aptRepo) withdraw(name string) {
	r.t.Helper()
	root.sh(r.t, `rm "$1"_*.deb`, filepath.Join(r.dir, name)).ok()
	r.index()
}

// index lists and signs the files in dir.
func (r *aptRepo) index() {
	r.t.Helper()
	files, err := filepath.Glob(filepath.Join(r.dir, "*.deb"))
	must(r.t, err)
	var packages strings.Builder
	for _, file := range files {
		data, err := os.ReadFile(file)
		must(r.t, err)
		fmt.Fprintf(&packages, "%s\nFilename: ./%s\nSize: %d\nSHA256: %x\n\n",
			root.run(r.t, "dpkg-deb", "--field", file).text(), filepath.Base(file), len(data), sha256.Sum256(data))
	}
	release := fmt.Sprintf("Date: %s\nSHA256:\n %x %d Packages\n", time.Now().UTC().Format(time.RFC1123), sha256.Sum256([]byte(packages.String())), packages.Len())
	must(r.t, os.WriteFile(filepath.Join(r.dir, "Packages"), []byte(packages.String()), 0o644))
	root.command(r.t, "gpg", "--homedir", r.gpgHome, "--batch", "--yes", "--clearsign", "--output", filepath.Join(r.dir, "InRelease")).input(release).run().ok()
}

// A deb describes a package.
type deb struct {
	name, version, depends string
	// files holds their content by path. One that starts with #! is executable, and one in /etc is a conffile.
	// Scripts such as postinst go into /DEBIAN.
	files map[string]string
}

// build returns the path of the package, in dir.
func (d deb) build(t testing.TB, dir string) string {
	t.Helper()
	tree := t.TempDir()
	must(t, os.Chmod(tree, 0o755))
	write := func(path, text string) {
		mode := os.FileMode(0o644)
		if strings.HasPrefix(text, "#!") {
			mode = 0o755
		}
		must(t, os.MkdirAll(filepath.Dir(tree+path), 0o755))
		must(t, os.WriteFile(tree+path, []byte(text), mode))
	}
	control := fmt.Sprintf("Package: %s\nVersion: %s\nArchitecture: all\nMaintainer: Test <test@example.com>\nDescription: a test\n", d.name, d.version)
	if d.depends != "" {
		control += "Depends: " + d.depends + "\n"
	}
	var conffiles strings.Builder
	for path, text := range d.files {
		if write(path, text); strings.HasPrefix(path, "/etc/") {
			conffiles.WriteString(path + "\n")
		}
	}
	write("/DEBIAN/control", control)
	write("/DEBIAN/conffiles", conffiles.String())
	file := filepath.Join(dir, d.name+"_"+d.version+".deb")
	root.run(t, "dpkg-deb", "--root-owner-group", "--build", tree, file).ok()
	return file
}

// toolDeb has one program in dir, with the package's name, which prints that and the version.
func toolDeb(name, version, dir string) deb {
	return deb{name: name, version: version, files: map[string]string{dir + "/" + name: "#!/bin/sh\necho " + name + " " + version + "\n"}}
}

// daemonPort is where the daemon of daemonDeb listens, on localhost.
const daemonPort = 7654

// daemonDeb is the package "testd". Its daemon runs as a user of that name, and answers each connection with its
// user, the line of /etc/testd.conf and the line of /var/lib/testd/data, which is a setgid folder's.
// /usr/lib/testd/helper is setuid root.
func daemonDeb(version string) deb {
	return deb{name: "testd", version: version, files: map[string]string{
		"/etc/testd.conf":       "conf-" + version + "\n",
		"/usr/lib/testd/helper": "#!/bin/sh\nid -u\n",
		"/usr/sbin/testd": fmt.Sprintf(`#!/usr/bin/perl
use IO::Socket::INET;
my $server = IO::Socket::INET->new(LocalAddr => "127.0.0.1:%d", Listen => 5, ReuseAddr => 1) or die "listen: $!";
if (my $pid = fork) { open my $f, ">", "/run/testd/pid" or die "pid: $!"; print $f "$pid\n"; exit }
open STDIN, "<", "/dev/null"; open STDOUT, ">", "/dev/null"; open STDERR, ">", "/dev/null";
while (my $client = $server->accept) { print $client qx(echo \$(id -un; cat /etc/testd.conf /var/lib/testd/data)) }
`, daemonPort),
		"/etc/init.d/testd": `#!/bin/sh
### BEGIN INIT INFO
# Provides: testd
# Required-Start:
# Required-Stop:
# Default-Start: 2 3 4 5
# Default-Stop: 0 1 6
### END INIT INFO
own="--pidfile /run/testd/pid --user testd"
case $1 in
start) install -d -o testd -g testd /run/testd && start-stop-daemon --start --oknodo $own --chuid testd --startas /usr/sbin/testd ;;
stop) start-stop-daemon --stop --oknodo --retry 10 --remove-pidfile $own ;;
status) start-stop-daemon --status $own ;;
restart) "$0" stop && "$0" start ;;
esac
`,
		"/DEBIAN/postinst": `#!/bin/sh -e
getent passwd testd >/dev/null || useradd --system --user-group --home-dir /var/lib/testd --shell /usr/sbin/nologin testd
install -d -o testd -g testd -m 2750 /var/lib/testd
[ -e /var/lib/testd/data ] || runuser -u testd -- sh -c 'echo first > /var/lib/testd/data'
chmod 4755 /usr/lib/testd/helper
update-rc.d testd defaults
invoke-rc.d testd restart
`,
		"/DEBIAN/prerm": "#!/bin/sh -e\ninvoke-rc.d testd stop\n",
	}}
}

// askDaemon is a bash script that prints the answer of daemonDeb's daemon.
var askDaemon = fmt.Sprintf("cat < /dev/tcp/127.0.0.1/%d", daemonPort)

// The control for the tests of sudo: the machine's own apt takes the repository and its packages.
func TestHarnessAptInstallsFromATestRepository(t *testing.T) {
	t.Parallel()
	if !aloneOn(t, workstation.Options{Product: true, WritableUsr: true}) {
		return
	}
	newAptRepo(t).publish(daemonDeb("1.0"))
	root.sh(t, `printf '#!/bin/sh\n' > /usr/sbin/policy-rc.d; chmod +x /usr/sbin/policy-rc.d; apt-get update; apt-get install -y testd`).ok()
	root.sh(t, askDaemon).prints("testd conf-1.0 first")
	root.sh(t, "service testd stop").ok()
}
