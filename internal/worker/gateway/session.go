package gateway

import (
	"context"
	"io"
	"strings"
	"sync"

	"agentuser/internal/model/api"
	"agentuser/internal/model/control"
	"agentuser/internal/model/screens"
	"agentuser/internal/sys/termfilter"
	"agentuser/sshgate"
)

// account is a door after its login.
type account struct {
	monitor control.Client
	uid     uint32
	screens screens.Screens // of the ssh that has made the connection
	listing *listing
}

func (a account) Person() uint32 { return a.uid }

func (a account) Start(ctx context.Context, command sshgate.Command) (sshgate.Process, error) {
	launch := control.Launch{Line: []byte(command.Line), SFTP: command.Kind == sshgate.SFTP, Env: command.Env, TellExit: true}
	if command.Kind == sshgate.Exec && command.Line == "" {
		launch.Line = []byte(":") // an empty line would ask for a login shell
	}
	if t := command.Terminal; t != nil {
		launch.Terminal = &control.Terminal{Term: t.Name, Size: controlSize(t.Size), Modes: t.Modes}
	}
	session, err := api.Start(ctx, a.monitor, launch)
	if err != nil {
		return nil, shown{err}
	}
	p := process{Session: session, stdout: session.Stdout, exited: make(chan struct{})}
	if session.Stderr != nil { // else a console filters the output
		p.stderr = session.Stderr
		if a.screens != (screens.Screens{}) && sshgate.IsSole(ctx) { // else it may be another ssh's, such as scp's
			p.filter(a.screens)
		}
	}
	return p, nil
}

// process is a api.Session as an sshgate.Process.
type process struct {
	*api.Session
	stdout, stderr io.ReadCloser
	exited         chan struct{}
}

func (p process) Streams() (stdin io.WriteCloser, stdout, stderr io.ReadCloser) {
	return p.Stdin, p.stdout, p.stderr
}

// filter filters the streams that go to the client's terminal. If both do they become
// one, or the client could write a piece of one into the middle of the other's sequence.
func (p *process) filter(s screens.Screens) {
	switch {
	case s.Stdout && s.Stderr:
		p.stdout, p.stderr = filtered(p.stdout, p.stderr), nil
	case s.Stdout:
		p.stdout = filtered(p.stdout)
	case s.Stderr:
		p.stderr = filtered(p.stderr)
	}
}

func (p process) Close() error {
	if _ = p.stdout.Close(); p.stderr != nil {
		_ = p.stderr.Close()
	}
	return p.Session.Close()
}

// filtered closes each source when that has ended, or the result has been closed.
func filtered(sources ...io.ReadCloser) io.ReadCloser {
	result, sink := io.Pipe()
	var copying sync.WaitGroup
	for _, source := range sources {
		copying.Go(func() {
			_, _ = io.Copy(termfilter.NewWriter(sink, termfilter.Live), source)
			_ = source.Close()
		})
	}
	go func() {
		copying.Wait()
		_ = sink.Close()
	}()
	return result
}

func (p process) Notice() string { return strings.Join(p.Notices, "\n") }

func (p process) Resize(size sshgate.Size) error { return p.Session.Resize(controlSize(size)) }

// Exited implements sshgate.SlowToEnd.
func (p process) Exited() <-chan struct{} { return p.exited }

func (p process) Wait() sshgate.Exit {
	event, err := p.Session.Wait()
	if event.Exited {
		close(p.exited)
		event, err = p.Session.Wait()
	}
	if err != nil {
		return sshgate.Exit{Status: sshgate.StatusFailed, Notice: shown{err}.Error()}
	}
	return sshgate.Exit{Status: event.Status, Notice: strings.Join(event.Notices, "\n")}
}

func controlSize(s sshgate.Size) control.Size {
	return control.Size{Rows: s.Rows, Cols: s.Columns, Width: s.Width, Height: s.Height}
}
