package gateway

import (
	"context"
	"errors"
	"net"
	"time"

	"agentuser/internal/model/control"
	"agentuser/internal/model/job"
	"agentuser/internal/model/screens"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/wire"
)

// monitorTime is how long a request waits at a door while the monitor is being replaced.
const monitorTime = 15 * time.Second

// door is the gateway's way to the monitor on behalf of one SSH client. The
// monitor has read a unix client's credentials itself; a TCP client is nobody
// until Login names its key.
type door struct {
	control.Client
	// Conn is the SSH client's connection.
	Conn net.Conn
	// TCP says that the client must prove a key.
	TCP bool

	start []byte // the first bytes that a local client has sent
	line  *wire.Conn
	shut  chan struct{}
}

// errBadArrival means that one client was lost, for want of descriptors
// perhaps. The feed is still good.
var errBadArrival = errors.New("could not take over a client")

// nextDoor waits for the next client on the gateway's feed.
func nextDoor(feed *wire.Conn) (*door, error) {
	var arrival job.Arrival
	files, err := feed.ReceiveFiles(&arrival)
	if err != nil {
		return nil, err
	}
	defer wire.CloseAll(files)
	if len(files) != 2 {
		return nil, errBadArrival
	}
	conn, err := net.FileConn(files[0])
	if err != nil {
		return nil, errors.Join(errBadArrival, err)
	}
	line, err := wire.FromFile(files[1])
	if err != nil {
		return nil, errors.Join(errBadArrival, err, conn.Close())
	}
	d := &door{Conn: conn, TCP: arrival.TCP, line: line, shut: make(chan struct{})}
	if d.Connect = d.connect; !d.TCP {
		d.Conn = overheard{conn, &d.start}
	}
	go func() {
		defer close(d.shut)
		_ = line.Receive(nil) // the monitor says nothing on a door
	}()
	return d, nil
}

// overheard keeps as many of a connection's first bytes as a screens.Line has.
type overheard struct {
	net.Conn
	start *[]byte
}

func (c overheard) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if missing := screens.LineSize - len(*c.start); missing > 0 {
		*c.start = append(*c.start, p[:min(n, missing)]...)
	}
	return n, err
}

// connect makes a connection and hands its other end through the door.
func (d *door) connect(context.Context) (*wire.Conn, error) {
	near, far, err := wire.Pair()
	if err != nil {
		return nil, err
	}
	_ = near.SetReadDeadline(time.Now().Add(monitorTime))
	if err = errors.Join(d.line.Send(nil, far), far.Close()); err == nil {
		err = near.Receive(nil)
	}
	if err != nil {
		_ = near.Close()
		return nil, hint.Errorf("%w", control.ErrStopped).Next("Start it with: sudo agentuser setup")
	}
	return near, near.SetReadDeadline(time.Time{})
}

// Shut is closed when the door is: by Close, or by the monitor when the person
// loses access. The gateway then drops the client, with its forwards.
func (d *door) Shut() <-chan struct{} { return d.shut }

// Close closes the door and the client's connection.
func (d *door) Close() error {
	_ = d.Conn.Close() // the SSH server has usually done that
	return d.line.Close()
}
