package control

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"runtime/debug"
	"time"

	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/wire"
)

// The serving side of a request.

// replyTime is how long a caller may take to read the last reply.
const replyTime = 10 * time.Minute

// Decode reads the request's arguments.
func (r Request) Decode(args any) error {
	if err := json.Unmarshal(r.Args, args); err != nil {
		return fmt.Errorf("malformed %s request: %w", r.Op, err)
	}
	return nil
}

// SendItem sends one item of a Stream. It blocks while the caller does not read.
func SendItem(conn *wire.Conn, item any, files ...*os.File) error {
	value, err := json.Marshal(item)
	if err != nil {
		return err
	}
	return conn.Send(Reply{Value: value}, wire.Files(files)...)
}

// Finish ends a request with its result or its failure, and closes files.
func Finish(conn *wire.Conn, result any, failure error, files ...*os.File) {
	defer wire.CloseAll(files)
	reply := Reply{Done: true}
	if failure == nil {
		reply.Value, failure = json.Marshal(result)
	}
	reply.Failure = hint.Pack(failure)
	_ = conn.SetWriteDeadline(time.Now().Add(replyTime))
	_ = conn.Send(reply, wire.Files(files)...) // nobody is left to tell of a failure
}

// ErrFault is what a caller is told when its request has made the service panic.
var ErrFault = hint.Coded("fault", "the service failed on this request; its own log has the details")

// Recover is deferred by a handler, so that one person's request cannot end the process.
func Recover(op string, err *error) {
	if fault := recover(); fault != nil {
		slog.Error("a request failed", "op", op, "panic", fault, "stack", string(debug.Stack()))
		*err = ErrFault
	}
}

// With calls a handler with a request's arguments.
func With[Args, Result any](req Request, handler func(Args) (Result, error)) (any, error) {
	var args Args
	if err := req.Decode(&args); err != nil {
		return nil, err
	}
	return handler(args)
}
