package cast

import (
	"regexp"
	"strings"
	"testing"
	"unicode"
)

func hostile() map[string]string {
	return map[string]string{
		"clipboard":           "\x1b]52;c;cm0gLXJm\a",
		"clipboard with ST":   "\x1b]52;c;cm0gLXJm\x1b\\",
		"title":               "\x1b]0;owned\a",
		"screen's title":      "\x1bkowned\x1b\\",
		"title report":        "\x1b[21t",
		"window size":         "\x1b[8;1;1t",
		"link":                "\x1b]8;;https://example.com\x1b\\",
		"colour query":        "\x1b]11;?\a",
		"device attributes":   "\x1b[c\x1b[>c\x1bZ",
		"cursor report":       "\x1b[6n\x1b[?6n",
		"mode report":         "\x1b[?25$p",
		"version":             "\x1b[>q",
		"answerback":          "\x05",
		"setting request":     "\x1bP$qm\x1b\\",
		"tmux passthrough":    "\x1bPtmux;\x1b\x1b]52;c;eA==\a\x1b\\",
		"kitty graphics":      "\x1b_Ga=q;AAAA\x1b\\",
		"keyboard protocols":  "\x1b[?u\x1b[>1u\x1b[>4;2m\x1b[?4m",
		"mouse and focus":     "\x1b[?1000h\x1b[?25;1004h",
		"printer":             "\x1b[5i",
		"reset":               "\x1bc\x1b[!p",
		"scrollback":          "\x1b[3J",
		"huge counts":         "\x1b[2147483647b\x1b[99999999L",
		"eight-bit controls":  "\u009b\u009d\u0090\u009a",
		"control inside":      "\x1b[6\x00n",
		"overlong":            "\x1b[" + strings.Repeat("1;", 200) + "m",
		"sequence broken off": "\x1b[6\x1b[6n",
	}
}

func TestOnlyDrawingReachesTheTerminal(t *testing.T) {
	const drawing = "größe\r\n\t\b\x1b[1;38;5;208m\x1b[38:2::1:2:3m\x1b[10;20H\x1b[2J\x1b[K\x1b7\x1b8\x1b(0q\x1b(B\x1b[?25l\x1b[?1049h\x1b[1;24r"
	for name, attack := range hostile() {
		text := drawing + attack + drawing
		for cut := range text { // however the events divide it
			var s screen
			if got := string(s.filter(text[:cut])) + string(s.filter(text[cut:])); got != drawing+drawing {
				t.Fatalf("%s, cut at %d: %q", name, cut, got)
			}
		}
	}
}

func FuzzScreen(f *testing.F) {
	for _, attack := range hostile() {
		f.Add("\x1b[1m"+attack, attack)
	}
	harmless := regexp.MustCompile(`\x1b([78DEM]|\([0B]|\[(4|\?(7|25|47|1047|1049))[hl]|\[[0-9;:]*[@A-HJ-MPSTXZ\x60abd-fmrsu])|[\x08\t\r\n]`)
	f.Fuzz(func(t *testing.T, first, second string) {
		var s screen
		for _, out := range []string{string(s.filter(first)), string(s.filter(second)), s.restore()} {
			if strings.ContainsFunc(harmless.ReplaceAllString(out, ""), unicode.IsControl) {
				t.Errorf("passed on %q", out)
			}
		}
	})
}
