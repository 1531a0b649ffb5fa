// Package engine runs a project's container engine, as two processes. Each is root of a user
// namespace with the project's ids, and nobody on the machine.
//
// The relay (this file) is in the sandbox's network. It passes on bytes (relay.go): the clients' to
// the daemon, what leaves the engine's network to the sandbox's (network.go), and those for the ports that
// listen in either network (ports.go).
//
// The host (host.go) is pid 1 of a user namespace within the relay's, with a network of its own. It prepares
// that (rules.go) and the files (files.go), and runs dockerd or podman (daemon.go).
//
// A privileged container can take over the host, but cannot see the relay. That keeps a session's
// descriptors from the containers. With one of a real folder they could remove a covered
// file: the kernel protects a mount point only from those in whose mount namespace it is one.
//
// The engine has no veth to the sandbox. The relay dials each outgoing connection again
// there, so the project's network rules stay as they are, and loopback stays the sandbox's
// only interface.
package engine

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/control"
	"agentuser/internal/model/system"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/wire"
)

const (
	// maxClients is how many connections to the daemon may be open. Further ones wait.
	maxClients = 1024
	// refusalTime is how long a failure to start is repeated to clients, before the next one causes a new attempt.
	refusalTime = 3 * time.Second
)

// Handlers must be given to child.Main.
func Handlers() []child.Handler {
	return []child.Handler{system.Engine.Handler(runRelay), host.Handler(runHost)}
}

func runRelay(call *child.Call, config system.EngineConfig) error {
	ctx, hungUp := context.WithCancel(context.Background())
	defer hungUp()
	clients := make(chan net.Conn, maxClients)
	go func() {
		receiveClients(call.Parent, clients)
		hungUp()
	}()
	process, ports, err := start(ctx, config, clients)
	if err != nil {
		ctx, cancel := context.WithTimeout(ctx, refusalTime)
		defer cancel()
		serve(ctx, clients, func(client net.Conn) { refuse(client, err) })
		return nil
	}
	go ports.follow(ctx)
	go serve(ctx, clients, func(client net.Conn) { relayClient(client, ports) })
	process.AwaitHangup()
	return nil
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

// start returns once the daemon answers. The host is told to stop when ctx ends.
func start(ctx context.Context, config system.EngineConfig, clients chan<- net.Conn) (*child.Process, *ports, error) {
	if _, err := system.FindEngine(); err != nil {
		return nil, nil, err
	}
	process, engine, err := startHost(config)
	if err != nil {
		return nil, nil, fmt.Errorf("the container engine cannot start: %w", err)
	}
	context.AfterFunc(ctx, process.CloseWrite)
	n := &networks{engine: engine, streams: make(slots, maxStreams), flows: make(slots, maxFlows)}
	connectErr := n.connect()
	ports, portsErr := newPorts(n)
	// Containers that are given the socket, as Testcontainers' reaper is, come the same way as sessions.
	listenErr := engine.do(func() error {
		listener, err := wire.Listen(system.EngineSocket, 0o666)
		if err == nil {
			go accept(listener, func(client net.Conn) { clients <- client })
		}
		return err
	})
	if err := errors.Join(connectErr, portsErr, listenErr, refusals(config.Nested).Load()); err != nil {
		return nil, nil, fmt.Errorf("the container engine cannot start: %w", err)
	}
	var failure *hint.Failure
	if err := errors.Join(process.Send(control.None{}), process.Receive(&failure)); err != nil {
		return nil, nil, fmt.Errorf("the container engine has ended while it started: %w", err)
	}
	return process, ports, failure.Err()
}

// startHost returns the host, which has not started the daemon yet, and its network.
func startHost(config system.EngineConfig) (process *child.Process, engine network, err error) {
	if os.Getpid() != 1 {
		return nil, engine, errors.New("it has no namespaces of its own")
	}
	if err := mountShared(); err != nil {
		return nil, engine, err
	}
	if engine, err = newNetwork(); err != nil {
		return nil, engine, err
	}
	as := child.RootOf(child.UserNamespace{
		UIDs: sameIDs(config.Namespace.UIDs), GIDs: sameIDs(config.Namespace.GIDs), Owns: system.EngineNamespaces | unix.CLONE_NEWNET,
	})
	// On that thread, the sockets between the two are not of the sandbox's network.
	if err := engine.do(func() (err error) { process, err = host.Start(as, config, child.Options{}); return err }); err != nil {
		return nil, engine, err
	}
	var failure *hint.Failure
	files, err := process.ReceiveFiles(&failure)
	defer wire.CloseAll(files)
	if len(files) != 1 {
		return nil, engine, cmp.Or(failure.Err(), err, io.ErrUnexpectedEOF)
	}
	return process, engine, engine.do(func() error { return os.NewSyscallError("setns", unix.Setns(int(files[0].Fd()), unix.CLONE_NEWNET)) })
}

// sameIDs returns the map of a namespace that has all the ids of its parent, whose map is given.
func sameIDs(parent []syscall.SysProcIDMap) []syscall.SysProcIDMap {
	ids := slices.Clone(parent)
	for i := range ids {
		ids[i].HostID = ids[i].ContainerID
	}
	return ids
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
	var daemon net.Conn
	err := ports.engine.do(func() (err error) { // the daemon's end belongs to the network that this one is made in
		daemon, err = net.Dial("unix", daemonSocket) // never waits
		return err
	})
	if err != nil {
		refuse(client, fmt.Errorf("the container engine does not answer: %w", err))
		return
	}
	defer daemon.Close()
	new(halfClosed).join(client.(stream), daemon.(stream), ports.refresh)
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
