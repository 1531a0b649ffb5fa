package wire

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"syscall"
	"time"
)

// Dial connects to a unix socket, and waits while its queue of connections is full.
func Dial(ctx context.Context, path string) (*Conn, error) {
	for {
		socket, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: path})
		if err == nil {
			return New(socket), nil
		} else if !errors.Is(err, syscall.EAGAIN) {
			return nil, err
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(10 * time.Millisecond):
		}
	}
}

// Absent reports whether Dial failed because nothing listens.
func Absent(err error) bool {
	return errors.Is(err, syscall.ENOENT) || errors.Is(err, syscall.ECONNREFUSED)
}

// Listen makes a unix socket with the given mode, in place of any that is there.
func Listen(path string, mode fs.FileMode) (*net.UnixListener, error) {
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(path, mode); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

// Accept serves each connection on a goroutine, until the listener is closed.
func Accept(listener net.Listener, serve func(net.Conn)) {
	for {
		conn, err := listener.Accept()
		switch {
		case err == nil:
			go serve(conn)
		case errors.Is(err, net.ErrClosed):
			return
		default: // out of descriptors or memory, for now
			slog.Error("cannot accept a connection", "error", err)
			time.Sleep(time.Second)
		}
	}
}
