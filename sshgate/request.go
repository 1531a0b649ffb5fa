package sshgate

import (
	"math"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/crypto/ssh"
)

// This file decodes what clients send (RFC 4254). Each function reports false
// for a payload that is malformed, too large or not allowed.

// Limits on a session's description.
const (
	// MaxCommand is the longest command line: the most that Linux lets a shell
	// receive as one argument.
	MaxCommand = 128<<10 - 1

	maxVariables = 64
	maxText      = 1024 // a variable's name or value, TERM, a host name, terminal modes
)

// isText reports whether s can be passed on as a C string.
func isText(s string, limit int) bool { return len(s) <= limit && !strings.Contains(s, "\x00") }

// decodeString decodes a payload that is one string.
func decodeString(payload []byte) (string, bool) {
	var m struct{ Text string }
	ok := ssh.Unmarshal(payload, &m) == nil && isText(m.Text, MaxCommand)
	return m.Text, ok
}

func decodeVariable(payload []byte) (name, value string, ok bool) {
	var m struct{ Name, Value string }
	ok = ssh.Unmarshal(payload, &m) == nil && isText(m.Name, maxText) && isText(m.Value, maxText)
	return m.Name, m.Value, ok && isAllowedVariable(m.Name)
}

// isAllowedVariable accepts the variables that describe the person's language
// and terminal, and the one with which git agrees on a protocol.
func isAllowedVariable(name string) bool {
	if category, ok := strings.CutPrefix(name, "LC_"); ok {
		return !strings.ContainsFunc(category, func(r rune) bool { return r != '_' && (r < 'A' || r > 'Z') })
	}
	return slices.Contains([]string{
		"LANG", "LANGUAGE", "TZ", "COLORTERM", "NO_COLOR", "TERM_PROGRAM", "TERM_PROGRAM_VERSION", "GIT_PROTOCOL",
	}, name)
}

func decodeTerminal(payload []byte) (*Terminal, bool) {
	var m struct {
		Name                         string
		Columns, Rows, Width, Height uint32
		Modes                        []byte
	}
	if ssh.Unmarshal(payload, &m) != nil || !isText(m.Name, maxText) || len(m.Modes) > maxText {
		return nil, false
	}
	if _, err := decodeModes(m.Modes); err != nil {
		return nil, false
	}
	return &Terminal{Name: m.Name, Size: newSize(m.Columns, m.Rows, m.Width, m.Height), Modes: m.Modes}, true
}

func decodeSize(payload []byte) (Size, bool) {
	var m struct{ Columns, Rows, Width, Height uint32 }
	ok := ssh.Unmarshal(payload, &m) == nil
	return newSize(m.Columns, m.Rows, m.Width, m.Height), ok
}

func newSize(columns, rows, width, height uint32) Size {
	clamp := func(n uint32) uint16 { return uint16(min(n, math.MaxUint16)) }
	return Size{Columns: clamp(columns), Rows: clamp(rows), Width: clamp(width), Height: clamp(height)}
}

func decodeSignal(payload []byte) (syscall.Signal, bool) {
	name, ok := decodeString(payload)
	signal, known := map[string]syscall.Signal{
		"ABRT": syscall.SIGABRT, "ALRM": syscall.SIGALRM, "FPE": syscall.SIGFPE, "HUP": syscall.SIGHUP,
		"ILL": syscall.SIGILL, "INT": syscall.SIGINT, "KILL": syscall.SIGKILL, "PIPE": syscall.SIGPIPE,
		"QUIT": syscall.SIGQUIT, "SEGV": syscall.SIGSEGV, "TERM": syscall.SIGTERM,
		"USR1": syscall.SIGUSR1, "USR2": syscall.SIGUSR2,
	}[name]
	return signal, ok && known
}

// endpoint is a host, as the client spelled it, and a port.
type endpoint struct {
	host string
	port uint16
}

// forwardMessage opens a forwarded connection, in either direction.
type forwardMessage struct {
	Host       string
	Port       uint32
	OriginHost string
	OriginPort uint32
}

func decodeDial(payload []byte) (endpoint, bool) {
	var m forwardMessage
	if ssh.Unmarshal(payload, &m) != nil {
		return endpoint{}, false
	}
	return newEndpoint(m.Host, m.Port)
}

func decodeListen(payload []byte) (endpoint, bool) {
	var m struct {
		Host string
		Port uint32
	}
	if ssh.Unmarshal(payload, &m) != nil {
		return endpoint{}, false
	}
	return newEndpoint(m.Host, m.Port)
}

func newEndpoint(host string, port uint32) (endpoint, bool) {
	if port > math.MaxUint16 || !isText(host, maxText) {
		return endpoint{}, false
	}
	return endpoint{host, uint16(port)}, true
}
