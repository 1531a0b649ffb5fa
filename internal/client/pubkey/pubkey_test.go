package pubkey_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"agentuser/internal/client/pubkey"
	"agentuser/internal/sys/hint"
)

func keygen(t *testing.T, args ...string) string {
	t.Helper()
	out, err := exec.Command("ssh-keygen", args...).Output()
	if err != nil {
		t.Fatalf("ssh-keygen %q: %v", args, err)
	}
	return string(out)
}

func content(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// generate returns the path of a new private key.
func generate(t *testing.T, args ...string) string {
	path := filepath.Join(t.TempDir(), "key")
	keygen(t, append(args, "-q", "-N", "", "-C", "me@my laptop", "-f", path)...)
	return path
}

func TestEverySpellingGivesOpenSSHsFingerprint(t *testing.T) {
	for _, kind := range [][]string{{"-t", "ed25519"}, {"-t", "ecdsa"}, {"-t", "rsa", "-b", "2048"}} {
		path := generate(t, kind...) + ".pub"
		line, want := strings.TrimSpace(content(t, path)), strings.Fields(keygen(t, "-l", "-f", path))[1]
		fields := strings.Fields(line)
		utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(line + "\r\n")
		exported := keygen(t, "-e", "-f", path)
		for name, text := range map[string]string{
			"plain":            line + "\n",
			"no comment":       fields[0] + " " + fields[1],
			"BOM and CRLF":     "\ufeff" + line + "\r\n",
			"UTF-16":           utf16,
			"among comments":   "# mine\n\n  " + line + "  \n\n# end",
			"quoted":           `"` + line + `"`,
			"curly quotes":     "“" + line + "”",
			"in a code block":  "```\n" + line + "\n```\n",
			"no-break spaces":  strings.ReplaceAll(line, " ", "\u00a0"),
			"wrapped":          fields[0] + "\n" + strings.TrimSpace(regexp.MustCompile(".{50}").ReplaceAllString(fields[1], "$0\n")) + " me",
			"RFC 4716":         exported,
			"RFC 4716, folded": strings.Replace(exported, "Comment: ", "x-note: a\\\nb\r\nComment: ", 1),
		} {
			got, err := pubkey.Read("input", strings.NewReader(text))
			if err != nil || len(got) != 1 || got[0].Fingerprint != want || got[0].Type != fields[0] {
				t.Errorf("%s, %s: got %v, %v; want %s", kind[1], name, got, err, want)
			}
		}
		got, err := pubkey.Read("input", strings.NewReader(exported+line+"\n"+line))
		if err != nil || len(got) != 3 || got[2].Comment != "me@my laptop" {
			t.Errorf("three keys: got %v, %v", got, err)
		}
	}
}

func TestRefusalsNameTheCauseAndRepeatNothing(t *testing.T) {
	path := generate(t, "-t", "ed25519")
	line := content(t, path+".pub")
	keygen(t, "-q", "-s", path, "-I", "me", path+".pub")
	for text, want := range map[string]string{
		"":                           "holds no key",
		content(t, path):             "private key",
		"PuTTY-User-Key-File-3: rsa": "private key",
		content(t, path+"-cert.pub"): "certificate",
		`from="10.0.0.1" ` + line:    "would not enforce",
		line + line[:50]:             "input:2: this is not a whole",
		line[:50] + "\n" + line:      "input:1: ",
		strings.Repeat(line, 1000):   "larger than 64 KiB",

		"---- BEGIN SSH2 PUBLIC KEY ----\nAAAA":                   "last line is missing",
		content(t, generate(t, "-t", "rsa", "-b", "1024")+".pub"): "1024 bits",
	} {
		_, err := pubkey.Read("input", strings.NewReader(text))
		if err == nil || !strings.Contains(err.Error(), want) || hint.Of(err) == "" || strings.Contains(err.Error(), "AAAA") {
			t.Errorf("%.40q: got %v, want %q and a next step", text, err, want)
		}
	}
}
