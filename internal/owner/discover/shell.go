package discover

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/creack/pty"

	"agentuser/internal/sys/pathinfo"
)

// Signs in a start-up file that it acts otherwise inside a multiplexer, or without a terminal.
const (
	multiplexerSign = `(?i)\b(tmux|zellij|byobu)|\bSTY\b|\bscreen +-`
	terminalSign    = `-t +[012]\b|\b(isa)?tty +(-s|std|>)`
)

var errNoAnswer = errors.New("the shell gave no answer")

// askShell returns the variables of the owner's interactive login shell, which is
// where version managers add themselves. If that shell does not answer, it settles
// for less and says so in note.
func askShell(ctx context.Context, files *startup) (env map[string]string, note string) {
	defer files.restamp()
	q := question{shell: files.shell, env: firstEnvironment(files.home, files.shell), interactive: true}
	env, err := q.ask(ctx)

	// A file that starts a multiplexer does the rest of its work in the shell that runs there.
	again := q
	again.env, again.terminal = insideMultiplexer(q.env), files.mentions(terminalSign)
	if again.terminal {
		again.env["TERM"] = "screen-unknown" // no program can take over a terminal that it does not know
	}
	if again.terminal || files.mentions(multiplexerSign) || errors.Is(err, errNoAnswer) {
		inner, _ := again.ask(ctx)
		env = merged(env, inner)
	}
	if env != nil {
		return env, ""
	}

	note = "it did not tell its PATH as an interactive shell, so some tools may be missing; it is asked again when a start-up file changes"
	q.interactive = false
	if env, _ = q.ask(ctx); env == nil {
		env = guessedEnvironment(files.home, files.shell)
	}
	return env, note
}

// firstEnvironment is that of a new login. The multiplexers are given a place where no
// socket can be, so that they neither start a server nor find the owner's. One that is
// given a socket's path, as with `tmux -S`, does reach it, but has no terminal to attach.
func firstEnvironment(home, shell string) map[string]string {
	env := map[string]string{"PATH": "/usr/local/bin:/usr/bin:/bin"}
	for _, file := range sessionFiles() {
		for line := range strings.Lines(readStart(file, startupFileLimit)) {
			name, value, ok := strings.Cut(strings.TrimPrefix(strings.TrimSpace(line), "export "), "=")
			if ok && !strings.ContainsAny(name, "# \t") {
				env[name] = strings.Trim(value, `"'`)
			}
		}
	}
	maps.Copy(env, map[string]string{
		"HOME": home, "SHELL": shell, "USER": os.Getenv("USER"), "LOGNAME": os.Getenv("LOGNAME"), "TERM": "xterm-256color",
		"TMUX_TMPDIR": os.DevNull, "SCREENDIR": os.DevNull, "ZELLIJ_SOCKET_DIR": os.DevNull, "BYOBU_DISABLE": "1",
	})
	return env
}

// sessionFiles are where a login gets its first variables, before any shell runs.
func sessionFiles() []string {
	return []string{"/etc/environment", "/etc/default/locale", "/etc/locale.conf"}
}

func insideMultiplexer(outer map[string]string) map[string]string {
	env := maps.Clone(outer)
	maps.Copy(env, map[string]string{"TMUX": os.DevNull + "/none,0,0", "STY": "0.none", "ZELLIJ": "0", "TERM": "screen-256color"})
	return env
}

// guessedEnvironment stands in for the answer of a shell that gives none.
func guessedEnvironment(home, shell string) map[string]string {
	env := firstEnvironment(home, shell)
	env["PATH"] = filepath.Join(home, ".local/bin") + ":" + env["PATH"]
	return env
}

// merged completes one answer with a second. Either may be nil.
func merged(first, second map[string]string) map[string]string {
	if first == nil {
		return second
	}
	env := map[string]string{}
	maps.Copy(env, second)
	maps.Copy(env, first)
	one, two := filepath.SplitList(first["PATH"]), filepath.SplitList(second["PATH"])
	if slices.ContainsFunc(two, func(folder string) bool { return !slices.Contains(one, folder) }) {
		env["PATH"] = strings.Join(extend(two, one), ":")
	}
	return env
}

// question is one run of a login shell.
type question struct {
	shell                 string
	env                   map[string]string
	interactive, terminal bool
}

// ask ends the shell as soon as it has answered, with all that it has started.
func (q question) ask(ctx context.Context) (map[string]string, error) {
	// The marks set the answer apart from greetings. Every shell reads this line alike,
	// and its leading space keeps it out of most histories.
	mark := "_" + rand.Text()
	script := fmt.Sprintf(" /usr/bin/env -i -0 %s=start; /usr/bin/env -0 %[1]s=end", mark)

	cmd := exec.Command(q.shell, "-c", script)
	if q.interactive {
		cmd = exec.Command(q.shell, "-i", "-c", script)
	}
	cmd.Args[0], cmd.Env, cmd.Dir = "-"+filepath.Base(q.shell), pairs(q.env), "/"
	if pathinfo.IsFolder(q.env["HOME"]) {
		cmd.Dir = q.env["HOME"]
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}

	endAll, err := adoptOrphans()
	if err != nil {
		return nil, err
	}
	defer endAll()
	ctx, cancel := context.WithTimeout(ctx, programTimeLimit)
	defer cancel()
	output, err := q.start(cmd, script)
	if err != nil {
		return nil, err
	}
	defer output.Close()

	answer, exited := make(chan map[string]string, 1), make(chan struct{})
	go func() { answer <- readAnswer(output, mark) }()
	go func() {
		_ = cmd.Wait() // only the answer counts
		close(exited)
	}()
	var env map[string]string
	select {
	case env = <-answer:
	case <-ctx.Done():
	case <-exited:
		select {
		case env = <-answer:
		case <-time.After(time.Second): // something that it started holds its output open
		}
	}
	_ = cmd.Process.Kill() // it may have ended by itself
	<-exited
	switch {
	case env != nil:
		return env, nil
	case ctx.Err() != nil:
		return nil, ctx.Err()
	}
	return nil, errNoAnswer
}

// start starts the shell, and returns its output.
func (q question) start(cmd *exec.Cmd, script string) (output *os.File, err error) {
	const prompts = 8
	var theirs *os.File
	if q.terminal {
		if output, theirs, err = pty.Open(); err != nil {
			return nil, err
		}
		cmd.Stdin, cmd.Stderr = theirs, theirs
		_, err = output.WriteString(strings.Repeat("\x04", prompts)) // each question gets an end of input
	} else {
		if output, theirs, err = os.Pipe(); err != nil {
			return nil, err
		}
		// A file that ends in `exec zsh` drops the command, but passes the input on.
		cmd.Stdin = strings.NewReader(strings.Repeat(script+"\n", prompts))
	}
	defer theirs.Close()
	if cmd.Stdout = theirs; err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, errors.Join(err, output.Close())
	}
	return output, nil
}

// readAnswer returns the variables between the marks, or nil if the output ends first.
func readAnswer(output io.Reader, mark string) map[string]string {
	var seen tail
	for chunk := make([]byte, 64<<10); ; {
		n, err := output.Read(chunk)
		_, _ = seen.Write(chunk[:n])
		_, rest, _ := bytes.Cut(seen, []byte(mark+"=start\x00"))
		if list, _, whole := bytes.Cut(rest, []byte(mark+"=end\x00")); whole {
			env := map[string]string{}
			for pair := range strings.SplitSeq(string(list), "\x00") {
				if name, value, ok := strings.Cut(pair, "="); ok {
					env[name] = value
				}
			}
			return env
		}
		if err != nil {
			return nil
		}
	}
}
