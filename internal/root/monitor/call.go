package monitor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"runtime/debug"
	"slices"
	"time"

	"agentuser/internal/model/control"
	"agentuser/internal/model/journal"
	"agentuser/internal/model/record"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/people"
	"agentuser/internal/sys/wire"
)

const (
	// requestTime is how long a caller may take to send its request.
	requestTime = 10 * time.Second
	// replyTime is how long it may take to read the last reply.
	replyTime = 10 * time.Minute
	// actionLimit is the size of the largest message after the request.
	actionLimit = 256
)

var errFault = errors.New("the service failed on this request; its own log has the details")

// call is one request in progress.
type call struct {
	control.Request
	row row
	// project is the record of what the request is about, once it is authorized.
	project *record.Project
	// attempt, if set, is logged if the request is refused.
	attempt *journal.Entry
	// ctx ends when the caller hangs up or the service stops.
	ctx context.Context
	// user is who the kernel, or for a TCP client the gateway, says is asking.
	user people.User
	// anonymous marks a TCP client that has not logged in.
	anonymous bool
	// human is the name for the log: user's, or that of whoever ran sudo.
	human string
	// door is set if the request came through the gateway.
	door *door
	// actions are what the caller sends after its request.
	actions chan control.Action
	// files go with the result, and are then closed.
	files []*os.File

	conn *wire.Conn
}

func (c *call) decode(args any) error {
	if err := json.Unmarshal(c.Args, args); err != nil {
		return fmt.Errorf("malformed %s request: %w", c.Op, err)
	}
	return nil
}

func (c *call) reply(done bool, value any, failure error, files []*os.File) error {
	reply := control.Reply{Done: done, Failure: hint.Pack(failure)}
	if failure == nil {
		var err error
		if reply.Value, err = json.Marshal(value); err != nil {
			reply.Failure = hint.Pack(err)
		}
	}
	return c.conn.Send(reply, wire.Files(files)...)
}

// serveControl serves one connection to the control socket.
func (s *Server) serveControl(socket net.Conn) {
	conn := wire.New(socket.(*net.UnixConn))
	peer, err := wire.PeerCredentials(socket.(*net.UnixConn))
	if err != nil {
		_ = conn.Close()
		return
	}
	s.serveCall(conn, peer.Uid, bySocket, nil)
}

// serveCall reads one request from conn, answers it, and closes conn.
func (s *Server) serveCall(conn *wire.Conn, uid uint32, way entrance, d *door) {
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	c := &call{ctx: ctx, door: d, conn: conn, actions: make(chan control.Action, 16)}

	var result any
	ticket, err := s.quota.take(uid)
	if err == nil {
		defer ticket.release()
		var req control.Request
		var refund func()
		if req, err = readRequest(conn, ticket); err == nil {
			refund, err = ticket.charge(len(req.Op) + len(req.Args) + len(req.Sudo))
		}
		if err == nil {
			defer refund()
			go c.readActions(cancel)
			result, err = s.handle(c, uid, way, req)
		}
	}
	defer conn.Close()
	if way == direct { // the command exits as soon as it has its reply
		err = errors.Join(err, s.journal.Close())
	}
	_ = conn.SetWriteDeadline(time.Now().Add(replyTime))
	_ = c.reply(true, result, err, c.files) // nobody is left to tell of a failure
	wire.CloseAll(c.files)
}

func readRequest(conn *wire.Conn, t ticket) (req control.Request, err error) {
	deadline := time.Now().Add(requestTime)
	if err := t.beginReading(deadline); err != nil {
		return req, err
	}
	defer t.endReading()
	_ = conn.SetReadDeadline(deadline)
	if err := conn.Receive(&req); err != nil {
		return req, fmt.Errorf("read the request: %w", err)
	}
	conn.SetLimit(actionLimit)
	return req, conn.SetReadDeadline(time.Time{})
}

// readActions calls hungUp when the caller leaves or talks nonsense.
func (c *call) readActions(hungUp func()) {
	defer hungUp()
	for {
		var action control.Action
		if c.conn.Receive(&action) != nil {
			return
		}
		select {
		case c.actions <- action:
		case <-c.ctx.Done():
			return
		}
	}
}

func (s *Server) handle(c *call, uid uint32, way entrance, req control.Request) (result any, err error) {
	// One person's request must not end everybody's sessions.
	defer func() {
		if fault := recover(); fault != nil {
			slog.Error("a request failed", "op", req.Op, "panic", fault, "stack", string(debug.Stack()))
			err = errFault
		}
	}()
	row, ok := s.find(req.Op, way)
	if !ok {
		return nil, hint.Errorf("the service takes no request %.40q here", req.Op).
			Next("If agentuser was upgraded, restart the service with: sudo agentuser setup")
	}
	if c.anonymous = uid == nobodyYet; !c.anonymous {
		if c.user, err = s.users.ByUID(c.ctx, uid); err != nil {
			return nil, err
		}
		c.human = c.user.Name
	}
	if uid == 0 && way != byDoor && req.Sudo != "" {
		if caller, err := people.ByName(c.ctx, req.Sudo); err == nil {
			c.human = caller.Name
		}
	}
	c.Request, c.row = req, row
	if err := s.authorize(c); err != nil {
		if c.attempt != nil {
			s.logLogin(c, err)
		}
		return nil, err
	}
	return row.handle(c)
}

func (s *Server) find(op string, way entrance) (row, bool) {
	i := slices.IndexFunc(s.table, func(r row) bool { return r.op == op && r.entrances&way != 0 })
	if i < 0 {
		return row{}, false
	}
	return s.table[i], true
}

// Direct is for control.Client. It lets root read and change what is stored
// while the service is stopped, by serving the request in this process.
func Direct(op string) *wire.Conn {
	s := newServer(context.Background(), "")
	if _, ok := s.find(op, direct); !ok || os.Geteuid() != 0 {
		return nil
	}
	near, far, err := wire.Pair()
	if err != nil {
		return nil
	}
	conn, err := wire.FromFile(far)
	if err != nil {
		_ = near.Close()
		return nil
	}
	go s.serveCall(conn, 0, direct, nil)
	return near
}
