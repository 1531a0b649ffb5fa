// Package engine is pid 1 of a project's container engine. It is root of a user namespace, and nobody on the machine.
//
// It prepares the files (files.go) and a network (network.go) for dockerd or podman (daemon.go), and then
// relays (relay.go): the clients' connections to the daemon, what leaves that network to the
// sandbox's, and the ports that listen in either network to the other (ports.go).
//
// A privileged container can take this process over. So nothing here confines the containers
// but the seccomp filter, which holds this process too.
package engine

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/system"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/wire"
)

const (
	// maxClients is how many connections to the daemon may be open. Further ones wait.
	maxClients = 1024
	// refusalTime is how long a failure to start is repeated to clients, before the next one causes a new attempt.
	refusalTime = 3 * time.Second
)

// Handler must be given to child.Main.
func Handler() child.Handler {
	return system.Engine.Handler(func(call *child.Call, config system.EngineConfig) error {
		ctx, hungUp := context.WithCancel(context.Background())
		defer hungUp()
		clients := make(chan net.Conn, maxClients)
		go func() {
			receiveClients(call.Parent, clients)
			hungUp()
		}()
		d, ports, err := start(ctx, config)
		if err != nil {
			ctx, cancel := context.WithTimeout(ctx, refusalTime)
			defer cancel()
			serve(ctx, clients, func(client net.Conn) { refuse(client, err) })
			return nil
		}
		// Containers that are given the socket, as Testcontainers' reaper is, come the same way.
		listener, err := wire.Listen(system.EngineSocket, 0o666)
		if err != nil {
			return err
		}
		go accept(listener, func(client net.Conn) { clients <- client })
		go ports.follow(ctx)
		go d.attend(ctx)
		go serve(ctx, clients, func(client net.Conn) { relayClient(client, ports) })
		select {
		case <-ctx.Done():
			d.stop()
		case <-d.ended:
		}
		return nil
	})
}

// receiveClients returns when the keeper has no more.
func receiveClients(keeper *wire.Conn, clients chan<- net.Conn) {
	for {
		files, err := keeper.ReceiveFiles(nil)
		if err != nil {
			return
		}
		for _, file := range files {
			if client, err := net.FileConn(file); err == nil {
				clients <- client
			}
		}
		wire.CloseAll(files)
	}
}

// start returns once the daemon answers.
func start(ctx context.Context, config system.EngineConfig) (*daemon, *ports, error) {
	program, err := system.FindEngine()
	if err != nil {
		return nil, nil, err
	}
	n, err := prepare(config)
	if err != nil {
		return nil, nil, fmt.Errorf("the container engine cannot start: %w", err)
	}
	ports, err := newPorts(n)
	if err != nil {
		return nil, nil, fmt.Errorf("the container engine cannot list ports: %w", err)
	}
	d, err := startDaemon(ctx, program, n.engine)
	return d, ports, err
}

func prepare(config system.EngineConfig) (*networks, error) {
	if os.Getpid() != 1 {
		return nil, errors.New("it has no namespaces of its own")
	}
	if err := refusals(config.Nested).Load(); err != nil {
		return nil, err
	}
	// Standard error leads to the service's log, which is no place for a container to write.
	if err := openLog(); err != nil {
		return nil, err
	}
	engine, err := newNetwork()
	if err != nil {
		return nil, err
	}
	if err := engine.do(mountFiles); err != nil { // sysfs shows the network of whoever mounts it
		return nil, err
	}
	if name, err := os.ReadFile("/etc/hostname"); err == nil {
		_ = unix.Sethostname([]byte(strings.TrimSpace(string(name)))) // the machine's would do as well
	}
	n := &networks{engine: engine, streams: make(slots, maxStreams), flows: make(slots, maxFlows)}
	return n, n.connect()
}

// serve handles each client on a goroutine, and closes it, until ctx ends.
func serve(ctx context.Context, clients <-chan net.Conn, handle func(net.Conn)) {
	open := make(slots, maxClients)
	for {
		select {
		case <-ctx.Done():
			return
		case client := <-clients:
			open.run(client, handle)
		}
	}
}

// relayClient brings the ports up to date before it passes on the end of a request or of an answer.
// So the daemon finds the sandbox's ports taken, and the client finds a container's published.
func relayClient(client net.Conn, ports *ports) {
	daemon, err := net.Dial("unix", daemonSocket)
	if err != nil {
		refuse(client, fmt.Errorf("the container engine does not answer: %w", err))
		return
	}
	defer daemon.Close()
	join(client.(stream), daemon.(stream), ports.update)
}

// refuse answers a request with err. A ping succeeds, as podman would not show why it has failed.
func refuse(client net.Conn, err error) {
	const maxRequest = 64 << 10
	_ = client.SetDeadline(time.Now().Add(refusalTime))
	request, readErr := http.ReadRequest(bufio.NewReader(io.LimitReader(client, maxRequest)))
	if readErr == nil && strings.HasSuffix(request.URL.Path, "/libpod/_ping") {
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\nConnection: close\r\nLibpod-API-Version: 4.0.0\r\nContent-Length: 0\r\n\r\n")
		return
	}
	_, _ = client.Write(system.Refusal(err))
}
