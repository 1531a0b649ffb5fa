// Package control is the protocol between the monitor and its callers: its
// messages, its client, and the requests that long-lived root reads.
//
//	service, err := control.Ping.Call(ctx, api.Dial(), control.None{})
//
// Each request has a connection of its own. The caller sends one Request, and
// the monitor sends Replies up to one that is Done. A request never says who
// is asking: the monitor learns that from the kernel.
package control

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"

	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/wire"
)

// replyLimit bounds one reply. Requests have wire.DefaultLimit.
const replyLimit = 64 << 20

// Request opens a connection.
type Request struct {
	Op   string          `json:"op"`
	Args json.RawMessage `json:"args"`
	// Sudo names, for the log, the person behind root. From anybody else it is ignored.
	Sudo string `json:"sudo,omitempty"`
}

// Reply is one item of a stream or, if Done, the end of a request.
type Reply struct {
	Done    bool            `json:"done,omitempty"`
	Value   json.RawMessage `json:"value,omitempty"`
	Failure *hint.Failure   `json:"failure,omitempty"`
}

// None is the argument or result of a request that has none.
type None struct{}

var (
	// ErrStopped means that no monitor is listening.
	ErrStopped = hint.Coded("stopped", "the agentuser service is not running")
	// ErrHungUp means that the other side ended before it had answered.
	ErrHungUp = hint.Coded("hung-up", "the agentuser service hung up")
)

// Client makes requests. It is safe for concurrent use and holds nothing open.
type Client struct {
	// Connect returns a new connection to a monitor.
	Connect func(context.Context) (*wire.Conn, error)
	// Direct, if set, is tried while the service is stopped. It returns nil
	// for a request that needs the service.
	Direct func(op string) *wire.Conn
	// Human names, for the log, the person whom root acts for. It defaults to whoever ran sudo.
	Human string
	// Files go with the request, and Limit raises the bound on its size. Only a keeper takes either.
	Files []syscall.Conn
	Limit int
}

// Exchange is a request in progress.
type Exchange struct {
	ctx  context.Context
	Conn *wire.Conn
	stop func() bool
}

// Begin sends a request. Most callers use an Op or a Stream instead.
func (c Client) Begin(ctx context.Context, op string, args any) (*Exchange, error) {
	encoded, err := json.Marshal(args)
	if err != nil {
		return nil, err
	}
	if len(encoded) > max(c.Limit, wire.DefaultLimit)-1024 {
		return nil, hint.Errorf("the request has %d bytes, and the limit is 1 MiB", len(encoded)).Next("Pass large input in a file or on standard input.")
	}
	conn, err := c.Connect(ctx)
	if errors.Is(err, ErrStopped) && c.Direct != nil {
		if conn = c.Direct(op); conn != nil {
			err = nil
		}
	}
	if err != nil {
		return nil, err
	}
	conn.SetLimit(replyLimit)
	e := &Exchange{ctx: ctx, Conn: conn, stop: context.AfterFunc(ctx, func() { _ = conn.Close() })}
	err = conn.Send(Request{Op: op, Args: encoded, Sudo: cmp.Or(c.Human, os.Getenv("SUDO_USER"))}, c.Files...)
	// If the other side has hung up, or ctx has ended, receiving tells why.
	if err != nil && ctx.Err() == nil && !errors.Is(err, syscall.EPIPE) && !errors.Is(err, syscall.ECONNRESET) {
		_ = e.Close()
		return nil, err
	}
	return e, nil
}

// Close hangs up.
func (e *Exchange) Close() error {
	e.stop()
	return e.Conn.Close()
}

// Next decodes the next reply into value, unless the reply has none.
func (e *Exchange) Next(value any) (files []*os.File, done bool, err error) {
	var reply Reply
	files, err = e.Conn.ReceiveFiles(&reply)
	switch {
	case err != nil && e.ctx.Err() != nil:
		err = context.Cause(e.ctx)
	case errors.Is(err, io.EOF), errors.Is(err, syscall.ECONNRESET):
		err = hint.Errorf("%w", ErrHungUp).Next("Check it with: agentuser doctor")
	case err != nil:
		err = fmt.Errorf("talk to the agentuser service: %w", err)
	case reply.Failure != nil:
		err = reply.Failure.Err()
	case reply.Value != nil:
		err = json.Unmarshal(reply.Value, value)
	}
	if err != nil {
		wire.CloseAll(files)
		return nil, true, err
	}
	return files, reply.Done, nil
}

// Op is a request with one result. Its value is its name on the wire.
type Op[Args, Result any] string

// Call makes the request.
func (op Op[Args, Result]) Call(ctx context.Context, c Client, args Args) (Result, error) {
	result, files, err := op.CallFiles(ctx, c, args)
	wire.CloseAll(files)
	return result, err
}

// CallFiles is Call for a result that comes with descriptors, which the caller closes.
func (op Op[Args, Result]) CallFiles(ctx context.Context, c Client, args Args) (result Result, files []*os.File, err error) {
	e, err := c.Begin(ctx, string(op), args)
	if err != nil {
		return result, nil, err
	}
	defer e.Close()
	files, _, err = e.Next(&result)
	return result, files, err
}

// Stream is a request with any number of results. Its value is its name on the wire.
type Stream[Args, Item any] string

// Each makes the request and passes its items to f, until the stream or ctx
// ends or f fails.
func (s Stream[Args, Item]) Each(ctx context.Context, c Client, args Args, f func(Item) error) error {
	return s.EachWithFiles(ctx, c, args, func(item Item, files []*os.File) error {
		wire.CloseAll(files)
		return f(item)
	})
}

// EachWithFiles is Each for items that come with descriptors, which f closes.
func (s Stream[Args, Item]) EachWithFiles(ctx context.Context, c Client, args Args, f func(Item, []*os.File) error) error {
	e, err := c.Begin(ctx, string(s), args)
	if err != nil {
		return err
	}
	defer e.Close()
	for {
		var item Item
		files, done, err := e.Next(&item)
		if done {
			return err
		}
		if err := f(item, files); err != nil {
			return err
		}
	}
}
