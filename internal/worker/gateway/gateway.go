// Package gateway is the unprivileged process that speaks SSH.
//
// It listens on nothing and opens no file. The monitor sends it the host keys,
// and then each client's connection together with a door: a way to make
// requests as that client and as nobody else. The gateway turns SSH into such
// requests.
//
// Over TCP the monitor takes the gateway's word for which key signed.
//
// If the gateway dies, its ssh connections end. Sessions that were started with `run` go on.
package gateway

import (
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"syscall"

	"golang.org/x/crypto/ssh"

	"agentuser/internal/model/job"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/safetext"
	"agentuser/internal/sys/wire"
	"agentuser/sshgate"
)

// Handler must be given to child.Main.
func Handler() child.Handler {
	return job.Gateway.Handler(func(call *child.Call, hostKeys []byte) error { return serveFeed(call.Parent, hostKeys) })
}

// serveFeed serves the clients that arrive on feed. When the monitor closes that,
// it goes on serving those that it has.
func serveFeed(feed *wire.Conn, hostKeys []byte) error {
	server, err := newServer(hostKeys)
	if err != nil {
		return fmt.Errorf("read the host keys: %w", err)
	}

	var clients sync.WaitGroup
	defer clients.Wait()
	for {
		door, err := nextDoor(feed)
		switch {
		case err == nil:
			clients.Go(func() { serve(server, door) })
		case errors.Is(err, errBadArrival):
			slog.Warn("lost an SSH client", "error", err)
		case errors.Is(err, io.EOF), errors.Is(err, syscall.ECONNRESET):
			return nil
		default:
			return fmt.Errorf("receive a client: %w", err)
		}
	}
}

func newServer(hostKeys []byte) (*sshgate.Server, error) {
	var keys []ssh.Signer
	for block, rest := pem.Decode(hostKeys); block != nil; block, rest = pem.Decode(rest) {
		key, err := ssh.ParsePrivateKey(pem.EncodeToMemory(block))
		if err != nil {
			return nil, err
		}
		keys = append(keys, key)
	}
	if len(keys) == 0 {
		return nil, errors.New("there is none")
	}
	server := sshgate.NewServer(keys[0])
	for _, key := range keys[1:] {
		server.AddHostKey(key)
	}
	return server, nil
}

// serve serves one client until it leaves or the monitor shuts its door.
func serve(server *sshgate.Server, door *door) {
	ctx, cancel := context.WithCancel(context.Background())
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
