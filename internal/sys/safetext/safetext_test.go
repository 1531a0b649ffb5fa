package safetext

import (
	"os/exec"
	"strings"
	"testing"
)

func TestEscaping(t *testing.T) {
	for _, c := range []struct{ in, line, block string }{
		{"größe 日本.txt", "größe 日本.txt", "größe 日本.txt"},
		{"a\nb\tc\r", `a\nb\tc\r`, "a\nb\tc\\r"},
		{"\x1b]52;c;x\a", `\x1b]52;c;x\a`, `\x1b]52;c;x\a`},
		{"\u009b\u202e\u2028", `\u009b\u202e\u2028`, `\u009b\u202e\u2028`},
		{"\xff\x9b", `\xff\x9b`, `\xff\x9b`},
	} {
		if got := Line(c.in); got != c.line || Line(got) != got {
			t.Errorf("Line(%q) = %q, want %q", c.in, got, c.line)
		}
		if got := Block(c.in); got != c.block {
			t.Errorf("Block(%q) = %q, want %q", c.in, got, c.block)
		}
	}
}

func TestClipCountsCharacters(t *testing.T) {
	if got := Clip("ääää", 3) + Clip("öö", 2); got != "ää…öö" {
		t.Errorf("got %q", got)
	}
}

func TestShellWordsComeBackWhole(t *testing.T) {
	words := []string{"plain", "", "two words", "it's", "$(id) `id` *", "a\nb", "~", `\`}
	out, err := exec.CommandContext(t.Context(), "sh", "-c", `printf '%s\0' `+Shell(words...)).Output()
	if want := strings.Join(words, "\x00") + "\x00"; err != nil || string(out) != want {
		t.Errorf("got %q, %v; want %q", out, err, want)
	}
}
