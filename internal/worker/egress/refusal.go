package egress

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"agentuser/internal/model/netreason"
	"agentuser/internal/model/netrule"
	"agentuser/internal/worker/egress/sniff"
)

const (
	// How long a refused client gets to show what it speaks, so that it can be
	// told why. One that waits for the server to speak first waits this long.
	webGreeting   = 2 * time.Second
	otherGreeting = 200 * time.Millisecond

	// Closing with unread bytes resets a connection, which can destroy the reply.
	drainTime  = 2 * time.Second
	drainBytes = 4 << 20

	// A fatal TLS alert, access_denied.
	tlsAccessDenied = "\x15\x03\x03\x00\x02\x02\x31"
)

// refusal is a decision against a connection, as an error. Its text is for the sandbox.
type refusal struct {
	outcome
	project string
}

func (r *refusal) Error() string {
	text := fmt.Sprintf("agentuser refused %s: %s", r.Dest, netrule.Explain(r.Reason))
	if r.Reason == netreason.Unreachable {
		text = fmt.Sprintf("agentuser cannot reach %s", r.Dest)
	}
	if r.Detail != "" {
		text += " (" + r.Detail + ")"
	}
	text += "."
	if remedy := r.Remedy(r.project); remedy != "" {
		text += "\nThe project's owner can permit it, outside the sandbox, with:\n  " + remedy
	}
	return text
}

// refuse logs a decision against the connection, and returns it as a *refusal.
func (c *connection) refuse(decision outcome) error {
	c.network.log(decision)
	return &refusal{outcome: decision, project: c.network.project}
}

// turnAway ends a connection that reached no server, in its own protocol if it can.
func (c *connection) turnAway(err error) {
	greeting := otherGreeting
	if c.dest.Port == 80 || c.dest.Port == 443 {
		greeting = webGreeting
	}
	_ = c.client.SetReadDeadline(time.Now().Add(greeting))
	stream := &sniff.Stream{From: c.reader, To: io.Discard, Port: c.dest.Port, Check: func(string) error { return err }}
	_ = stream.Forward() // only to learn the protocol
	if refused, ok := errors.AsType[*refusal](err); ok {
		c.tell(stream.Protocol, refused)
	}
}

// tell sends the client a refusal: as an HTTP response, a TLS alert, or a reset.
func (c *connection) tell(protocol sniff.Protocol, refused *refusal) {
	var reply string
	switch {
	case protocol == sniff.HTTP1:
		status, body := httpStatus(refused.Reason), refused.Error()+"\n"
		reply = fmt.Sprintf("HTTP/1.1 %d %s\r\nContent-Type: text/plain; charset=utf-8\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s",
			status, http.StatusText(status), len(body), body)
	case protocol == sniff.TLS && refused.Reason != netreason.Unreachable:
		reply = tlsAccessDenied
	default:
		reset(c.client)
		return
	}
	_ = c.client.SetDeadline(time.Now().Add(drainTime))
	if _, err := io.WriteString(c.client, reply); err == nil {
		closeWrite(c.client)
		_, _ = io.CopyN(io.Discard, c.client, drainBytes)
	}
}

func httpStatus(reason netreason.Reason) int {
	switch reason {
	case netreason.Unreachable:
		return http.StatusBadGateway
	case netreason.Malformed:
		return http.StatusBadRequest
	default:
		return http.StatusForbidden
	}
}
