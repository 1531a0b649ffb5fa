package sshgate_test

import (
	"context"
	"crypto/ed25519"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/crypto/ssh"

	"agentuser/sshgate"
)

func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == "sftp-server" {
		if sshgate.ServeSFTP(os.Stdin, os.Stdout) != nil {
			os.Exit(1)
		}
		return
	}
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("os/signal.loop")) // the fuzzer's
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

func newSigner() ssh.Signer {
	_, key, _ := ed25519.GenerateKey(nil)
	return must(ssh.NewSignerFromKey(key))
}

// serve runs server on a loopback port until the test ends.
func serve(t testing.TB, server *sshgate.Server, door sshgate.Door) string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	var tasks sync.WaitGroup
	tasks.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			tasks.Go(func() { _ = server.Serve(t.Context(), conn, door) })
		}
	})
	t.Cleanup(func() {
		listener.Close()
		tasks.Wait()
	})
	return listener.Addr().String()
}

// connect logs in to a new server that admits anyone to account.
func connect(t testing.TB, account sshgate.Account) *ssh.Client {
	hostKey := newSigner()
	address := serve(t, sshgate.NewServer(hostKey), openDoor{account})
	client := must(ssh.Dial("tcp", address, &ssh.ClientConfig{User: "u", HostKeyCallback: ssh.FixedHostKey(hostKey.PublicKey())}))
	t.Cleanup(func() { client.Close() })
	return client
}

type openDoor struct{ account sshgate.Account }

func (openDoor) Knows(context.Context, ssh.PublicKey) bool { return false }

func (d openDoor) Login(context.Context, string, ssh.PublicKey) (sshgate.Account, error) {
	return d.account, nil
}

// local is an account that runs real processes, on pipes, as the test's user.
// If start is set, it replaces that.
type local struct {
	person uint32
	start  func(context.Context, sshgate.Command) (sshgate.Process, error)
}

func (l local) Person() uint32 { return l.person }

func (l local) Start(ctx context.Context, command sshgate.Command) (sshgate.Process, error) {
	if l.start != nil {
		return l.start(ctx, command)
	}
	cmd := exec.Command("sh", "-c", command.Line)
	if command.Kind == sshgate.SFTP {
		cmd = exec.Command(must(os.Executable()), "sftp-server")
	}
	cmd.Env = append([]string{"PATH=/usr/bin:/bin"}, command.Env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	p := &process{cmd: cmd, stdin: must(cmd.StdinPipe()), stdout: must(cmd.StdoutPipe()), stderr: must(cmd.StderrPipe())}
	p.wait = sync.OnceValue(cmd.Wait)
	return p, cmd.Start()
}

func (local) Dial(_ context.Context, host string, port uint16) (sshgate.Stream, error) {
	if host != "127.0.0.1" {
		return nil, fmt.Errorf("%s is out of reach", host)
	}
	return net.DialTCP("tcp", nil, &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: int(port)})
}

func (local) Listen(_ context.Context, _ string, port uint16) ([]net.Listener, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(int(port)))
	return []net.Listener{listener}, err
}

type process struct {
	cmd            *exec.Cmd
	stdin          io.WriteCloser
	stdout, stderr io.ReadCloser
	wait           func() error
}

func (p *process) Streams() (io.WriteCloser, io.ReadCloser, io.ReadCloser) {
	return p.stdin, p.stdout, p.stderr
}

func (p *process) Resize(sshgate.Size) error     { return nil }
func (p *process) Signal(s syscall.Signal) error { return p.cmd.Process.Signal(s) }

func (p *process) Notice() string { return "" }

func (p *process) Wait() sshgate.Exit {
	_ = p.wait()
	if status := p.cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		return sshgate.Exit{Status: 128 + int(status.Signal())}
	}
	return sshgate.Exit{Status: p.cmd.ProcessState.ExitCode()}
}

func (p *process) Close() error {
	_ = p.cmd.Process.Kill()
	return p.wait()
}
