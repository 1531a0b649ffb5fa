package engine

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"sync"
	"time"
)

// answers says how long a flow lasts.
type answers bool

const (
	oneAnswer  answers = true // to each datagram, as in DNS, where most senders ask once
	anyAnswers answers = false
)

// datagrams forwards what arrives at one UDP socket, through a socket for each sender.
type datagrams struct {
	socket  *net.UDPConn
	dial    func() (net.Conn, error)
	answers answers
	slots   slots

	mu    sync.Mutex
	flows map[netip.AddrPort]*flow
}

// flow is one sender's.
type flow struct {
	net.Conn
	unanswered int // guarded by datagrams.mu
}

// forwardDatagrams is forwardStreams for UDP.
func (n *networks) forwardDatagrams(from network, at netip.AddrPort, to network, address netip.AddrPort, answers answers) (io.Closer, error) {
	d := &datagrams{answers: answers, slots: n.flows, flows: map[netip.AddrPort]*flow{}}
	d.dial = func() (net.Conn, error) { return to.dial("udp", address) }
	err := from.do(func() (err error) {
		d.socket, err = net.ListenUDP("udp", net.UDPAddrFromAddrPort(at))
		return err
	})
	if err != nil {
		return nil, err
	}
	go func() {
		datagram := make([]byte, maxDatagram)
		for {
			if size, sender, err := d.socket.ReadFromUDPAddrPort(datagram); err == nil {
				d.send(sender, datagram[:size])
			} else if errors.Is(err, net.ErrClosed) {
				return
			}
		}
	}()
	return d.socket, nil
}

// send loses the datagram if it cannot be sent, as any network may.
func (d *datagrams) send(sender netip.AddrPort, datagram []byte) {
	d.mu.Lock()
	defer d.mu.Unlock()
	f := d.flows[sender]
	if f == nil {
		select {
		case d.slots <- struct{}{}:
		default:
			return
		}
		conn, err := d.dial()
		if err != nil {
			<-d.slots
			return
		}
		f = &flow{Conn: conn}
		d.flows[sender] = f
		go d.answer(sender, f)
	}
	f.unanswered++
	_ = f.SetDeadline(time.Now().Add(flowTime))
	_, _ = f.Write(datagram)
}

// answer passes back what a flow receives, and then frees it.
func (d *datagrams) answer(sender netip.AddrPort, f *flow) {
	datagram := make([]byte, maxDatagram)
	for open := true; open; {
		size, err := f.Read(datagram)
		if err == nil {
			_ = f.SetDeadline(time.Now().Add(flowTime))
			_, err = d.socket.WriteToUDPAddrPort(datagram[:size], sender)
		}
		d.mu.Lock()
		f.unanswered--
		if open = err == nil && (d.answers == anyAnswers || f.unanswered > 0); !open {
			delete(d.flows, sender)
		}
		d.mu.Unlock()
	}
	_ = f.Close()
	<-d.slots
}
