package monitor

import (
	"fmt"
	"net"

	"agentuser/internal/model/control"
	"agentuser/internal/model/journal"
	"agentuser/internal/model/keys"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/wire"
)

func holder(c *call) keys.Holder { return keys.Holder{UID: c.user.UID, Name: c.user.Name} }

func (s *Server) knownKey(_ *call, fingerprint string) (bool, error) {
	_, known := s.keys.Lookup(fingerprint)
	return known, nil
}

func (s *Server) addKeys(c *call, list []keys.Key) (control.Keys, error) {
	added, err := s.keys.Add(holder(c), list)
	if err != nil {
		return control.Keys{}, err
	}
	for _, key := range added {
		s.log(nil, journal.Entry{Kind: journal.Key, Action: "add", Human: c.human, Items: []string{key.Fingerprint}})
	}
	address, err := s.syncTCP()
	return control.Keys{Entries: added, Address: address}, err
}

func (s *Server) listKeys(c *call, _ control.None) (control.Keys, error) {
	address, _ := s.syncTCP() // an empty address says that nothing listens
	return control.Keys{Entries: s.keys.List(holder(c)), Address: address}, nil
}

func (s *Server) removeKey(c *call, fingerprint string) (control.Keys, error) {
	removed, err := s.keys.Remove(holder(c), fingerprint)
	if err != nil {
		return control.Keys{}, err
	}
	s.log(nil, journal.Entry{Kind: journal.Key, Action: "remove", Human: c.human, Items: []string{removed.Fingerprint}})
	s.shutDoors(func(d *door) bool { return d.Fingerprint == removed.Fingerprint })
	address, _ := s.syncTCP()
	return control.Keys{Entries: []keys.Entry{removed}, Address: address}, nil
}

// syncTCP listens on loopback if, and only if, somebody has a key. It returns the address.
func (s *Server) syncTCP() (string, error) {
	g := &s.gateway
	g.tcpMu.Lock()
	defer g.tcpMu.Unlock()
	if s.keys.Empty() {
		if g.tcp != nil {
			_ = g.tcp.Close()
			g.tcp = nil
		}
		return "", nil
	}
	if g.tcp == nil {
		config, err := s.config()
		if err != nil {
			return "", err
		}
		listener, err := net.Listen("tcp4", fmt.Sprintf("127.0.0.1:%d", config.Port))
		if err != nil {
			return "", hint.Errorf("keys are registered, but the gateway cannot listen: %w", err).
				Next("Free the port or set another in %s, then run: agentuser key list", layout.Config)
		}
		g.tcp = listener
		go wire.Accept(listener, s.admitTCP)
	}
	return g.tcp.Addr().String(), nil
}
