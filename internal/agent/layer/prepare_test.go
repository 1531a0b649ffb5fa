package layer

import (
	"crypto/md5"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"agentuser/internal/model/api"
	"agentuser/internal/model/layerjob"
	"agentuser/internal/model/system"
	"agentuser/internal/sys/tree"
)

// A scene is a small machine, and a layer on it.
type scene struct {
	*testing.T
	m machine
	l layer
}

func same[T any](t testing.TB, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

// stanza is a package's part of dpkg's status. The conffiles are pairs of a path and what the package ships.
func stanza(name, version string, conffiles ...string) string {
	var text strings.Builder
	fmt.Fprintf(&text, "Package: %s\nStatus: install ok installed\nArchitecture: amd64\nVersion: %s\nConffiles:\n", name, version)
	for pair := range slices.Chunk(conffiles, 2) {
		fmt.Fprintf(&text, " %s %x\n", pair[0], md5.Sum([]byte(pair[1])))
	}
	return text.String() + "Description: a test\n Version: not a field\n\n"
}

// md5sums is dpkg's file for pairs of a path and what the package ships.
func md5sums(files ...string) string {
	var text strings.Builder
	for pair := range slices.Chunk(files, 2) {
		fmt.Fprintf(&text, "%x  %s\n", md5.Sum([]byte(pair[1])), pair[0])
	}
	return text.String()
}

const statusFile = system.ListsDir + "/status"

var machinesPackages = stanza("dpkg", "1") + stanza("libssl", "1") + stanza("editor", "1", "/etc/editor.conf", "usual", "/etc/edited.conf", "usual", "/etc/apt/apt.conf.d/proxy", "usual")

// put writes files beneath root. Content that starts with "-> " makes a link.
func put(t testing.TB, root string, files map[string]string) {
	t.Helper()
	for path, text := range files {
		path = filepath.Join(root, path)
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		must(t, os.RemoveAll(path))
		if target, isLink := strings.CutPrefix(text, "-> "); isLink {
			must(t, os.Symlink(target, path))
		} else if text == whiteout {
			must(t, unix.Mknod(path, unix.S_IFCHR, 0))
		} else {
			must(t, os.WriteFile(path, []byte(text), 0o644))
		}
	}
}

const whiteout = "(whiteout)"

// content is the reverse of put.
func content(t testing.TB, root string) map[string]string {
	files := map[string]string{}
	must(t, filepath.WalkDir(root, func(path string, e fs.DirEntry, err error) error {
		if err != nil || e.IsDir() {
			return err
		}
		name := strings.TrimPrefix(path, root)
		if target, err := os.Readlink(path); err == nil {
			files[name] = "-> " + target
		} else if !e.Type().IsRegular() {
			files[name] = whiteout
		} else {
			data, err := os.ReadFile(path)
			files[name] = string(data)
			return err
		}
		return nil
	}))
	return files
}

func newScene(t *testing.T) scene {
	s := scene{t, machine(t.TempDir()), newLayer(t, 0)}
	s.change(map[string]string{
		statusFile:                           machinesPackages,
		"/var/lib/dpkg/info/editor.list":     "/.\n/etc/editor.d\n/var/lib/editor\n/var/lib/agentuser\n",
		"/var/lib/dpkg/statoverride":         "root editor 710 /etc/editor.d\nalice alice 4755 /usr/bin/hers\n",
		"/var/lib/editor/data":               "the machine's data",
		"/var/lib/agentuser/ledger":          "the machine's data",
		"/etc/editor.d/local":                "the admin's",
		"/etc/editor.conf":                   "usual",
		"/etc/edited.conf":                   "the admin's",
		"/etc/apt/apt.conf.d/proxy":          "usual",
		"/etc/apt/auth.conf":                 "the admin's",
		"/etc/apt/sources.list":              "deb [signed-by=/etc/apt/keyrings/k.gpg] https://alice:hunter2@deb.example/ stable main\n",
		"/etc/apt/keyrings/k.gpg":            "key",
		"/etc/passwd":                        "editor:x:101:102:alice's:/var/lib/editor:/bin/sh\nalice:x:500:500::/home/alice:/bin/bash\nagentuser-helper:x:999:999::/:/bin/false\nagent-other:x:70001:70001::/:/bin/sh\n",
		"/etc/group":                         "editor:x:102:alice,editor\nalice:x:500:\nagentuser-helper:x:999:\n",
		"/etc/ld.so.cache":                   "libraries",
		"/etc/alternatives/vi":               "-> /usr/bin/editor",
		"/etc/localtime":                     "-> zone",
		"/etc/zone":                          "a zone",
		"/etc/ssl/certs/ca-certificates.crt": "trust",
		"/usr/bin/editor":                    "editor 1",
		"/usr/lib/libssl.so":                 "libssl 1",
		"/usr/local/bin/tool":                "tool 1",
		"/usr/local/bin/other":               "other 1",
		"/usr/local/lib/closed":              "",
	})
	must(t, os.Chmod(s.m.path("/usr/local/lib"), 0o700))
	s.settle()
	s.prepare()
	return s
}

// settle waits until the files' clock, which is coarse, has moved on.
func (s scene) settle() {
	for now := time.Now().UnixNano(); tree.Now() <= now; {
		time.Sleep(time.Millisecond)
	}
}

func (s scene) change(files map[string]string) { put(s, string(s.m), files) }

func (s scene) upgrade() {
	s.change(map[string]string{statusFile: strings.Replace(machinesPackages, stanza("libssl", "1"), stanza("libssl", "2"), 1), "/usr/lib/libssl.so": "libssl 2"})
}

func (s scene) prepare() system.Prepared {
	s.Helper()
	prepared, err := s.l.prepare(s.m, preparation())
	must(s, err)
	return prepared
}

func (s scene) put(part system.Part, files map[string]string) { put(s, s.l.path(part.Upper()), files) }

func (s scene) upper(part system.Part) map[string]string { return content(s, s.l.path(part.Upper())) }

func (s scene) pending() pending { return parsePending(s.upper(system.Rest)[pendingFile]) }

func TestTheSeedsHoldNothingThatIsParticularToTheMachine(t *testing.T) {
	s := newScene(t)
	rest := content(t, s.l.path(system.Rest.Seed()))
	for path, text := range rest {
		for _, private := range []string{"alice", "hunter2", "the admin's", "the machine's data", "agentuser-helper", "agent-other"} {
			if strings.Contains(text, private) {
				t.Errorf("%s holds %q", path, private)
			}
		}
	}
	for path, want := range map[string]string{
		"/etc/editor.conf": "usual", "/etc/apt/apt.conf.d/proxy": "", "/etc/apt/keyrings/k.gpg": "key",
		"/etc/apt/sources.list": "deb [signed-by=/etc/apt/keyrings/k.gpg] https://deb.example/ stable main\n",
		"/etc/alternatives/vi":  "-> /usr/bin/editor", "/etc/localtime": "a zone", "/etc/zone": "",
		"/etc/group": "root:x:0:\nagent-web:x:70000:\neditor:x:102:editor\n",
	} {
		same(t, path+": "+rest[path], path+": "+want)
	}
	for path, want := range map[string][3]uint32{"/var/lib/editor": {101, 102, 0o755}, "/etc/editor.d": {0, 102, 0o710}, "/root": {0, 0, 0o700}} {
		st := statOf(t, s.l.path(system.Rest.Seed(), path))
		same(t, [3]uint32{st.Uid, st.Gid, st.Mode & 0o7777}, want)
	}
	for _, path := range []string{s.l.path(system.Local.Seed(), "lib"), s.l.path(system.Rest.Seed(), "var/lib/agentuser")} {
		if _, err := os.Lstat(path); err == nil {
			t.Errorf("%s was seeded", path)
		}
	}
}

func TestAMachineWithoutDpkgGetsSudoAndAccounts(t *testing.T) {
	s := newScene(t)
	must(t, os.RemoveAll(s.m.path(system.ListsDir)))
	s.prepare()
	same(t, content(t, s.l.path(system.Usr.Seed())), map[string]string{"/bin/sudo": "-> " + system.Program})
	rest := content(t, s.l.path(system.Rest.Seed()))
	if _, err := os.Lstat(s.l.path(system.Rest.Seed(), system.ListsDir)); err == nil || !strings.HasPrefix(rest["/etc/shadow"], "root:*:") {
		t.Errorf("the seed is %v", rest)
	}
}

// install makes the upper folders look as after some work with apt.
func (s scene) install() {
	s.put(system.Lists, map[string]string{
		"/status": stanza("dpkg", "1") + stanza("libssl", "1.5") + stanza("libdb", "3") +
			stanza("db", "7", "/etc/db/usual.conf", "usual", "/etc/db/edited.conf", "usual"),
		"/info/db.list":     "/.\n/bin/db\n/etc/db\n/etc/db/usual.conf\n/etc/db/edited.conf\n/opt/db/lib\n/usr/local/bin/db-tool\n/usr/share/db\n/usr/share/db/doc\n/var/lib/db\n",
		"/info/db.md5sums":  md5sums("opt/db/lib", "db", "usr/local/bin/db-tool", "db"),
		"/info/libssl.list": "/usr/lib/libssl.so\n",
		"/info/editor.list": whiteout,
		"/diversions":       "/usr/bin/x\n/usr/bin/x.db\ndb\n",
		"/alternatives/own": "by hand",
	})
	s.put(system.Rest, map[string]string{
		extendedStates:           "Package: libdb\nArchitecture: amd64\nAuto-Installed: 1\n\nPackage: libssl\nArchitecture: amd64\nAuto-Installed: 1\n",
		"/etc/alternatives/own":  "-> /opt/own",
		"/etc/alternatives/vi":   "-> /usr/bin/db",
		"/etc/db/usual.conf":     "usual",
		"/etc/db/edited.conf":    "edited",
		"/etc/ld.so.cache":       "old",
		"/etc/ssl/certs/own.pem": "own",
		"/opt/db/lib":            "db",
		"/opt/own":               "own",
		"/var/lib/db/rows":       "data",
	})
	s.put(system.Usr, map[string]string{
		"/bin/db": "db", "/bin/x.db": "diverted", "/bin/editor": whiteout, "/bin/sudo": whiteout, "/share/db/doc": "db",
		"/lib/libssl.so": "libssl 1.5", "/lib/node_modules/own/index.js": "own",
	})
	s.put(system.Local, map[string]string{"/bin/db-tool": "db", "/bin/own": "own", "/bin/tool": "own"})
}

func (s scene) checkRebuilt() {
	s.Helper()
	same(s, s.pending(), pending{Version: pendingVersion, Install: map[string]string{"db": "7"}, Remove: []string{"editor"}, Libraries: true})
	same(s, s.upper(system.Usr), map[string]string{"/lib/node_modules/own/index.js": "own"})
	same(s, s.upper(system.Local), map[string]string{"/bin/own": "own", "/bin/tool": "own"})
	rest := s.upper(system.Rest)
	delete(rest, pendingFile)
	same(s, rest, map[string]string{
		"/etc/db/edited.conf": "edited", "/var/lib/db/rows": "data", "/opt/own": "own", "/etc/ssl/certs/own.pem": "own",
		"/etc/alternatives/own": "-> /opt/own",
	})
	same(s, s.upper(system.Lists), map[string]string{"/alternatives/own": "by hand"})
}

func TestAnUpgradeTakesOutThePackagesAndKeepsTheData(t *testing.T) {
	s := newScene(t)
	s.install()
	before := s.upper(system.Usr)
	s.change(map[string]string{statusFile: machinesPackages + "\n"})
	if s.prepare().Replay {
		t.Error("the same packages call for a replay")
	}
	same(t, s.upper(system.Usr), before)

	folder := s.l.path(system.Usr.Upper(), "lib")
	must(t, unix.Setxattr(folder, opaqueMark, []byte("y"), 0))
	s.upgrade()
	for range 2 {
		if !s.prepare().Replay {
			t.Error("no replay is due")
		}
	}
	s.checkRebuilt()
	if _, err := unix.Getxattr(folder, opaqueMark, nil); err == nil {
		t.Error("/usr/lib is still opaque")
	}

	// What waits is not lost in the next upgrade.
	s.change(map[string]string{statusFile: machinesPackages})
	s.prepare()
	s.checkRebuilt()
}

// Each folder in turn cannot be changed, which stops the rebuild where it first needs that.
func TestARebuildThatWasCutShortGoesOn(t *testing.T) {
	const immutable = 0x10
	for _, path := range []string{"usr.upper/lib", "usr.upper/share/db", "rest.upper/etc/db", "lists.upper/info", "lists.upper", "rest.upper/var/lib/apt", "rest.upper/etc", "rest.seed/etc"} {
		t.Run(path, func(t *testing.T) {
			s := newScene(t)
			s.install()
			s.upgrade()
			folder, err := os.Open(s.l.path(path))
			must(t, err)
			defer folder.Close()
			flags, err := unix.IoctlGetUint32(int(folder.Fd()), unix.FS_IOC_GETFLAGS)
			must(t, err)
			must(t, unix.IoctlSetPointerInt(int(folder.Fd()), unix.FS_IOC_SETFLAGS, int(flags|immutable)))
			_, failure := s.l.prepare(s.m, preparation())
			must(t, unix.IoctlSetPointerInt(int(folder.Fd()), unix.FS_IOC_SETFLAGS, int(flags)))
			if failure == nil {
				t.Fatal("it was not stopped")
			}
			s.prepare()
			s.checkRebuilt()
			same(t, content(t, s.l.path(system.Lists.Seed()))["/status"], stanza("dpkg", "1")+stanza("libssl", "2")+stanza("editor", "1", "/etc/editor.conf", "usual"))
		})
	}
}

func TestOnlyInUsrLocalDoesAFileHideALaterUpdateOfTheMachines(t *testing.T) {
	s := newScene(t)
	s.put(system.Local, map[string]string{"/bin/tool": "own", "/bin/other": "own", "/bin/new": "own"})
	s.put(system.Usr, map[string]string{"/bin/editor": "own"})
	s.put(system.Rest, map[string]string{"/etc/ssl/certs/ca-certificates.crt": "own", "/etc/ld.so.cache": "own"})
	s.change(map[string]string{"/usr/local/bin/tool": "tool 2", "/etc/ssl/certs/ca-certificates.crt": "less trust"})
	s.prepare()
	same(t, s.upper(system.Local), map[string]string{"/bin/tool": "own", "/bin/other": "own", "/bin/new": "own"})
	same(t, s.upper(system.Usr), map[string]string{"/bin/editor": "own"})
	same(t, s.pending(), pending{Version: pendingVersion, Install: map[string]string{}, Certificates: true})
	s.upgrade()
	s.prepare()
	same(t, s.upper(system.Usr), map[string]string{})
}

func TestAnUpgradeLeavesTheProjectsChoicesInUsrLocal(t *testing.T) {
	s := newScene(t)
	s.put(system.Local, map[string]string{"/go/bin/go": "own", "/bin/tool": whiteout, "/bin/other": whiteout})
	folder := s.l.path(system.Local.Upper(), "go")
	must(t, unix.Setxattr(folder, opaqueMark, []byte("y"), 0))
	s.change(map[string]string{"/usr/local/go/bin/go": "new", "/usr/local/bin/tool": "tool 2", "/var/lib/dpkg/info/libssl.list": "/usr/local/bin/other\n/usr/local/go/bin/go\n"})
	s.upgrade()
	s.prepare()
	same(t, s.upper(system.Local), map[string]string{"/go/bin/go": "own", "/bin/tool": whiteout})
	_, err := unix.Getxattr(folder, opaqueMark, nil)
	must(t, err)
}

func TestAnUpgradeKeepsWhatIsNoLongerAsShipped(t *testing.T) {
	s := newScene(t)
	want := map[string]string{"/var/lib/db": "-> /srv/data", "/opt/db/far": "-> /home/agent-web/data"}
	for _, text := range []string{"first edit", "second edit"} {
		s.put(system.Lists, map[string]string{
			"/status":          machinesPackages + stanza("db", "7"),
			"/info/db.list":    "/var/lib/db\n/opt/db/far\n/opt/db/lib\n/opt/db/alias\n/opt/db/conf\n/opt/db/linked\n",
			"/info/db.md5sums": md5sums("opt/db/lib", "usual", "opt/db/conf", "usual", "opt/db/linked", "usual"),
		})
		edited := map[string]string{"/opt/db/conf": text, "/opt/db/linked": "-> lib"}
		s.put(system.Rest, want)
		s.put(system.Rest, edited)
		s.put(system.Rest, map[string]string{"/opt/db/lib": "usual", "/opt/db/alias": "-> lib"})
		s.change(map[string]string{statusFile: machinesPackages + stanza("new", text)})
		s.settle()
		s.prepare()
		folders := s.pending().Edited
		if len(folders) == 0 {
			t.Fatal("nobody will be told of the copies")
		}
		for path, text := range edited {
			want[path], want[editedDir+"/"+folders[len(folders)-1]+path] = text, text
		}
		rest := s.upper(system.Rest)
		delete(rest, pendingFile)
		same(t, rest, want)
	}
	same(t, len(s.pending().Edited), 2)
}

func TestTheProjectsHoldsWaitWithTheirVersions(t *testing.T) {
	held := func(name, version string) string {
		return strings.Replace(stanza(name, version), "install ok", "hold ok", 1)
	}
	s := newScene(t)
	s.change(map[string]string{statusFile: stanza("libssl", "1") + held("kernel", "1")})
	s.prepare()
	s.put(system.Lists, map[string]string{"/status": held("libssl", "1") + held("kernel", "1") + held("db", "7") + stanza("web", "2") +
		"Package: never\nStatus: hold ok not-installed\n"})
	s.change(map[string]string{statusFile: stanza("libssl", "2") + held("kernel", "2")})
	s.prepare()
	same(t, s.pending(), pending{Version: pendingVersion, Install: map[string]string{"db": "7", "libssl": "1", "web": "2"}, Hold: []string{"db", "libssl", "never"}})
	if advice := s.pending().advice(); !strings.Contains(advice, "install db=7 libssl=1 web && sudo apt-mark hold db libssl never") {
		t.Error(advice)
	}
}

func TestMountPointsOfEarlierSessionsGo(t *testing.T) {
	s := newScene(t)
	own := map[string]string{"/etc/machine-id": "", "/etc/shipped": "", "/etc/daemons": "", "/etc/full": "text", "/opt/empty": ""}
	s.put(system.Rest, own)
	s.put(system.Rest, map[string]string{"/etc/agent/settings.json": ""})
	for path := range s.upper(system.Rest) {
		must(t, os.Chmod(s.l.path(system.Rest.Upper(), path), 0o444))
	}
	must(t, os.Chtimes(s.l.path(system.Rest.Upper(), "etc/shipped"), time.Time{}, time.Unix(1e9, 0)))
	own["/etc/writable"] = ""
	s.put(system.Rest, map[string]string{"/etc/writable": ""})
	must(t, os.Chown(s.l.path(system.Rest.Upper(), "etc/daemons"), 101, 101))
	found, err := survey(t.Context(), layerjob.Folders{Layer: string(s.l), Engine: s.l.path("missing")})
	must(t, err)
	same(t, found.Files[0].Files, 5)
	s.prepare()
	same(t, s.upper(system.Rest), own)
}

func TestTheMachinesNewAccountsJoinTheProjects(t *testing.T) {
	s := newScene(t)
	seed := content(t, s.l.path(system.Rest.Seed()))
	s.put(system.Rest, map[string]string{
		"/etc/passwd": seed["/etc/passwd"] + "db:x:103:103::/var/lib/db:/bin/sh\n", "/etc/group": seed["/etc/group"] + "db:x:103:\n",
		"/etc/shadow": seed["/etc/shadow"] + "db:hash:1::::::\n",
	})
	s.change(map[string]string{"/etc/passwd": "web:x:103:103::/:/bin/false\n", "/etc/group": "web:x:103:\n"})
	s.upgrade()
	s.prepare()
	same(t, s.upper(system.Rest), map[string]string{
		"/etc/passwd": seed["/etc/passwd"] + "db:x:103:103::/var/lib/db:/bin/sh\nweb:x:999:999::/:/bin/false\n",
		"/etc/group":  seed["/etc/group"] + "db:x:103:\nweb:x:999:\n",
		"/etc/shadow": seed["/etc/shadow"] + "db:hash:1::::::\nweb:*:::::::\n",
	})
}

func TestNoLinkInAnUpperFolderIsFollowed(t *testing.T) {
	s := newScene(t)
	outside := t.TempDir()
	files := map[string]string{"/db": "x", "/editor": "x", "/passwd": "x:x:5:5:::\n", "/ld.so.cache": "x", "/pending.json": "x"}
	put(t, outside, files)
	s.install()
	s.put(system.Usr, map[string]string{"/bin": "-> " + outside})
	s.put(system.Rest, map[string]string{"/etc": "-> " + outside, ownDir: "-> " + outside})
	s.put(system.Lists, map[string]string{"/info/odd.list": "/usr/../.." + outside + "/db\n/usr/\x00\n/\n/usr/local/\n" + strings.Repeat("/x", 5000)})
	s.upgrade()
	s.prepare()
	same(t, content(t, outside), files)
	same(t, s.pending().Install, map[string]string{"db": "7"})
}

func TestPendingHoldsOnlyNamesOfPackages(t *testing.T) {
	got := parsePending(`{"install": {"ok:i386": "1:2~a", "-o": "1", "a b": "1", "b": "../x"}, "remove": ["?installed", "g++"]}`)
	same(t, got, pending{Version: pendingVersion, Install: map[string]string{"ok:i386": "1:2~a"}, Remove: []string{"g++"}})
	same(t, parsePending(`{"remove": ["a"], "install": 3}`).isEmpty(), true)
}

func TestStatusNamesPackagesAsAptDoes(t *testing.T) {
	s := parseStatus(stanza("dpkg", "1") + stanza("lib", "2") + strings.Replace(stanza("lib", "3"), "amd64", "i386", 1) +
		strings.Replace(stanza("gone", "4"), "install ok installed", "deinstall ok config-files", 1) +
		"Package: half\nStatus: install ok unpacked\nArchitecture: all\nVersion: 5\nConffiles:\n /etc/a b 0123 obsolete")
	same(t, s.versions(), map[string]string{"dpkg": "1", "lib": "2", "lib:i386": "3", "half": "5"})
	same(t, s["half"].conffiles, map[string]string{"/etc/a b": "0123"})
	same(t, s.automatic("Package: lib\nArchitecture: i386\nAuto-Installed: 1\n\nPackage: half\nArchitecture: amd64\nAuto-Installed: 1"), map[string]bool{"lib:i386": true, "half": true})
}

func FuzzStatus(f *testing.F) {
	f.Add(machinesPackages)
	f.Add(" x\nPackage\n:\nConffiles:\n \n")
	f.Fuzz(func(t *testing.T, text string) {
		s := parseStatus(text)
		if s.automatic(text); len(s.versions()) > len(s) {
			t.Fatal(s)
		}
	})
}

func TestTheSurveyListsPackagesAndOtherFiles(t *testing.T) {
	s := newScene(t)
	s.install()
	s.put(system.Rest, map[string]string{pendingFile: `{"install": {"web": "2"}}`, "/srv" + strings.Repeat("/d", maxDepth+1): "deep"})
	found, err := survey(t.Context(), layerjob.Folders{Layer: string(s.l), Engine: s.l.path("missing")})
	must(t, err)
	same(t, found.Packages, []api.SystemPackage{
		{Name: "db", Version: "7", State: api.Installed}, {Name: "editor", Version: "1", State: api.Removed}, {Name: "libdb", Version: "3", State: api.Dependency},
		{Name: "libssl", Version: "1.5", State: api.Dependency}, {Name: "web", Version: "2", State: api.ToInstall},
	})
	counts := map[string]int{}
	for _, f := range found.Files {
		counts[f.Path] = f.Files
	}
	same(t, counts, map[string]int{"/etc": 2, "/opt": 1, "/usr/lib/node_modules": 1, "/usr/local/bin": 2, "/var/lib/db": 1})
	if !found.Incomplete || found.Size == 0 || found.ContainersSize != 0 {
		t.Errorf("got %+v", found)
	}
}
