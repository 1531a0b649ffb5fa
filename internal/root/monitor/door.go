package monitor

import (
	"context"
	"errors"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"agentuser/internal/model/control"
	"agentuser/internal/model/job"
	"agentuser/internal/model/keeperapi"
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
	job.Arrival
	files []syscall.Conn
	sent  chan error
}

// door is the gateway's connection to us for one SSH client. Whatever comes
// through it is that client's request, and can be nobody else's.
type door struct {
	conn *wire.Conn
	// anonymous can be read while a login holds mu, and waits for its keeper.
	anonymous atomic.Bool

	mu sync.Mutex
	// Door's Person is nobodyYet until a TCP client has logged in, and the rest is empty until any has.
	keeperapi.Door
	keeper *followed // which holds a copy of conn from then on
	ticket ticket
	closed bool
}

// feed serves one gateway process.
func (g *gateway) feed(conn *wire.Conn) (err error) {
	gone := make(chan error, 1)
	conn.SetLimit(0)
	go func() { gone <- conn.Receive(&control.None{}) }() // the gateway says nothing here
	for err == nil {
		select {
		case a := <-g.arrivals:
			err = conn.Send(a.Arrival, a.files...)
			a.sent <- err
		case err = <-gone:
		}
	}
	return err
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
	if err == nil {
		s.serveDoor(d)
	}
}

// resumeDoor serves a door that an earlier monitor has left with a keeper.
func (s *Server) resumeDoor(k *followed, held keeperapi.Door, file *os.File) {
	conn, err := wire.FromFile(file)
	if err != nil {
		return
	}
	d := &door{conn: conn, Door: held, keeper: k}
	if d.ticket, err = s.quota.take(held.Person); err != nil {
		conn.Shutdown()
		return
	}
	if s.gateway.add(d); d.lostKey() {
		conn.Shutdown()
	}
	go s.serveDoor(d)
}

func (s *Server) serveDoor(d *door) {
	d.conn.SetLimit(0)
	// When the monitor ends it only lets go. Requests then wait at the door for the next one.
	defer context.AfterFunc(s.ctx, func() { _ = d.conn.Close() })()
	defer s.closeDoor(d)
	for {
		files, err := d.conn.ReceiveFiles(nil)
		if err != nil || len(files) != 1 {
			wire.CloseAll(files)
			return
		}
		conn, err := wire.FromFile(files[0])
		if err != nil {
			return
		}
		go func() {
			_ = conn.SetWriteDeadline(time.Now().Add(requestTime))
			_, _ = conn.Send(nil), conn.SetWriteDeadline(time.Time{}) // if it fails, so does reading the request
			s.serveCall(conn, d.who(), byDoor, d)
		}()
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
	d := &door{conn: conn, Door: keeperapi.Door{Person: uid}, ticket: t}
	d.anonymous.Store(uid == nobodyYet)
	s.gateway.add(d)

	a := arrival{job.Arrival{TCP: uid == nobodyYet}, []syscall.Conn{client.(syscall.Conn), far}, make(chan error, 1)}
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
	if !d.anonymous.Load() {
		return
	}
	anonymous := 0
	for _, other := range slices.Backward(g.doors) {
		if other.anonymous.Load() {
			if anonymous++; anonymous > maxAnonymous {
				_ = other.conn.Close()
			}
		}
	}
}

func (d *door) who() uint32 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.Person
}

// target returns what Login tied the door to.
func (d *door) target() (*keeperapi.Door, subject, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.keeper == nil {
		return nil, subject{}, errors.New("not logged in")
	}
	return new(d.Door), subject{project: d.keeper.project, uid: d.keeper.uid.Load()}, nil
}

// closeDoor makes the gateway drop the client. It may be called again.
func (s *Server) closeDoor(d *door) {
	d.conn.Shutdown()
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
}

// shutDoors closes the doors for which match holds. It may read their fields.
func (s *Server) shutDoors(match func(*door) bool) {
	s.gateway.mu.Lock()
	doors := slices.Clone(s.gateway.doors)
	s.gateway.mu.Unlock()
	for _, d := range doors {
		d.mu.Lock()
		matches := match(d)
		d.mu.Unlock()
		if matches {
			s.closeDoor(d)
		}
	}
}
