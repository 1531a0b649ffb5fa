package wire

import (
	"net"
	"testing"
	"time"
)

func TestAThreadThatDiscardsALingeringSocketIsFreed(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0") // never accepts, so the data stays unsent
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	conn, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	socket := conn.(*net.TCPConn)
	_ = socket.SetLinger(3600)
	_ = socket.SetWriteDeadline(time.Now().Add(200 * time.Millisecond))
	_, _ = socket.Write(make([]byte, 32<<20))
	a, b := pair(t)
	if err := a.Send("gift", socket); err != nil {
		t.Fatal(err)
	}
	_ = socket.Close()

	done := make(chan error, 1)
	go func() { done <- b.Receive(new(string)) }()
	for range 600 {
		select {
		case <-done:
			return
		case <-time.After(100 * time.Millisecond):
			interruptThreads()
		}
	}
	t.Fatal("the receiver is still asleep")
}
