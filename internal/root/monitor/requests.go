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

// row is one request. Its handler runs only once authorize has found the caller
// among who, for the project that about finds in the request.
type row struct {
	op        string
	entrances entrance
	who       audience
	about     locator
	handle    func(*call) (result any, err error)
}

func (s *Server) requests() []row {
	const stored = bySocket | direct
	return []row{
		answer(control.Ping, bySocket, anyone, nil, s.ping),
		answer(control.List, stored, anyone, nil, s.list),

		answer(control.KnownKey, byDoor, anyone, nil, s.knownKey),
		answer(control.Login, byDoor, members, s.inCredentials, s.login),
		answer(control.Socket, byDoor, members, ofDoor, s.socket),

		stream(control.Start, byDoor, members, asLogin(ofDoor), s.start),
		stream(control.Start, bySocket, members, asLogin(inField), s.start),
		stream(control.Attach, bySocket, members, s.ofSession, s.attach),
		answer(control.PS, bySocket, anyone, nil, s.ps),
		answer(control.Stop, bySocket, members, s.namedOrOfSession, s.stop),
		stream(control.Watch, bySocket, members, inFieldOrAll, s.watch),
		answer(control.Answer, bySocket, owner, s.ofQuestion, s.answerQuestion),

		{control.ShowOp, stored, members, named, s.readSettings},
		{control.GetPolicyOp, stored, owner, named, s.readSettings}, // its variables are the owner's business
		{control.PutPolicyOp, stored, owner, inField, s.changePolicy},
		{control.AllowOp, stored, owner, inField, s.changePolicy},
		{control.RevokeOp, stored, owner, inField, s.changePolicy},
		{control.ListSecretsOp, stored, members, named, s.readSettings},
		{control.SetSecretOp, stored, owner, inField, s.changeSecrets},
		{control.RemoveSecretOp, stored, owner, inField, s.changeSecrets},

		answer(control.Share, stored, owner, inField, s.share),
		answer(control.Unshare, stored, owner, inField, s.unshare),
		answer(control.AddKeys, bySocket, anyone, nil, s.addKeys),
		answer(control.ListKeys, bySocket, anyone, nil, s.listKeys),
		answer(control.RemoveKey, bySocket, anyone, nil, s.removeKey),

		answer(control.DraftNames, bySocket, members, named, s.draftNames),
		answer(control.ListDrafts, bySocket, members, named, s.listDrafts),
		stream(control.DiffDraft, bySocket, members, inField, s.diffDraft),
		answer(control.ApplyDraft, bySocket, owner, inField, s.applyDraft),
		answer(control.DiscardDraft, bySocket, members, inField, s.discardDraft),

		{control.ReadLogOp, stored, members, ofLog, s.readLog},
		{control.VerifyLogOp, stored, members, ofLog, s.readLog},
		answer(control.Recording, stored, members, ofRecording, s.recording),

		answer(control.MayProvision, bySocket, anyone, nil, s.mayProvision),
		{control.ProvisionOp, bySocket, selfService, nil, s.provision},
		{control.DeprovisionOp, bySocket, selfService, nil, s.provision},
	}
}

// answer makes the row for a request with one result.
func answer[Args, Result any](op control.Op[Args, Result], entrances entrance, who audience, about locator, handler func(*call, Args) (Result, error)) row {
	return row{string(op), entrances, who, about, func(c *call) (any, error) {
		var args Args
		if err := c.decode(&args); err != nil {
			return nil, err
		}
		return handler(c, args)
	}}
}

// stream makes the row for a request with many. Its send blocks while the caller does not read.
func stream[Args, Item any](op control.Stream[Args, Item], entrances entrance, who audience, about locator, handler func(*call, Args, func(Item, ...*os.File) error) error) row {
	return answer(control.Op[Args, *control.None](op), entrances, who, about, func(c *call, args Args) (*control.None, error) {
		return nil, handler(c, args, func(item Item, files ...*os.File) error { return c.reply(false, item, nil, files) })
	})
}
