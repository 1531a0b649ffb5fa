package termfilter

import (
	"io"
	"regexp"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

// samples holds output by the lowest level that passes it on.
func samples() map[Level][]string {
	return map[Level][]string{
		Drawing: {
			"größe ✳ 100%\r\n\t\b", "\x1b[m\x1b[1;38;5;208m\x1b[38:2::1:2:3m\x1b[;1m", "\x1b[10;20H\x1b[2J\x1b[K\x1b7\x1b8\x1b(0q\x1b(B",
			"\x1b[?25l\x1b[?1049h\x1b[1;24r",
		},
		Modes: {
			"\x1b]0;✳ 50% done\a", "\x1b]8;id=1;https://example.com/a%20b\x1b\\", "\x1b]8;;\a", "\x1b[>1u\x1b[<u\x1b[>4;2m",
			"\x1b[?1000h\x1b[?25;1004h\x1b[?2004h\x1b[?2026h", "\x1bc\x1b[!p\x1b[5 q\x1b=", "\x1b]12;#ff0000\a\x1b]112\a", "\x1b[22;0;0t",
		},
		Live: {
			"\x1b]52;c;aGk=\a", "\x1b]52;c;aGk=\x1b\\", "\x1b]11;?\x1b\\", "\x1b[c\x1b[>c\x1b[>0q\x1b[?u\x1b[?25$p", "\x1b[6n\x1b[?6n\x1b[18t",
			"\a\x1b[3J", "\x1b]9;done\a\x1b]9;4;1;50\a\x1b]777;notify;a;b\a\x1b]99;i=7:d=0:p=title;a\a",
		},
		never: {
			"\x1b]52;c;?\a", "\x1b]52;;?\x1b\\", "\x1b]052;c;?\a", "\x1b]52;c;\x00?\a", "\x1b]52;c;%3f\a", "\x1b]5522;type=read\a\x1b[?5522h", // the clipboard
			"\x1b]1337;File=name=eA==:eA==\a", "\x1b]5113;ac=receive\x1b\\", "\x1b_Gt=f,a=q;eA==\x1b\\", "\x18", "\x1b[5i", // files, the printer
			"\x1b[21t\x1b[20t", "\x1bP$qm\x1b\\", "\x1bP+q544e\x1b\\", "\x1b]50;?\a", "\x05\x1bZ", "\x1b[1;1;1;1;1;1*y", "\x1b]99;i=x:a=report;\a", // reports
			"\x1b]4;1;?;x\a", "\x1b]9;7;calc\a", "\x1b]7;file:///\a", "\x1bkname\x1b\\", "\x1bP1000p\x1b\\", "\x1bP@kitty-cmd{}\x1b\\",
			"\x1bPtmux;\x1b\x1b]52;c;?\a\x1b\\", "\x1b[8;1;1t\x1b[3;0;0t", "\x1b[?25;3h\x1b[12l\x1b%@\x1b G",
			"\u009b\u009d\u0090\u009a", "\x1b[2\x001t", "\x1b[2\x1b[21t", "\x1b[2147483647b\x1b[99999L\x1b[99999999999999999999L",
			"\x1b[" + strings.Repeat("1;", 200) + "m",
		},
	}
}

func filter(level Level, writes ...string) string {
	var out strings.Builder
	w := NewWriter(&out, level)
	for _, text := range writes {
		_, _ = io.WriteString(w, text)
	}
	return out.String()
}

func TestEachLevelPassesItsOwnSequencesAndNoOthers(t *testing.T) {
	for needed, list := range samples() {
		for _, sample := range list {
			for level := range never {
				text, want := "<"+sample+">", "<>"
				if level >= needed {
					want = text
				}
				for cut := range len(text) { // however the writes divide it
					if got := filter(level, text[:cut], text[cut:]); got != want {
						t.Fatalf("level %d, %q cut at %d: got %q", level, text, cut, got)
					}
				}
			}
		}
	}
}

func TestEndlessStringsAreDropped(t *testing.T) {
	for _, start := range []string{"\x1b]52;c;", "\x1b_G", "\x1bPq"} {
		var out strings.Builder
		w := NewWriter(&out, Live)
		_, _ = io.WriteString(w, start+strings.Repeat("A", 3*maxText)+"\x1b\\after\x1b]0;title\a")
		if out.String() != "after\x1b]0;title\a" {
			t.Errorf("%q: got %.40q", start, out.String())
		}
	}
}

func TestBytesThatAreNoCharacterCannotActAsControls(t *testing.T) {
	if got := filter(Live, "\x9b21t\xe2\x1b[21t"); got != "\ufffd21t\ufffd" {
		t.Errorf("got %q", got)
	}
}

func FuzzWriter(f *testing.F) {
	for _, list := range samples() {
		for _, sample := range list {
			f.Add("\x1b[1m"+sample, sample)
		}
	}
	f.Add("\x1b[0", "4h")
	drawing := regexp.MustCompile(`\x1b([78DEM]|\([0B]|\[(0*4|\?[0-9;:]*)[hl]|\[[0-9;:]*[@A-HJ-MPSTXZ\x60abd-fmrsu])|[\x08-\r]`)
	f.Fuzz(func(t *testing.T, first, second string) {
		if out := filter(Drawing, first, second); strings.ContainsFunc(drawing.ReplaceAllString(out, ""), unicode.IsControl) {
			t.Errorf("passed on %q", out)
		}
		if out := filter(Live, first, second); !utf8.ValidString(out) || filter(Live, out) != out || strings.Contains(out, "\x1bP") {
			t.Errorf("passed on %q", out)
		}
	})
}

func BenchmarkWriter(b *testing.B) {
	text := []byte(strings.Repeat("\x1b[32mok\x1b[0m  a line of ordinary output, with a mark ✓\r\n", 600))
	w := NewWriter(io.Discard, Live)
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		_, _ = w.Write(text)
	}
}
