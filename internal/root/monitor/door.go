package monitor

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"syscall"

	"agentuser/internal/model/control"
	"agentuser/internal/model/record"
	"agentuser/internal/sys/wire"
)

// maxAnonymous bounds the TCP clients that have not logged in. The oldest makes
// way for the newest, so that stalled ones lock nobody out.
const maxAnonymous = 64

// gateway is the monitor's side of the SSH gateway.
type gateway struct {
	arrivals chan arrival

	mu    sync.Mutex
	doors []*door // oldest first

	tcpMu sync.Mutex
	tcp   net.Listener // open while somebody has a key
}

// arrival is a client on its way to the gateway.
type arrival struct {
	control.Arrival
	files []syscall.Conn
	sent  chan error
}

// door is the gateway's connection to us for one SSH client. Whatever comes
// through it is that client's request, and can be nobody else's.
type door struct {
	conn *wire.Conn

	mu          sync.Mutex
	uid         uint32 // nobodyYet until a TCP client has logged in
	ticket      ticket
	fingerprint string
	project     *record.Project // nil until Login
	draft       string
	space       *visit // held from the first forward on
	closed      bool
}

// feeder returns the function that serves one gateway process.
func (g *gateway) feeder(hostKey []byte) func(*wire.Conn) error {
	return func(feed *wire.Conn) error {
		gone := make(chan error, 1)
		feed.SetLimit(0)
		go func() { gone <- feed.Receive(&control.None{}) }() // the gateway says nothing here
		err := feed.Send(control.GatewayConfig{HostKey: hostKey})
		for err == nil {
			select {
			case a := <-g.arrivals:
				err = feed.Send(a.Arrival, a.files...)
				a.sent <- err
			case err = <-gone:
			}
		}
		return err
	}
}

func (s *Server) admitLocal(client net.Conn) {
	peer, err := wire.PeerCredentials(client.(*net.UnixConn))
	if err != nil {
		_ = client.Close()
		return
	}
	s.admit(client, peer.Uid)
}

// admitTCP does not look at who owns the other end: any program of that
// person's that forwards ports, sshd or our own filter, would then speak for them.
func (s *Server) admitTCP(client net.Conn) { s.admit(client, nobodyYet) }

// admit hands a client to the gateway, and serves its door until that closes.
func (s *Server) admit(client net.Conn, uid uint32) {
	d, err := s.openDoor(client, uid)
	_ = client.Close()
	if err != nil {
		return
	}
	defer s.closeDoor(d)
	for {
		files, err := d.conn.ReceiveFiles(&control.None{})
		if err != nil || len(files) != 1 {
			wire.CloseAll(files)
			return
		}
		conn, err := wire.FromFile(files[0])
		if err != nil {
			return
		}
		go s.serveCall(conn, d.who(), byDoor, d)
	}
}

func (s *Server) openDoor(client net.Conn, uid uint32) (*door, error) {
	t, err := s.quota.take(uid)
	if err != nil {
		return nil, err
	}
	conn, far, err := wire.Pair()
	if err != nil {
		t.release()
		return nil, err
	}
	defer far.Close()
	conn.SetLimit(actionLimit)
	d := &door{conn: conn, uid: uid, ticket: t}
	s.gateway.add(d)

	a := arrival{control.Arrival{TCP: uid == nobodyYet}, []syscall.Conn{client.(syscall.Conn), far}, make(chan error, 1)}
	ctx, cancel := context.WithTimeout(s.ctx, requestTime) // the gateway may be restarting
	defer cancel()
	select {
	case s.gateway.arrivals <- a:
		err = <-a.sent
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		s.closeDoor(d)
		return nil, err
	}
	return d, nil
}

func (g *gateway) add(d *door) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.doors = append(g.doors, d)
	if d.who() != nobodyYet {
		return
	}
	anonymous := 0
	for _, other := range slices.Backward(g.doors) {
		if other.who() == nobodyYet {
			if anonymous++; anonymous > maxAnonymous {
				_ = other.conn.Close()
			}
		}
	}
}

func (d *door) who() uint32 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.uid
}

// target returns what Login tied the door to.
func (d *door) target() (project *record.Project, draft string, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.project == nil {
		return nil, "", errors.New("not logged in")
	}
	return d.project, d.draft, nil
}

// closeDoor makes the gateway drop the client. It may be called again.
func (s *Server) closeDoor(d *door) {
	_ = d.conn.Close()
	s.gateway.mu.Lock()
	s.gateway.doors = slices.DeleteFunc(s.gateway.doors, func(other *door) bool { return other == d })
	s.gateway.mu.Unlock()

	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed {
		return
	}
	d.closed = true
	d.ticket.release()
	if d.space != nil {
		s.leaveSpace(d.space)
	}
}

// findDoors returns the doors for which match holds. It may read their fields.
func (s *Server) findDoors(match func(*door) bool) []*door {
	s.gateway.mu.Lock()
	doors := slices.Clone(s.gateway.doors)
	s.gateway.mu.Unlock()
	return slices.DeleteFunc(doors, func(d *door) bool {
		d.mu.Lock()
		defer d.mu.Unlock()
		return !match(d)
	})
}

func (s *Server) shutDoors(match func(*door) bool) {
	for _, d := range s.findDoors(match) {
		s.closeDoor(d)
	}
}
