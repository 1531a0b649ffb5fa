package policy

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"

	"agentuser/internal/model/netrule"
	"agentuser/internal/sys/hint"
)

const sample = `# größe
[files]
read = ["~/.nvm/", "/opt//node"]
write = []
hide = ["./.env ", "config/keys"]
protect = [".git/hooks"]
devices = ["/dev/kvm"]

[network]
mode = "Ask"
allow = ["@Claude", "GitHub.com.:22", "https://example.com/docs", "example.com"]

[session]
linger = true
path = ["~/.nvm/versions/node/*/bin"]
env = { EDITOR = "vi", JOBS = 4 }

[limits]
memory = "8GiB"
cpus = 1.5
processes = 4_096
disk = "unlimited"
`

func samplePolicy() Policy {
	return Policy{
		Files: Files{
			Read: []string{"~/.nvm", "/opt/node"}, Write: []string{}, Hide: []string{".env", "config/keys"},
			Protect: []string{".git/hooks"}, Devices: []string{"/dev/kvm"},
		},
		Network: Network{Mode: netrule.Ask, Allow: []string{"@claude", "github.com:22", "example.com"}},
		Session: Session{Linger: new(true), Path: []string{"~/.nvm/versions/node/*/bin"}, Env: map[string]string{"EDITOR": "vi", "JOBS": "4"}},
		Limits:  Limits{Memory: 8 << 30, CPUs: 1.5, Processes: 4096, Disk: Unlimited},
	}
}

func parse(t testing.TB, text string) Policy {
	t.Helper()
	p, err := Parse("p.toml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func configure(t testing.TB, text string) Config {
	t.Helper()
	c, err := ParseConfig("config.toml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func same[T any](t testing.TB, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmp.AllowUnexported(netrule.Denial{}), cmp.Comparer(func(a, b netrule.Rule) bool { return a == b })); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func inUTF16(text string, order binary.AppendByteOrder) (data []byte) {
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return data
}

func TestEveryWayToSaveAPolicyReadsTheSame(t *testing.T) {
	windows := strings.ReplaceAll(sample, "\n", "\r\n")
	for name, data := range map[string][]byte{
		"plain":             []byte(sample),
		"BOM":               []byte("\ufeff" + sample),
		"CRLF":              []byte(windows),
		"CR":                []byte(strings.ReplaceAll(sample, "\n", "\r")),
		"no last line feed": []byte(strings.TrimSpace(sample)),
		"UTF-16LE":          inUTF16("\ufeff"+windows, binary.LittleEndian),
		"UTF-16BE":          inUTF16("\ufeff"+sample, binary.BigEndian),
	} {
		t.Run(name, func(t *testing.T) { same(t, parse(t, string(data)), samplePolicy()) })
	}
}

func TestUTF16WithoutAMarkIsRefusedWithTheLineAndTheCure(t *testing.T) {
	for want, data := range map[string][]byte{
		"little.toml:1: this line is not UTF-8":   inUTF16(sample, binary.LittleEndian),
		"big.toml:1: this line is not UTF-8":      inUTF16(sample, binary.BigEndian),
		"appended.toml:2: this line is not UTF-8": append([]byte("[files]\n"), inUTF16("hide = []\n", binary.LittleEndian)...),
	} {
		name, _, _ := strings.Cut(want, ":")
		_, err := Parse(name, data)
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(hint.Of(err), "Save the file as UTF-8") {
			t.Errorf("got %v (%s), want %s", err, hint.Of(err), want)
		}
	}
}

func TestEveryWayToSpellAKeyReadsTheSame(t *testing.T) {
	for _, text := range []string{
		"[session]\nenv = { A = 'b' }", "[session]\nenv.A = 'b'", "[session.env]\nA = 'b'",
		`session.env."A" = "b"`, "session = { env = { A = '''b''' } }",
	} {
		same(t, parse(t, text), Policy{Session: Session{Env: map[string]string{"A": "b"}}})
	}
}

func TestAFaultIsNamedWithItsLineAndTheNextStep(t *testing.T) {
	for text, want := range map[string]string{
		"[files]\nread = []\nhide = [,]\n\n":                         "p.toml:3:",
		"[files]\nread = [\n'/a'":                                    "p.toml:3:",
		"[network]\n\nalow = []":                                     "p.toml:3: unknown key network.alow (the nearest is network.allow)",
		"[network]\nallowed_hosts = []":                              "the nearest is network.allow",
		"[nettwork]\nallow = []":                                     "p.toml:1: unknown key nettwork (the nearest is network)",
		"allow = []":                                                 "Did you mean allow, under [network]?",
		"[files]\nnested = true":                                     "the nearest is session.nested",
		"[Network]":                                                  "Did you mean [network]?",
		"[limits]\nMemory = '1G'":                                    "the nearest is limits.memory",
		"network = { mod = 'ask' }":                                  "the nearest is network.mode",
		`"network.mode" = "public"`:                                  "unknown key",
		"[[network]]":                                                "network: must be a table",
		"[network]\nallow = [\n'a.com',\n'*.com',\n]":                "p.toml:4: network.allow: *.com is too broad",
		"[network]\nallow = 'a.com'":                                 "must be a list",
		"[network]\n\nallow = [['a.com']]":                           "p.toml:3: network.allow: each entry must be text",
		"[network]\nallow = ['@cluade']":                             "the nearest is @claude",
		"[network]\nmode = 'open'":                                   `p.toml:2: network.mode: "open" is not a network mode`,
		"[network]\nmode = ask":                                      "text goes in double quotes",
		"[network]\nmode = “ask”":                                    "typographic quotes",
		"[network]\nmode\u00a0= 'ask'":                               "invisible character",
		"[network]\nmode = 'ask'\nmode = 'none'":                     "p.toml:3:",
		"[files]\n[network]\n[files]":                                "merge the two",
		"# caf\xe9":                                                  "p.toml:1: this line is not UTF-8",
		"[files]\nread = ['tools']":                                  "not a full path",
		"[files]\nread = ['$HOME/x']":                                "with ~/ for the owner's home",
		"[files]\nread = ['~bob/x']":                                 "not a full path",
		"[files]\nread = ['~/../bob']":                               "contains ..",
		"[files]\nwrite = ['//']":                                    "the whole machine",
		"[files]\nread = ['/proc/1']":                                "the machine's processes",
		"[files]\nwrite = ['/dev/kvm']":                              "Name a device in devices",
		"[files]\ndevices = ['/etc/shadow']":                         "not a device",
		"[files]\ndevices = ['/dev/../etc/shadow']":                  "contains ..",
		"[files]\nhide = ['*.pem']":                                  "patterns are not expanded",
		"[files]\nhide = ['/home/a/p/.env']":                         "not a path within the project",
		"[files]\nhide = ['./']":                                     "not a path within the project",
		"[files]\nhide = ['']":                                       "empty",
		`files.hide = ["a\u001b[2J"]`:                                `"a\x1b[2J" holds a control character`,
		"[session]\nlinger = 'yes'":                                  "must be true or false",
		"[session]\npath = ['/a:/b']":                                "contains a colon",
		"[session]\npath = ['/a/v*/bin']":                            "pattern",
		"[session]\nenv = ['A=b']":                                   "must be a table",
		"[session]\nenv.'A=B' = 'c'":                                 "not a variable's name",
		"[session]\nenv.'' = 'c'":                                    "not a variable's name",
		"[session]\nenv.A.B = 'c'":                                   "unknown key",
		"[session.env.A]":                                            "must be text",
		"[session]\nenv.PATH = '/a'":                                 "path, under [session]",
		"[limits]\nmemory = 8":                                       `"8" is less than the least, 16MiB`,
		"[limits]\nmemory = '1,5GiB'":                                "is not a size",
		"[limits]\nmemory = '9999999T'":                              "is not a size",
		"[limits]\nmemory = nan":                                     "is not a size",
		"[limits]\nmemory = 'nan B'":                                 "is not a size",
		"[limits]\ncpus = 0":                                         `For no limit, write "unlimited"`,
		"[limits]\ncpus = nan":                                       "must be a number of processors",
		"[limits]\nprocesses = -1":                                   "must be a whole number",
		"#" + strings.Repeat("x", MaxSize):                           "larger than 256KiB",
		"files.read = [" + strings.Repeat("'/a',", MaxPaths+1) + "]": "the most is 256",
	} {
		_, err := Parse("p.toml", []byte(text))
		if err == nil || hint.Of(err) == "" || !strings.Contains(err.Error()+"\n"+hint.Of(err), want) {
			t.Errorf("%.60q: got %v (%s), want %q and a next step", text, err, hint.Of(err), want)
		}
	}
}

func TestSizes(t *testing.T) {
	for written, want := range map[string]int64{
		`"8GiB"`: 8 << 30, `"8g"`: 8 << 30, `"8Gi"`: 8 << 30, `" 1.5 GiB "`: 3 << 29, `"2GB"`: 2e9, `"512 mb"`: 512e6, `1_073_741_825`: 1<<30 + 1,
	} {
		same(t, parse(t, "limits.memory = "+written).Limits.Memory, want)
		same(t, parse(t, "limits.memory = "+quote(FormatSize(want))).Limits.Memory, want)
	}
}

func TestLoadTellsAMissingFileFromOneThatIsNoFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "p.toml")
	if _, err := Load(path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing policy gave %v", err)
	}
	c, err := LoadConfig(path)
	if same(t, c, DefaultConfig()); err != nil {
		t.Error(err)
	}
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := LoadConfig(path); err == nil {
		t.Error("a pipe passed for a configuration")
	}
	if err := errors.Join(os.Remove(path), os.WriteFile(path, []byte(sample), 0o600)); err != nil {
		t.Fatal(err)
	}
	p, err := Load(path)
	if same(t, p, samplePolicy()); err != nil {
		t.Error(err)
	}
}

func TestConfigReadsEveryKey(t *testing.T) {
	c := configure(t, `
accounts = { first_uid = 90000, self_service_group = "devs" }
gateway.port = 2200
proxy = { url = "u:hunter2@proxy.example:3128", no_proxy = [".corp.example"] }
disk.reserve = "5GiB"
defaults.session.env.EDITOR = "vi"
[ceiling]
modes = ["allowlist"]
denied_hosts = ["*.zip"]
memory = "4GiB"
record = true
nested = false
sudo = false
containers = false
follow_tools = false
devices = []
projects_per_person = 3`)
	want := DefaultConfig()
	want.FirstUID, want.SelfServiceGroup, want.Port, want.DiskReserve = 90000, "devs", 2200, 5<<30
	want.Proxy = netrule.Proxy{URL: "http://u:hunter2@proxy.example:3128", NoProxy: []string{".corp.example"}}
	want.Defaults.Session.Env = map[string]string{"EDITOR": "vi"}
	zip, _ := netrule.ParseDenial("*.zip")
	want.Ceiling = Ceiling{
		Modes: []netrule.Mode{netrule.Allowlist}, DeniedHosts: []netrule.Denial{zip}, Limits: Limits{Memory: 4 << 30},
		Record: true, Devices: []string{}, ProjectsPerPerson: 3,
	}
	same(t, c, want)
	same(t, []bool{c.HoldsPassword(), DefaultConfig().HoldsPassword()}, []bool{true, false})
	if data, err := json.Marshal(c); err != nil || strings.Contains(string(data), "hunter2") {
		t.Errorf("as JSON: %s, %v", data, err)
	}
}

func TestConfigErrorsNeverShowTheProxysPassword(t *testing.T) {
	for _, line := range []string{
		`url = "ftp://u:hunter2@p"`, `url = "http://u:hunter2#@p"`, `url = http://u:hunter2@p`,
		`url = "http://u:hunter2@p`, `uri = "http://u:hunter2@p"`, `url = ["http://u:hunter2@p"]`,
	} {
		_, err := ParseConfig("c", []byte("[proxy]\n"+line))
		if err == nil || !strings.HasPrefix(err.Error(), "c:2: ") || strings.Contains(err.Error()+hint.Of(err), "hunter2") {
			t.Errorf("%s: %v", line, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(sample))
	f.Add([]byte("network = { allow = [\n'a.com' # x\n, 'b.com'] }\nsession.env.A = 1"))
	f.Fuzz(func(t *testing.T, data []byte) {
		d, err := Open("p", data, DefaultConfig())
		if err != nil {
			if strings.ContainsAny(err.Error()+hint.Of(err), "\x1b\n\r") {
				t.Errorf("unescaped: %q", err)
			}
			return
		}
		rendered, err := Render("p", d.Policy(), DefaultConfig())
		if err != nil {
			t.Fatal(err)
		}
		same(t, parse(t, string(rendered)), d.Policy())
		if err := errors.Join(d.Add("files.read", "/new"), d.Remove("network.allow", "a.com"), d.Set("session.env.NEW", "x")); err != nil {
			t.Fatal(err)
		}
	})
}
