package monitor

import (
	"context"
	"fmt"
	"net"
	"os"
	"slices"
	"time"

	"agentuser/internal/model/control"
	"agentuser/internal/model/journal"
	"agentuser/internal/model/keeperapi"
	"agentuser/internal/model/record"
	"agentuser/internal/root/keeper"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/people"
	"agentuser/internal/sys/wire"
)

// requestTime is how long a caller may take to send its request.
const requestTime = 10 * time.Second

// call is one request in progress.
type call struct {
	control.Request
	row row
	// ctx ends when the caller hangs up or the service stops.
	ctx context.Context
	// service ends only in the second case.
	service context.Context
	conn    *wire.Conn
	// door is set if the request came through the gateway.
	door   *door
	ticket ticket

	// user is who the kernel, or for a TCP client the gateway, says is asking.
	user people.User
	// anonymous marks a TCP client that has not logged in.
	anonymous bool
	// human is the name for the log: user's, or that of whoever ran sudo.
	human string
	// project is the record of what the request is about, once it is authorized.
	project *record.Project
	// attempt, if set, is logged if the request is refused.
	attempt *journal.Entry

	// handedOver says that a keeper or a child answers.
	handedOver bool
}

// serveControl serves one connection to the control socket.
func (s *Server) serveControl(socket net.Conn) {
	conn := wire.New(socket.(*net.UnixConn))
	peer, err := wire.PeerCredentials(conn)
	if err != nil {
		_ = conn.Close()
		return
	}
	s.serveCall(conn, peer.Uid, bySocket, nil)
}

// serveCall reads one request from conn, answers it, and closes conn.
func (s *Server) serveCall(conn *wire.Conn, uid uint32, way entrance, d *door) {
	s.calls.Add(1)
	defer s.calls.Add(-1)
	defer conn.Close()
	c := &call{service: s.ctx, door: d, conn: conn}
	var result any
	var err error
	if c.ticket, err = s.quota.take(uid); err == nil {
		defer c.ticket.release()
		result, err = s.readAndHandle(c, uid, way)
	}
	if !c.handedOver {
		control.Finish(conn, result, err)
	}
}

func (c *call) read() error {
	deadline := time.Now().Add(requestTime)
	if err := c.ticket.beginReading(deadline); err != nil {
		return err
	}
	defer c.ticket.endReading()
	_ = c.conn.SetReadDeadline(deadline)
	if err := c.conn.Receive(&c.Request); err != nil {
		return fmt.Errorf("read the request: %w", err)
	}
	return c.conn.SetReadDeadline(time.Time{})
}

func (s *Server) readAndHandle(c *call, uid uint32, way entrance) (result any, err error) {
	if err := c.read(); err != nil {
		return nil, err
	}
	refund, err := c.ticket.charge(len(c.Op) + len(c.Args) + len(c.Sudo))
	if err != nil {
		return nil, err
	}
	defer refund()
	defer control.Recover(c.Op, &err)
	var hungUp func()
	c.ctx, hungUp = c.conn.UntilHangup(s.ctx)
	defer hungUp()

	var known bool
	if c.row, known = s.find(c.Op, way); !known {
		return nil, hint.Errorf("the service takes no request %.40q here", c.Op).
			Next("If agentuser was upgraded, restart the service with: sudo agentuser setup")
	}
	if c.anonymous = uid == nobodyYet; !c.anonymous {
		if c.user, err = s.users.ByUID(c.ctx, uid); err != nil {
			return nil, err
		}
		c.human = c.user.Name
	}
	if uid == 0 && way != byDoor && c.Sudo != "" {
		if caller, err := people.ByName(c.ctx, c.Sudo); err == nil {
			c.human = caller.Name
		}
	}
	if err := s.authorize(c); err != nil {
		return nil, s.refuse(c, err)
	}
	return c.row.handle(c)
}

// refuse returns why, having logged it if the request was an attempt to log in.
func (s *Server) refuse(c *call, why error) error {
	if c.attempt != nil {
		s.logLogin(c, why)
	}
	return why
}

func (s *Server) find(op string, way entrance) (row, bool) {
	i := slices.IndexFunc(s.table, func(r row) bool { return r.op == op && r.entrances&way != 0 })
	if i < 0 {
		return row{}, false
	}
	return s.table[i], true
}

// Direct is for control.Client. It lets root read and change what is stored, and
// end sessions, while the service is stopped, by serving the request in this process.
func Direct(op string) *wire.Conn {
	s, way := newServer(context.Background(), "", keeper.Machine{}), direct
	if len(keeperapi.Projects()) > 0 {
		way |= orphaned
	}
	if _, ok := s.find(op, way); !ok || os.Geteuid() != 0 {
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
	go s.serveCall(conn, 0, way, nil)
	return near
}
