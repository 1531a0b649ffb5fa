package aptsource

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func write(t testing.TB, root, path, text string) {
	t.Helper()
	path = filepath.Join(root, path)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
}

func machine(t testing.TB, files ...File) string {
	t.Helper()
	root := t.TempDir()
	for _, f := range files {
		write(t, root, f.Path, f.Text)
	}
	return root
}

func same[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func hosts(s Sources) (all []string) {
	for _, u := range s.URLs {
		all = append(all, u.Scheme+" "+u.Host)
	}
	return all
}

func TestOneLineSourcesKeepTheirOptionsAndLoseTheirLogins(t *testing.T) {
	s := Read(machine(t, File{mainList, `# deb http://old:hunter2@off.example/debian stable main
deb http://deb.example/debian stable main contrib # hunter2
	deb-src   [ arch=amd64,arm64 signed-by=/usr/share/keyrings/a.gpg,/etc/apt/keyrings/b.asc ]  https://me@corp:hunter2@private.example:8443/$(ARCH) ./
deb [trusted=yes] "http://[2001:db8::1]:81/flat" /
deb mirror://me:hunter2@lists.example/mirrors.txt noble main
deb cdrom:[Debian GNU/Linux 13]/ trixie main
deb file:/srv/debs ./
deb https://me:hun/ter2@slash.example/ stable main
deb https://query.example/?token=hunter2 stable main
hunter2
deb https://path.example/a1B2c3D4e5F6g7H8i9J0k1L2/debian stable main
`}))
	same(t, s.Files, []File{{mainList, `deb http://deb.example/debian stable main contrib
deb-src [arch=amd64,arm64 signed-by=/usr/share/keyrings/a.gpg,/etc/apt/keyrings/b.asc] https://private.example:8443/$(ARCH) ./
deb [trusted=yes] http://[2001:db8::1]:81/flat /
deb mirror://lists.example/mirrors.txt noble main
`}})
	same(t, hosts(s), []string{"http deb.example", "https private.example:8443", "http [2001:db8::1]:81", "http lists.example"})
	same(t, s.Keyrings, []string{"/etc/apt/keyrings/b.asc", "/usr/share/keyrings/a.gpg"})
	same(t, s.LeftOut, []string{
		mainList + ":6: it is not fetched over http or https", mainList + ":7: it is not fetched over http or https",
		mainList + ":8: its address is not valid", mainList + ":9: its address seems to hold a token", mainList + ":10: it is not a source",
		mainList + ":11: its address seems to hold a token",
	})
}

func TestATokenInAPathLeavesTheSourceOut(t *testing.T) {
	for segment, kept := range map[string]bool{
		"aBcDeFgH1jKlMnOp": false, "aBc-eFg_1jKl": false, "123e4567-e89b-42d3-a456-426614174000": false,
		"xUbuntu_24.04": true, "Raspbian_9.0": true, "debian-security": true, "ubuntu2404-x86_64": true, "Debian12": true,
	} {
		s := Read(machine(t, File{mainList, "deb https://a.example/" + segment + "/debian stable main\n"}))
		if (len(s.Files) == 1) != kept || (len(s.LeftOut) == 0) != kept {
			t.Errorf("%s gives %+v", segment, s)
		}
	}
}

func TestLinesMayEndInCRAlone(t *testing.T) {
	s := Read(machine(t, File{mainList, "# ours\rdeb http://a.example s main\rdeb http://b.example s main\r"}))
	same(t, hosts(s), []string{"http a.example", "http b.example"})
}

func TestStanzasKeepTheirFieldsAndLoseTheirLogins(t *testing.T) {
	const path = partsDir + "/all.sources"
	const key = "Signed-By:\n -----BEGIN PGP PUBLIC KEY BLOCK-----\n .\n /mDMEYCQjIxYJKwYB\n -----END PGP PUBLIC KEY BLOCK-----\n"
	text := `Types: deb deb-src
# http://me:hunter2@snapshot.example
uris: http://a.example/debian file:/srv/debs
  https://me:hunter2@b.example/debian
Suites: stable stable-updates
Components: main
X-Note: hunter2
Signed-By: /usr/share/keyrings/a.gpg

Enabled: No
Types: deb
URIs: http://off.example
Suites: stable


Types: deb
Suites: stable

Types: deb
URIs: https://c.example
Suites: ./
Enabled: yes
` + strings.TrimSuffix(key, "\n")
	for _, saved := range []string{text, "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n")} {
		s := Read(machine(t, File{path, saved}))
		same(t, s.Files, []File{{path, `Types: deb deb-src
uris: http://a.example/debian https://b.example/debian
Suites: stable stable-updates
Components: main
Signed-By: /usr/share/keyrings/a.gpg

Types: deb
URIs: https://c.example
Suites: ./
Enabled: yes
` + key}})
		same(t, hosts(s), []string{"http a.example", "https b.example", "https c.example"})
		same(t, s.Keyrings, []string{"/usr/share/keyrings/a.gpg"})
		same(t, s.LeftOut, []string{path + ":1: it is not fetched over http or https", path + ":16: it is not a source"})
	}
}

func TestListsOfMirrorsComeWithTheirSources(t *testing.T) {
	const list, sources = "/etc/apt/mirrors/debian.list", "deb mirror+file:///etc/apt/mirrors/debian.list stable main\ndeb-src mirror+file:/etc/apt/mirrors/debian.list stable main\n"
	s := Read(machine(t,
		File{mainList, sources + "deb mirror+file:/etc/apt/missing stable main\n"},
		File{list, "# near\nhttps://me:hunter2@near.example/debian\tpriority:1 type:index\nmirror+file:" + list + "\nhttp://far.example/debian\n"}))
	same(t, s.Files, []File{{list, "https://near.example/debian\tpriority:1\ttype:index\nhttp://far.example/debian\n"}, {mainList, sources}})
	same(t, hosts(s), []string{"https near.example", "http far.example"})
	same(t, len(s.LeftOut), 2)
}

func TestOnlyTheFilesThatAptReadsCount(t *testing.T) {
	root := t.TempDir()
	same(t, len(Read(root).Files)+len(Read(root).LeftOut), 0)
	for i, name := range []string{"a_1-2.list", "a.list.save", "a.list~", ".a.list", "a b.list", "a", "folder.list/a.list"} {
		write(t, root, partsDir+"/"+name, fmt.Sprintf("deb http://host%d.example stable main\n", i))
	}
	write(t, root, partsDir+"/huge.list", "deb http://huge.example stable main\n"+strings.Repeat("#", maxFileSize))
	s := Read(root)
	same(t, hosts(s), []string{"http host0.example"})
	same(t, len(s.LeftOut), 2)
}

func TestStampsShowEveryChange(t *testing.T) {
	for _, path := range []string{mainList, partsDir + "/a.list", partsDir + "/new.list", "/srv/mirrors"} {
		root := machine(t, File{partsDir + "/a.list", "deb mirror+file:/srv/mirrors stable main\n"})
		stamps := Read(root).Stamps
		same(t, stamps.Current(), true)
		write(t, root, path, "# changed\n")
		if stamps.Current() {
			t.Errorf("a change to %s went unnoticed", path)
		}
	}
}

func FuzzCleanSourcesStayAsTheyAre(f *testing.F) {
	f.Add("deb [a=b] https://me:pw@a.example/x stable main\n", "Types: deb\nURIs: http://me:pw@b.example\n mirror://c.example\nSuites: s\n")
	f.Fuzz(func(t *testing.T, lines, stanzas string) {
		first := Read(machine(t, File{mainList, lines}, File{partsDir + "/a.sources", stanzas}))
		for _, u := range first.URLs {
			same(t, u.User == nil, true)
		}
		same(t, hosts(Read(machine(t, first.Files...))), hosts(first))
	})
}
