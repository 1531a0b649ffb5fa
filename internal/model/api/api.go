// Package api is the client's side of the requests that the monitor passes on
// unread, to a keeper or to a command's child. Package control carries them.
//
//	projects, err := api.List.Call(ctx, api.Dial(), control.None{})
package api

import (
	"context"

	"agentuser/internal/model/control"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/wire"
)

// Dial returns a client for the machine's control socket. It connects only
// when it is used.
func Dial() control.Client { return control.Client{Connect: dialSocket} }

func dialSocket(ctx context.Context) (*wire.Conn, error) {
	conn, err := wire.Dial(ctx, layout.ControlSocket)
	if wire.Absent(err) {
		err = hint.Errorf("%w", control.ErrStopped).Next("Start it with: sudo agentuser setup")
	}
	return conn, err
}
