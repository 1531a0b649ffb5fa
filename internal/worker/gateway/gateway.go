// Package gateway is the unprivileged process that speaks SSH.
//
// It listens on nothing and opens no file. The monitor sends it the host key,
// and then each client's connection together with a door: a way to make
// requests as that client and as nobody else. The gateway turns SSH into such
// requests.
//
// Over TCP the monitor takes the gateway's word for which key signed.
package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"

	"golang.org/x/crypto/ssh"

	"agentuser/internal/model/control"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/safetext"
	"agentuser/internal/sys/wire"
	"agentuser/sshgate"
)

// Main serves the clients that arrive on feed, until the monitor closes it.
func Main(feed *wire.Conn) error {
	var config control.GatewayConfig
	if err := feed.Receive(&config); err != nil {
		return fmt.Errorf("receive the host key: %w", err)
	}
	hostKey, err := ssh.ParsePrivateKey(config.HostKey)
	if err != nil {
		return fmt.Errorf("read the host key: %w", err)
	}
	server := sshgate.NewServer(hostKey)

	var clients sync.WaitGroup
	defer clients.Wait()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	for {
		door, err := control.NextDoor(feed)
		switch {
		case err == nil:
			clients.Go(func() { serve(ctx, server, door) })
		case errors.Is(err, control.ErrBadArrival):
			slog.Warn("lost an SSH client", "error", err)
		case errors.Is(err, io.EOF):
			return nil
		default:
			return fmt.Errorf("receive a client: %w", err)
		}
	}
}

// serve serves one client until it leaves or the monitor shuts its door.
func serve(ctx context.Context, server *sshgate.Server, door *control.Door) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer door.Close()
	go func() {
		<-door.Shut()
		cancel()
	}()

	entrance := &entrance{door: door}
	if err := server.Serve(ctx, door.Conn, entrance); err != nil {
		slog.Debug("SSH connection failed", "error", err) // anyone can cause any number of these
	}
	entrance.reportKeyless(ctx)
}

// shown is an error in the form that a client's terminal gets: escaped, and
// with its next step.
type shown struct{ error }

func (s shown) Error() string {
	text := "agentuser: " + s.error.Error()
	if next := hint.Of(s.error); next != "" {
		text += "\n" + next
	}
	return safetext.Block(text)
}

func (s shown) Unwrap() error { return s.error }
