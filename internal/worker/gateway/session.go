package gateway

import (
	"context"
	"io"
	"slices"
	"strings"

	"agentuser/internal/model/api"
	"agentuser/internal/model/control"
	"agentuser/internal/model/environ"
	"agentuser/internal/sys/termfilter"
	"agentuser/sshgate"
)

// account is a door after its login.
type account struct {
	monitor control.Client
	uid     uint32
}

func (a account) Person() uint32 { return a.uid }

func (a account) Start(ctx context.Context, command sshgate.Command) (sshgate.Process, error) {
	launch := control.Launch{Line: []byte(command.Line), SFTP: command.Kind == sshgate.SFTP, Env: command.Env}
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
	return process{session, command.Terminal == nil && slices.Contains(command.Env, environ.ToScreen)}, nil
}

// process is a api.Session as an sshgate.Process.
type process struct {
	*api.Session
	// toScreen is set if the output goes to a terminal, and has no console to filter it.
	toScreen bool
}

func (p process) Streams() (stdin io.WriteCloser, stdout, stderr io.ReadCloser) {
	if p.toScreen {
		return p.Stdin, filtered(p.Stdout), filtered(p.Stderr)
	} else if p.Stderr != nil {
		stderr = p.Stderr
	}
	return p.Stdin, p.Stdout, stderr
}

func filtered(output io.ReadCloser) io.ReadCloser {
	return struct {
		io.Reader
		io.Closer
	}{termfilter.NewReader(output, termfilter.Live), output}
}

func (p process) Notice() string { return strings.Join(p.Notices, "\n") }

func (p process) Resize(size sshgate.Size) error { return p.Session.Resize(controlSize(size)) }

func (p process) Wait() sshgate.Exit {
	event, err := p.Session.Wait()
	if err != nil {
		return sshgate.Exit{Status: sshgate.StatusFailed, Notice: shown{err}.Error()}
	}
	return sshgate.Exit{Status: event.Status, Notice: strings.Join(event.Notices, "\n")}
}

func controlSize(s sshgate.Size) control.Size {
	return control.Size{Rows: s.Rows, Cols: s.Columns, Width: s.Width, Height: s.Height}
}
