package tests

import (
	"strings"
	"testing"
)

func TestOnlyWhatStaysOnTheScreenReachesATerminal(t *testing.T) {
	t.Parallel()
	const (
		reading  = "\x1b]52;c;?\a"
		file     = "\x1b]1337;File=name=eA==:eA==\a"
		report   = "\x1b[21t"
		copying  = "\x1b]52;c;aGk=\a"
		question = "\x1b[6n"
		drawing  = "\x1b[1;31mred ✳\x1b[0m"
		link     = "\x1b]8;;https://example.com\x1b\\"
		all      = reading + file + report + copying + question + drawing + link + "end"
	)
	p := newProject(t)
	p.write("output", all)
	p.setPolicy("[session]\nrecord = true\n")
	p.ssh("cat output").prints(all) // a pipe gets every byte
	p.ssh("cat output >&2").ok().says(all)

	for name, script := range map[string]string{
		"ssh":                  "ssh $1 cat output",
		"ssh -T":               "ssh -T $1 cat output",
		"ssh with piped input": "echo | ssh $1 'cat output >&2'",
		"ssh with forwards":    "ssh -n -R 9000:localhost:9 -R 9001:localhost:9 $1 cat output",
		"ssh into a file":      "ssh $1 'cat output >&2' >/dev/null",
		"ssh without errors":   "ssh -T $1 cat output 2>/dev/null",
		"run":                  "agentuser run $2 -- cat output",
		"run with piped input": "echo | agentuser run $2 -- cat output",
		"run into a file":      "agentuser run $2 -- sh -c 'cat output >&2' >/dev/null",
	} {
		t.Run(name, func(t *testing.T) {
			alice.command(t, "sh", "-c", script, "sh", p.login(), p.name).terminal().wait().ok().
				says(copying, question, drawing, link).lacks(reading, file, report)
		})
	}

	// What is not the terminal stays exact, and apart.
	alice.command(t, "sh", "-c", "ssh -T $0 'cat output >&2' 2>$1/err; ssh $0 cat output >$1/out", p.login(), p.dir).terminal().wait().prints("")
	p.sh("cat err out").prints(all + all)
	const shared = `ssh -fNM -S $1/master $0; ssh -S $1/master $0 cat output >$1/out; ssh -q -S $1/master -O exit $0`
	alice.command(t, "sh", "-c", shared, p.login(), p.dir).terminal().wait().ok()
	p.sh("cat out").prints(all)

	id := alice.agentuser(t, "run", p.name, "--detach", "--", "sh", "-c", "cat output; touch shown; read -r _; cat output").text()
	eventually(t, "the first output", func() bool { return strings.Contains(p.sh("ls").text(), "shown") })
	attached := alice.command(t, "agentuser", "attach", id).terminal()
	attached.expect(link + "end")
	attached.send("\r")
	attached.wait().ok().says(copying, question).lacks(reading, file, report)

	alice.command(t, "agentuser", "replay", id, "--speed", "99").terminal().wait().ok().says(drawing).lacks(reading, file, report, copying, question, link)
	alice.agentuser(t, "replay", id, "--export").ok().says("1337;File")
}

func TestAttachAsksNoOldQuestionAndCopiesNothingAgain(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	id := alice.agentuser(t, "run", p.name, "--detach", "--", "printf", `\033]52;c;aGk=\a\033[6n\033[?2004hend`).text()
	eventually(t, "the run to end", func() bool { return !strings.Contains(alice.agentuser(t, "ps").text(), id) })
	alice.command(t, "agentuser", "attach", id).terminal().wait().ok().says("\x1b[?2004hend").lacks("]52;", "[6n")
}

func TestADiffShowsInvisibleCharactersAndLeavesEmojiAlone(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.draft("d").sshCommand(alice, "cat >b.js").input("x = '\U000e0151'; y\u3164 = '❤\ufe0f 日本'\n").run().ok()
	alice.agentuser(t, "draft", "diff", p.name, "d").ok().says(`x = '\U000e0151'; y\u3164 = '` + "❤\ufe0f 日本'")
	alice.agentuser(t, "draft", "diff", p.name, "d", "--json").ok().says(`y\u3164`).lacks("\U000e0151")
}

func TestTwoStreamsCannotBeSplicedIntoASequence(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.write("splice", `yes "$(printf '\377\0337\0337\0337')" | head -c 3000000 & yes "$(printf ']52;c;?\a')" | head -c 3000000 >&2; wait`)
	r := p.sshCommand(alice, "sh splice", "-T").terminal().wait().ok()
	if !strings.Contains(r.stdout, "]52;c;?") || strings.Contains(r.stdout, "\x1b]") {
		t.Errorf("%d sequences that read the clipboard, in %d bytes", strings.Count(r.stdout, "\x1b]"), len(r.stdout))
	}
}
