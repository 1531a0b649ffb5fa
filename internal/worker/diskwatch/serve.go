package diskwatch

import (
	"cmp"
	"context"
	"net"
	"slices"
	"sync"

	"agentuser/internal/model/job"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/wire"
)

// Handler must be given to child.Main.
func Handler() child.Handler {
	return job.Disk.Handler(func(call *child.Call, reserve int64) error {
		listener, err := net.FileListener(call.Files[0])
		if err != nil {
			return err
		}
		defer listener.Close()
		_ = call.Files[0].Close()
		Serve(listener, Config{Dir: layout.StateDir, Reserve: reserve}, call.Parent.AwaitHangup)
		return nil
	})
}

// server knows the keepers' connections, one for each session.
type server struct {
	watcher *Watcher

	mu       sync.Mutex
	left     *sync.Cond // a session has ended
	sessions map[*wire.Conn]string
}

// Serve watches the sessions that keepers bring. It returns once retire has, and no session is left.
func Serve(listener net.Listener, config Config, retire func()) {
	s := &server{sessions: map[*wire.Conn]string{}}
	s.left, config.Stop = sync.NewCond(&s.mu), s.stop
	s.watcher = New(config)
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go s.watcher.Run(ctx)
	go wire.Accept(listener, func(conn net.Conn) { s.watch(wire.New(conn.(*net.UnixConn))) })
	retire()
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.sessions) > 0 {
		s.left.Wait()
	}
}

func (s *server) watch(conn *wire.Conn) {
	defer conn.Close()
	var p Project
	if conn.Receive(&p) != nil {
		return
	}
	notice, leave := s.watcher.Enter(p)
	notices, leavePlaces := s.watchPlaces(p)
	defer leavePlaces()
	s.mu.Lock()
	s.sessions[conn] = p.Name
	_ = conn.Send(job.DiskReport{Message: cmp.Or(append(notices, notice)...)}) // the next read reports it
	s.mu.Unlock()
	for conn.Receive(&p) == nil {
		s.watcher.SetLimit(p.Name, p.Limit)
	}
	leave()
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.sessions, conn)
	s.left.Broadcast()
}

// stop tells each of a project's sessions to end, and waits until they have.
func (s *server) stop(b Breach) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var told []*wire.Conn
	for conn, project := range s.sessions {
		if project == b.Project {
			_ = conn.Send(job.DiskReport{Cause: string(b.Cause), Message: b.String()}) // or the keeper is gone, and so is the session
			told = append(told, conn)
		}
	}
	for slices.ContainsFunc(told, func(conn *wire.Conn) bool { return s.sessions[conn] != "" }) {
		s.left.Wait()
	}
}
