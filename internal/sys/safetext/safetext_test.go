package safetext

import (
	"os/exec"
	"strings"
	"testing"
	"unicode"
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

func TestInvisibleCharactersAreEscapedUnlessTheyShapeTheirNeighbours(t *testing.T) {
	for _, text := range []string{
		"❤\ufe0f", "☺\ufe0e", "1\ufe0f\u20e3", "👩🏽\u200d💻", "🏳\ufe0f\u200d🌈", "🇩🇪", "ℹ\ufe0f",
		"می\u200cخواهم", "क्\u200dष", "한글", "e\u0301", "全角\u3000空白",
	} {
		if got := Line(text); got != text {
			t.Errorf("%+q became %q", text, got)
		}
	}
	for text, want := range map[string]string{
		"y\u3164":               `y\u3164`,
		"a\ufe0f":               `a\ufe0f`,
		"1\ufe0f":               `1\ufe0f`,
		"a\u200db":              `a\u200db`,
		"❤\ufe0f\ufe0f":         "❤\ufe0f" + `\ufe0f`,
		"😀\U000e0151\ufe01":     `😀\U000e0151\ufe01`,
		"葛\U000e0100":           `葛\U000e0100`,
		"😀\u200d\u200d😀":        `😀\u200d\u200d😀`,
		"\xff\ufe0f":            `\xff\ufe0f`,
		"\u17b4\u200d\u17b4":    `\u17b4\u200d\u17b4`,
		"🏴\U000e0067\U000e007f": `🏴\U000e0067\U000e007f`,
	} {
		if got := Line(text); got != want || Line(got) != got {
			t.Errorf("%+q became %q, want %q", text, got, want)
		}
	}
	for r := range unicode.MaxRune {
		ignorable := unicode.In(r, unicode.Cf, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point)
		if ignorable && strings.ContainsRune(Line("a"+string(r)+"b"), r) {
			t.Errorf("%U is not escaped", r)
		}
	}
}
