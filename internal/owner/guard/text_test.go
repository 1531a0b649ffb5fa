package guard

import (
	"os"
	"slices"
	"strings"
	"testing"
)

func TestSummaryIsSafeToPrint(t *testing.T) {
	same(t, "no notices", Summary("p", nil), "")
	_, list, _ := strings.Cut(Summary("p", []Notice{{Event: Changed, Path: "a\x1b[2J\n/.envrc"}}), "\n")
	same(t, "list", list, `  a\x1b[2J\n/.envrc changed`+"\n")
}

func configSamples() []string {
	return []string{
		"[core]\n\thooksPath = a b  \n\tbare\n",
		"\xef\xbb\xbf[Core]\r\nHooksPath=x\r\nlong = a\\\r\nb\r\n",
		"[core] hooksPath = one ; comment\n# [no]\n;x=y\n[a][b]k=v",
		"[includeIf \"gitdir:~/a \\\"b\\\" ]/\"]\npath = \" q;#\" x\\t\\\\\\\"\\n\n",
		"[Old.Style]\nk = \\\n  joined \\\n\n[submodule \"a/b.c\"]\nurl=\nx = a \"\"\n",
		"[safe]\n\t# a comment\n\tdirectory = *\n",
	}
}

func TestConfigIsReadAsGitReadsIt(t *testing.T) {
	f := newFixture(t, "")
	for _, text := range configSamples() {
		must(t, os.WriteFile(f.cfg.Project.Dir+"/c", []byte(text), 0o644))
		var got, want []string
		for _, s := range parseGitConfig(text) {
			name := slices.DeleteFunc([]string{s.section, s.subsection, s.key}, func(s string) bool { return s == "" })
			got = append(got, strings.Join(name, ".")+"="+s.value)
		}
		for item := range strings.SplitSeq(strings.TrimSuffix(f.sh("git config -z -l -f c"), "\x00"), "\x00") {
			name, value, _ := strings.Cut(item, "\n")
			want = append(want, name+"="+value)
		}
		same(t, text, got, want)
	}
}

func TestWithoutWorkTree(t *testing.T) {
	same(t, "config", withoutWorkTree("[core] worktree = ../a\\\nb\n\tbare = false\n[x]\nworktree=1\n"),
		"[core] \n\tbare = false\n[x]\nworktree=1\n")
}

func FuzzParseGitConfig(f *testing.F) {
	for _, text := range configSamples() {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		end := 0
		for _, s := range parseGitConfig(text) {
			if s.start < end || s.end <= s.start || s.end > len(text) {
				t.Fatalf("%+v overlaps the setting before it, or lies outside the text", s)
			}
			end = s.end
		}
	})
}
