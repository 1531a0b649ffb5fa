package standin

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/netip"
	"strings"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"agentuser/internal/model/netrule"
)

const (
	ttlSeconds = 30
	maxQuery   = 1232 // a longer one is cut, which loses only options that are not read
	streamIdle = 10 * time.Second
)

// Resolver answers DNS queries from a Table.
type Resolver struct {
	Table *Table
	IPv6  bool // whether to give IPv6 stand-ins
}

// ServePackets answers queries until conn is closed.
func (r Resolver) ServePackets(conn net.PacketConn) {
	query := make([]byte, maxQuery)
	for {
		n, from, err := conn.ReadFrom(query)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if reply := r.Answer(query[:max(n, 0)]); reply != nil {
			_, _ = conn.WriteTo(reply, from) // as with any lost packet, the client asks again
		}
	}
}

// ServeStream answers queries over TCP until the client ends, errs or idles.
func (r Resolver) ServeStream(conn net.Conn) {
	query := make([]byte, maxQuery)
	for conn.SetDeadline(time.Now().Add(streamIdle)) == nil {
		var size uint16
		if binary.Read(conn, binary.BigEndian, &size) != nil || size > maxQuery {
			return
		}
		if _, err := io.ReadFull(conn, query[:size]); err != nil {
			return
		}
		reply := r.Answer(query[:size])
		if reply == nil {
			return
		}
		if _, err := conn.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(reply))), reply...)); err != nil {
			return
		}
	}
}

// Answer returns the reply to a DNS message, or nil if it deserves none. Names
// have addresses and no other records.
func (r Resolver) Answer(query []byte) []byte {
	var parser dnsmessage.Parser
	header, err := parser.Start(query)
	if err != nil || header.Response {
		return nil
	}
	reply := dnsmessage.Message{Header: dnsmessage.Header{
		ID: header.ID, OpCode: header.OpCode, Response: true, Authoritative: true,
		RecursionDesired: header.RecursionDesired, RecursionAvailable: true,
	}}
	switch question, err := parser.Question(); {
	case err != nil:
		reply.RCode = dnsmessage.RCodeFormatError
	case header.OpCode != 0 || question.Class != dnsmessage.ClassINET:
		reply.Questions, reply.RCode = []dnsmessage.Question{question}, dnsmessage.RCodeNotImplemented
	default:
		reply.Questions = []dnsmessage.Question{question}
		reply.Answers, reply.RCode = r.records(question)
	}
	packed, err := reply.Pack()
	if err != nil {
		return nil
	}
	return packed
}

func (r Resolver) records(question dnsmessage.Question) ([]dnsmessage.Resource, dnsmessage.RCode) {
	// With its final dot, no name reads as an address.
	name, err := netrule.CanonicalHost(question.Name.String())
	if err != nil || strings.HasSuffix(name, ".in-addr.arpa") || strings.HasSuffix(name, ".ip6.arpa") {
		return nil, dnsmessage.RCodeNameError
	}
	if question.Type != dnsmessage.TypeA && (question.Type != dnsmessage.TypeAAAA || !r.IPv6) {
		return nil, dnsmessage.RCodeSuccess
	}
	v4, v6 := netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()
	if !strings.HasSuffix("."+name, "."+netrule.Localhost) {
		if v4, v6, err = r.Table.Addresses(name); err != nil {
			return nil, dnsmessage.RCodeServerFailure
		}
	}
	record := dnsmessage.Resource{
		Header: dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class, TTL: ttlSeconds},
		Body:   &dnsmessage.AResource{A: v4.As4()},
	}
	if question.Type == dnsmessage.TypeAAAA {
		record.Body = &dnsmessage.AAAAResource{AAAA: v6.As16()}
	}
	return []dnsmessage.Resource{record}, dnsmessage.RCodeSuccess
}
