package tests

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	osuser "os/user"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"agentuser/tests/workstation"
)

// A person is an account on the workstation, with a home in /home.
type person string

const (
	root  person = "root"
	alice person = "alice" // may use sudo
	bob   person = "bob"
	carol person = "carol"
)

// newPerson adds someone with a 0700 home, for a test that would otherwise
// change what other tests see of alice: her shell, groups, keys or dotfiles.
func newPerson(t testing.TB, useraddFlags ...string) person {
	t.Helper()
	name := unique("user")
	argv := append([]string{"useradd", "--create-home", "--key", "HOME_MODE=0700", "--shell", "/bin/bash", "--password", "*"}, useraddFlags...)
	root.run(t, append(argv, name)...).ok()
	return person(name)
}

func (u person) home() string {
	if u == root {
		return "/root"
	}
	return "/home/" + string(u)
}

func (u person) credential(t testing.TB) *syscall.Credential {
	t.Helper()
	account, err := osuser.Lookup(string(u))
	must(t, err)
	groups, err := account.GroupIds()
	must(t, err)
	number := func(id string) uint32 {
		n, err := strconv.ParseUint(id, 10, 32)
		must(t, err)
		return uint32(n)
	}
	c := &syscall.Credential{Uid: number(account.Uid), Gid: number(account.Gid)}
	for _, gid := range groups {
		c.Groups = append(c.Groups, number(gid))
	}
	return c
}

func (u person) run(t testing.TB, argv ...string) result {
	t.Helper()
	return u.command(t, argv...).run()
}

// sh runs a bash script that stops at its first failure; args become $1 and on.
func (u person) sh(t testing.TB, script string, args ...string) result {
	t.Helper()
	return u.run(t, append([]string{"bash", "-ec", script, "bash"}, args...)...)
}

func (u person) agentuser(t testing.TB, args ...string) result {
	t.Helper()
	return u.run(t, append([]string{"agentuser"}, args...)...)
}

// write has u create a file, and the folders above it.
func (u person) write(t testing.TB, path, text string) {
	t.Helper()
	u.command(t, "sh", "-ec", `mkdir -p "$1"; cat >"$2"`, "sh", filepath.Dir(path), path).input(text).run().ok()
}

// A command is yet to be started. It runs in its person's home, with the
// environment of a fresh login and no terminal.
type command struct {
	*exec.Cmd
	t     testing.TB
	who   person
	limit time.Duration
}

func (u person) command(t testing.TB, argv ...string) *command {
	t.Helper()
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir = u.home()
	cmd.Env = []string{
		"PATH=" + workstation.Path, "HOME=" + u.home(), "USER=" + string(u), "LOGNAME=" + string(u),
		"SHELL=/bin/bash", "LANG=C.UTF-8",
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: u.credential(t), Setsid: true}
	cmd.WaitDelay = 10 * time.Second
	return &command{Cmd: cmd, t: t, who: u, limit: patience}
}

func (c *command) in(dir string) *command           { c.Dir = dir; return c }
func (c *command) env(pairs ...string) *command     { c.Env = append(c.Env, pairs...); return c }
func (c *command) input(text string) *command       { c.Stdin = strings.NewReader(text); return c }
func (c *command) timeout(d time.Duration) *command { c.limit = d; return c }

func (c *command) String() string { return fmt.Sprintf("%s$ %q", c.who, c.Args) }

func (c *command) run() result {
	c.t.Helper()
	return c.launch().wait()
}

// start leaves the command running, with its input open unless input gave it
// some. It is killed when the test ends.
func (c *command) start() *process {
	c.t.Helper()
	if c.Stdin != nil {
		return c.launch()
	}
	stdin, err := c.StdinPipe()
	must(c.t, err)
	p := c.launch()
	p.stdin = stdin
	return p
}

func (c *command) launch() *process {
	c.t.Helper()
	p := &process{command: c, ended: make(chan struct{})}
	if c.Stdout == nil {
		c.Stdout = &p.stdout
	}
	if c.Stderr == nil {
		c.Stderr = &p.stderr
	}
	must(c.t, c.Start())
	go func() {
		p.err = c.Wait()
		close(p.ended)
	}()
	c.t.Cleanup(p.kill)
	return p
}

// A process is a command that has been started.
type process struct {
	*command
	stdin          io.WriteCloser
	stdout, stderr transcript
	seen           int // how much of stdout expect has passed
	ended          chan struct{}
	err            error
}

func (p *process) send(text string) {
	p.t.Helper()
	if _, err := io.WriteString(p.stdin, text); err != nil {
		p.t.Fatalf("%v\n%s", err, p.wait())
	}
}

// expect waits for text on stdout, after what the last call matched, and
// returns what came between the two.
func (p *process) expect(text string) (before string) {
	p.t.Helper()
	var found bool
	poll(func() bool {
		ended := !p.running()
		before, _, found = strings.Cut(p.stdout.String()[p.seen:], text)
		return found || ended
	})
	if !found {
		p.t.Fatalf("%v never printed %q\nstdout: %s\nstderr: %s", p.command, text, &p.stdout, &p.stderr)
	}
	p.seen += len(before) + len(text)
	return before
}

func (p *process) running() bool {
	select {
	case <-p.ended:
		return false
	default:
		return true
	}
}

func (p *process) signal(sig os.Signal) {
	p.t.Helper()
	must(p.t, p.Process.Signal(sig))
}

// kill ends the process and its process group, and waits for it.
func (p *process) kill() {
	if p.running() {
		_ = syscall.Kill(-p.Process.Pid, syscall.SIGKILL)
		<-p.ended
	}
}

func (p *process) wait() result {
	p.t.Helper()
	select {
	case <-p.ended:
	case <-time.After(p.limit):
		p.kill()
		p.t.Fatalf("%v still ran after %v\nstdout: %s\nstderr: %s", p.command, p.limit, &p.stdout, &p.stderr)
	}
	r := result{t: p.t, command: p.String(), stdout: p.stdout.String(), stderr: p.stderr.String()}
	status := p.ProcessState.Sys().(syscall.WaitStatus)
	if r.status = status.ExitStatus(); status.Signaled() {
		r.status = 128 + int(status.Signal())
	}
	if r.status == 0 && p.err != nil {
		p.t.Fatalf("%v\nsomething that it left behind holds its output open: %v", r, p.err)
	}
	return r
}

// A transcript collects output that is read while it is still being written.
type transcript struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (s *transcript) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.buf.Write(p)
}

func (s *transcript) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.buf.String()
}

// A result is how a command ended. Its checks stop the test, and chain.
type result struct {
	t              testing.TB
	command        string
	stdout, stderr string
	status         int // 128+n after signal n
}

func (r result) String() string {
	return fmt.Sprintf("%.2000s\nstatus: %d\nstdout: %.8000s\nstderr: %.8000s", r.command, r.status, r.stdout, r.stderr)
}

func (r result) require(holds bool, format string, args ...any) result {
	r.t.Helper()
	if !holds {
		r.t.Fatalf("want %s\n%v", fmt.Sprintf(format, args...), r)
	}
	return r
}

func (r result) ok() result {
	r.t.Helper()
	return r.exits(0)
}

func (r result) exits(status int) result {
	r.t.Helper()
	return r.require(r.status == status, "status %d", status)
}

// fails wants a failure for the given reason, so that a typo cannot pass as a refusal.
func (r result) fails(reason string, more ...string) result {
	r.t.Helper()
	return r.require(r.status != 0, "a failure").says(reason).says(more...)
}

// prints wants success and exactly this on stdout, white space at the ends aside.
func (r result) prints(text string) result {
	r.t.Helper()
	return r.ok().require(strings.TrimSpace(r.stdout) == strings.TrimSpace(text), "the output %q", text)
}

// says wants each text on stdout or stderr.
func (r result) says(texts ...string) result {
	r.t.Helper()
	for _, text := range texts {
		r.require(strings.Contains(r.stdout+r.stderr, text), "%q in the output", text)
	}
	return r
}

func (r result) lacks(texts ...string) result {
	r.t.Helper()
	for _, text := range texts {
		r.require(!strings.Contains(r.stdout+r.stderr, text), "no %q in the output", text)
	}
	return r
}

// text wants success, and returns stdout without white space at the ends.
func (r result) text() string {
	r.t.Helper()
	return strings.TrimSpace(r.ok().stdout)
}

func (r result) decode(into any) {
	r.t.Helper()
	err := json.Unmarshal([]byte(r.stdout), into)
	r.require(err == nil, "JSON: %v", err)
}
