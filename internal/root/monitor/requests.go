// Package monitor is the service's one lasting root process.
//
// All that it does for anybody stands in the table in this file. It learns who
// is asking from the kernel, takes paths and ids from its own records, and
// leaves SSH, DNS, TLS and HTTP to two unprivileged workers.
//
// To read it in order: serve.go starts everything; call.go reads a request;
// access.go decides who may; door.go admits SSH clients; launch.go builds a
// sandbox; session.go serves its client; ending.go sees it out.
package monitor

import (
	"encoding/json"
	"fmt"
	"os"

	"agentuser/internal/model/control"
)

// entrance is a set of the ways by which a request may arrive.
type entrance int

const (
	bySocket entrance = 1 << iota // the control socket
	byDoor                        // the gateway, for one SSH client
	direct                        // root's own command, while the service is stopped
)

// requests returns the table. Each handler starts by checking the caller
// against the project, with member or owned.
func (s *Server) requests() []request {
	return []request{
		answer(control.Ping, bySocket, s.ping),
		answer(control.List, bySocket|direct, s.list),
		answer(control.Show, bySocket|direct, s.show),

		answer(control.KnownKey, byDoor, s.knownKey),
		answer(control.Login, byDoor, s.login),
		answer(control.Socket, byDoor, s.socket),

		stream(control.Start, bySocket|byDoor, s.start),
		stream(control.Attach, bySocket, s.attach),
		answer(control.PS, bySocket, s.ps),
		answer(control.Stop, bySocket, s.stop),

		answer(control.GetPolicy, bySocket|direct, s.getPolicy),
		answer(control.PutPolicy, bySocket|direct, s.putPolicy),
		answer(control.Allow, bySocket|direct, s.allow),
		answer(control.Revoke, bySocket|direct, s.revoke),
		stream(control.Watch, bySocket, s.watch),
		answer(control.Answer, bySocket, s.answerQuestion),

		answer(control.Share, bySocket|direct, s.share),
		answer(control.Unshare, bySocket|direct, s.unshare),
		answer(control.AddKeys, bySocket, s.addKeys),
		answer(control.ListKeys, bySocket, s.listKeys),
		answer(control.RemoveKey, bySocket, s.removeKey),

		answer(control.ListDrafts, bySocket, s.listDrafts),
		answer(control.DraftNames, bySocket, s.draftNames),
		stream(control.DiffDraft, bySocket, s.diffDraft),
		answer(control.ApplyDraft, bySocket, s.applyDraft),
		answer(control.DiscardDraft, bySocket, s.discardDraft),

		answer(control.ListSecrets, bySocket|direct, s.listSecrets),
		answer(control.SetSecret, bySocket|direct, s.setSecret),
		answer(control.RemoveSecret, bySocket|direct, s.removeSecret),

		{control.ReadLogOp, bySocket | direct, func(c *call, args json.RawMessage) (any, error) { return s.readLog(c, args, false) }},
		{control.VerifyLogOp, bySocket | direct, func(c *call, args json.RawMessage) (any, error) { return s.readLog(c, args, true) }},
		answer(control.Recording, bySocket|direct, s.recording),

		answer(control.MayProvision, bySocket, s.mayProvision),
		stream(control.Provision, bySocket, s.provision),
		stream(control.Deprovision, bySocket, s.deprovision),
	}
}

type request struct {
	op        string
	entrances entrance
	handle    func(c *call, args json.RawMessage) (result any, err error)
}

// answer makes the row for a request with one result.
func answer[Args, Result any](op control.Op[Args, Result], entrances entrance, handler func(*call, Args) (Result, error)) request {
	return request{string(op), entrances, func(c *call, encoded json.RawMessage) (any, error) {
		var args Args
		if err := json.Unmarshal(encoded, &args); err != nil {
			return nil, fmt.Errorf("malformed %s request: %w", op, err)
		}
		return handler(c, args)
	}}
}

// stream makes the row for a request with many. Its send blocks while the caller does not read.
func stream[Args, Item any](op control.Stream[Args, Item], entrances entrance, handler func(*call, Args, func(Item, ...*os.File) error) error) request {
	return answer(control.Op[Args, *control.None](op), entrances, func(c *call, args Args) (*control.None, error) {
		return nil, handler(c, args, func(item Item, files ...*os.File) error { return c.reply(false, item, nil, files) })
	})
}
