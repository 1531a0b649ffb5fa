package control

import (
	"context"
	"errors"
	"net"
	"os"

	"agentuser/internal/root/keys"
	"agentuser/internal/sys/wire"
)

// Requests that work only on a door. After Login a door also takes Start.
const (
	// KnownKey says whether anybody has registered the fingerprint.
	KnownKey Op[string, bool] = "known-key"
	// Login ties the door to a project, once, and returns the person's uid. It
	// is logged either way.
	Login Op[Credentials, uint32] = "login"
	// Socket returns one unconnected, non-blocking socket in the network of the
	// door's project or draft. That network lasts while the door is open.
	Socket Op[SocketKind, None] = "socket"
)

// Requests about the caller's SSH keys.
const (
	AddKeys   Op[[]keys.Key, Keys] = "add-keys" // returns those that are new
	ListKeys  Op[None, Keys]       = "list-keys"
	RemoveKey Op[string, Keys]     = "remove-key" // takes a fingerprint, and returns that key
)

// Credentials are what an SSH client has asked for and proved.
type Credentials struct {
	Project string `json:"project"`
	Draft   string `json:"draft,omitempty"`
	// BadName stands in place of Project for a login name that names none.
	BadName string `json:"bad_name,omitempty"`
	// Fingerprint names the key that signed. It is ignored on a unix socket.
	Fingerprint string `json:"fingerprint,omitempty"`
}

// SocketKind chooses among TCP and UDP over IPv4 and IPv6.
type SocketKind struct {
	IPv6 bool `json:"ipv6,omitempty"`
	UDP  bool `json:"udp,omitempty"`
}

// Keys are registered keys, and where they open the gateway.
type Keys struct {
	Entries []keys.Entry `json:"entries"`
	Address string       `json:"address,omitempty"` // empty while nothing listens
}

// The gateway's feed is the connection that it inherits as descriptor 3. The
// monitor sends a GatewayConfig, then an Arrival for each client.
type (
	// GatewayConfig is all that the gateway is told.
	GatewayConfig struct {
		HostKey []byte `json:"host_key"` // the content of layout.HostKey
	}
	// Arrival comes with two descriptors: the client's connection and its door.
	Arrival struct {
		TCP bool `json:"tcp"`
	}
)

// Door is the gateway's way to the monitor on behalf of one SSH client. The
// monitor has read a unix client's credentials itself; a TCP client is nobody
// until Login names its key.
type Door struct {
	Client
	// Conn is the SSH client's connection.
	Conn net.Conn
	// TCP says that the client must prove a key.
	TCP bool

	door *wire.Conn
	shut chan struct{}
}

// ErrBadArrival means that one client was lost, for want of descriptors
// perhaps. The feed is still good.
var ErrBadArrival = errors.New("could not take over a client")

// NextDoor waits for the next client on the gateway's feed.
func NextDoor(feed *wire.Conn) (*Door, error) {
	var arrival Arrival
	files, err := feed.ReceiveFiles(&arrival)
	if err != nil {
		return nil, err
	}
	defer wire.CloseAll(files)
	if len(files) != 2 {
		return nil, ErrBadArrival
	}
	conn, err := net.FileConn(files[0])
	if err != nil {
		return nil, errors.Join(ErrBadArrival, err)
	}
	door, err := wire.FromFile(files[1])
	if err != nil {
		return nil, errors.Join(ErrBadArrival, err, conn.Close())
	}
	d := &Door{Conn: conn, TCP: arrival.TCP, door: door, shut: make(chan struct{})}
	d.Connect = d.connect
	go func() {
		defer close(d.shut)
		_ = door.Receive(&None{}) // the monitor says nothing on a door
	}()
	return d, nil
}

// connect makes a connection and hands its other end through the door.
func (d *Door) connect(context.Context) (*wire.Conn, error) {
	near, far, err := wire.Pair()
	if err != nil {
		return nil, err
	}
	defer far.Close()
	if err := d.door.Send(None{}, far); err != nil {
		return nil, errors.Join(os.ErrClosed, near.Close())
	}
	return near, nil
}

// Shut is closed when the door is: by Close, or by the monitor when the person
// loses access. The gateway then drops the client, with its forwards.
func (d *Door) Shut() <-chan struct{} { return d.shut }

// Close closes the door and the client's connection.
func (d *Door) Close() error {
	_ = d.Conn.Close() // the SSH server has usually done that
	return d.door.Close()
}
