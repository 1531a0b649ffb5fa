package monitor

import (
	"fmt"
	"net"

	"agentuser/internal/model/control"
	"agentuser/internal/model/keys"
	"agentuser/internal/model/monitorapi"
	"agentuser/internal/root/store"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/wire"
)

// holderOf returns who has registered a key.
func holderOf(fingerprint string) (holder keys.Holder, known bool) {
	entries, _ := store.Keys() // while they are unreadable, none works
	for _, entry := range entries {
		if entry.Fingerprint == fingerprint {
			return entry.Holder, true
		}
	}
	return holder, false
}

func knownKey(_ *call, fingerprint string) (bool, error) {
	_, known := holderOf(fingerprint)
	return known, nil
}

// lostKey reports whether the key that opened the door has been removed since.
func (d *door) lostKey() bool {
	if d.Fingerprint == "" {
		return false
	}
	holder, known := holderOf(d.Fingerprint)
	return !known || holder.UID != d.Person
}

func (s *Server) keysChanged(*call, control.None) (string, error) {
	s.shutDoors((*door).lostKey)
	return s.syncTCP()
}

// syncTCP listens on loopback if, and only if, somebody has a key. It returns the address.
func (s *Server) syncTCP() (string, error) {
	g := &s.gateway
	g.tcpMu.Lock()
	defer g.tcpMu.Unlock()
	if entries, err := store.Keys(); len(entries) == 0 {
		if g.tcp != nil {
			_ = g.tcp.Close()
			g.tcp = nil
		}
		return "", err
	}
	if g.tcp == nil {
		config, err := s.config()
		if err != nil {
			return "", err
		}
		listener, err := net.Listen("tcp4", fmt.Sprintf("127.0.0.1:%d", config.Port))
		if err != nil {
			return "", hint.Errorf("%w: %w", monitorapi.ErrCannotListen, err).
				Next("Free the port or set another in %s, then run: agentuser key list", layout.Config)
		}
		g.tcp = listener
		go wire.Accept(listener, s.admitTCP)
	}
	return g.tcp.Addr().String(), nil
}
