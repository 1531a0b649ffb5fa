package sshgate

import (
	"context"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/crypto/ssh"
)

// recorder is a channel that lists what is sent on it. Over a real connection
// the order would show only in a race.
type recorder struct {
	ssh.Channel
	sent   []string
	closed context.CancelFunc
}

func (r *recorder) Read([]byte) (int, error) { return 0, io.EOF }
func (r *recorder) CloseWrite() error        { r.sent = append(r.sent, "end"); return nil }
func (r *recorder) Close() error             { r.sent = append(r.sent, "close"); r.closed(); return nil }

func (r *recorder) Write(data []byte) (int, error) {
	r.sent = append(r.sent, string(data))
	return len(data), nil
}

func (r *recorder) SendRequest(name string, _ bool, _ []byte) (bool, error) {
	r.sent = append(r.sent, name)
	return true, nil
}

// brief is an account whose commands print one word and end.
type brief struct {
	Account
	Process
}

func (b brief) Start(context.Context, Command) (Process, error) { return b, nil }
func (brief) Notice() string                                    { return "" }
func (brief) Wait() Exit                                        { return Exit{} }
func (brief) Close() error                                      { return nil }

func (brief) Streams() (io.WriteCloser, io.ReadCloser, io.ReadCloser) {
	_, stdin := io.Pipe()
	return stdin, io.NopCloser(strings.NewReader("output")), nil
}

func TestStatusPrecedesTheEndOfOutput(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	channel := &recorder{closed: cancel}
	(&session{channel: channel, account: brief{}, plain: new(atomic.Bool)}).run(ctx)
	if want := []string{"output", "exit-status", "end", "close"}; !slices.Equal(channel.sent, want) {
		t.Errorf("sent %q, want %q", channel.sent, want)
	}
}
