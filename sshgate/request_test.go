package sshgate

import (
	"strings"
	"syscall"
	"testing"

	"golang.org/x/crypto/ssh"
)

// FuzzRequests feeds two requests to a session, and one payload to the
// forwarding decoders. Whatever they hold, the backend gets what Command promises.
func FuzzRequests(f *testing.F) {
	text := ssh.Marshal(struct{ S string }{"TERM"})
	size := ssh.Marshal(struct{ C, R, W, H uint32 }{80, 24, 0, 0})
	terminal := append(append(text[:len(text):len(text)], size...), 0, 0, 0, 6, ssh.ECHO, 0, 0, 0, 1, 0)
	f.Add("pty-req", terminal, "window-change", size)
	f.Add("pty-req", terminal[:9], "shell", []byte{})
	f.Add("env", ssh.Marshal(struct{ N, V string }{"LC_ALL", "C"}), "exec", text)
	f.Add("exec", text, "signal", text)
	f.Add("subsystem", ssh.Marshal(forwardMessage{"localhost", 1 << 16, "::1", 1}), "break", []byte{})

	f.Fuzz(func(t *testing.T, firstType string, first []byte, secondType string, second []byte) {
		s := &session{sizes: make(chan Size, 1), signals: make(chan syscall.Signal, 1), stopOutput: make(chan struct{}, 1)}
		s.handle(&ssh.Request{Type: firstType, Payload: first})
		s.handle(&ssh.Request{Type: secondType, Payload: second})

		dial, _ := decodeDial(first)
		listen, _ := decodeListen(first)
		texts := append([]string{s.command.Line, dial.host, listen.host}, s.command.Env...)
		if terminal := s.command.Terminal; terminal != nil {
			texts = append(texts, terminal.Name)
			if _, err := decodeModes(terminal.Modes); err != nil {
				t.Errorf("accepted the modes %x: %v", terminal.Modes, err)
			}
		}
		for _, text := range texts {
			if strings.Contains(text, "\x00") || len(text) > MaxCommand {
				t.Errorf("accepted %q", text)
			}
		}
		for _, variable := range s.command.Env {
			if name, _, _ := strings.Cut(variable, "="); !isAllowedVariable(name) {
				t.Errorf("accepted %q", variable)
			}
		}
	})
}
