package fakelaunch

import (
	"net"
	"os"
	"testing"

	"agentuser/internal/model/control"
	"agentuser/internal/model/job"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/wire"
)

// filter is a network filter that confirms every order and carries out none.
func filter() child.Handler {
	return job.Filter.Handler(func(call *child.Call, _ control.None) error {
		for {
			var order job.FilterOrder
			if call.Parent.Receive(&order) != nil {
				return nil
			}
			if order.Seq != 0 {
				_ = call.Parent.Send(job.FilterReport{Seq: order.Seq}) // the next read reports it
			}
		}
	})
}

// WatchDisk is a watchdog that always finds room, until the test ends. It needs a workstation.
func WatchDisk(t testing.TB) {
	t.Helper()
	if err := os.MkdirAll(layout.KeepersDir, 0o700); err != nil {
		t.Fatal(err)
	}
	listener, err := wire.Listen(layout.DiskSocket, 0o600)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go wire.Accept(listener, func(socket net.Conn) {
		conn := wire.New(socket.(*net.UnixConn))
		defer conn.Close()
		if conn.Receive(&job.DiskProject{}) == nil && conn.Send(job.DiskReport{}) == nil {
			conn.AwaitHangup()
		}
	})
}
