package launch

import (
	"context"
	"errors"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/system"
	"agentuser/internal/root/layer"
	"agentuser/internal/root/sandbox"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/sockets"
	"agentuser/internal/sys/wire"
)

// sudo is what a view with session.sudo has besides. It has acquired the fields that are not nil.
type sudo struct {
	users    *layer.Users
	layer    *layer.Use
	socket   *os.File
	listener net.Listener
}

// addLayer adds the project's own system folders to the contents, and the socket of sudo.
func (v *view) addLayer(ctx context.Context, contents *sandbox.Contents) (err error) {
	s := v.sudo
	s.layer, err = v.layers.Open(ctx, layer.Request{Project: v.Project.Name, Draft: v.Draft, Users: s.users, From: *v.description.Layer, Start: v.Cgroup.Start})
	if err != nil {
		return err
	}
	contents.Trees = append(contents.Trees, s.layer.Trees...)
	if s.layer.Behind {
		Notify(v.Session, "the machine's system has changed. What was installed here with sudo follows it once all of the project's sessions have ended")
	}
	s.socket, err = sockets.Open(unix.AF_UNIX, unix.SOCK_STREAM, nil)
	contents.Sockets = map[string]*os.File{system.SudoSocket: s.socket}
	return err
}

// serveSudo answers each connection to the socket, one at a time. It reads nothing.
func (v *view) serveSudo() (err error) {
	s := v.sudo
	if err := unix.Listen(int(s.socket.Fd()), unix.SOMAXCONN); err != nil {
		return os.NewSyscallError("listen", err)
	}
	if s.listener, err = net.FileListener(s.socket); err != nil {
		return err
	}
	go func() {
		for {
			socket, err := s.listener.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			} else if err == nil {
				err = v.grant(wire.New(socket.(*net.UnixConn)))
			}
			pause := time.Millisecond // the sandbox must not keep root busy
			if err != nil {
				pause *= 100
			}
			time.Sleep(pause)
		}
	}()
	return nil
}

// grant returns an error only if the view has no mirror.
func (v *view) grant(conn *wire.Conn) error {
	defer conn.Close()
	err := v.withMirror(system.FilesConfig{}, func(root *os.File) error {
		_ = conn.Send(system.SudoGrant{}, v.sudo.users.Sudo, root) // a new socket has room for that
		return nil
	})
	if err != nil {
		_ = conn.Send(system.SudoGrant{Failure: hint.Pack(err)})
	}
	return err
}

func (s *sudo) close() {
	if s.listener != nil {
		_ = s.listener.Close()
	}
	_ = s.socket.Close()
	if s.layer != nil {
		s.layer.Close()
	}
}
