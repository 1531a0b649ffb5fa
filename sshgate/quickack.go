package sshgate

import (
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// withQuickAck makes a TCP connection acknowledge at once what it reads.
// OpenSSH's client leaves Nagle's algorithm on while it logs in, and twice sends
// two messages in a row. Each time the second would wait 40 ms for a delayed ACK.
func withQuickAck(conn net.Conn) net.Conn {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return conn
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return conn
	}
	return quickAckConn{conn, raw}
}

type quickAckConn struct {
	net.Conn
	raw syscall.RawConn
}

func (c quickAckConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	// The kernel clears the option by itself. A failure costs only time.
	_ = c.raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_QUICKACK, 1) })
	return n, err
}
