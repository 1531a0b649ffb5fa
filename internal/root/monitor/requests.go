// Package monitor is the root process that people talk to.
//
// All that it does for anybody stands in the table in this file. It learns who
// is asking from the kernel, takes paths and ids from its own records, and hands
// sessions to the projects' keepers. It holds none itself, so it can be replaced
// at any time.
//
// To read it in order: serve.go starts everything; call.go reads a request;
// access.go decides who may, and subject.go about what; door.go admits SSH
// clients; keepers.go starts and finds keepers; sessions.go talks to them.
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
	orphaned                      // the same, while keepers run all the same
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
		{string(control.Socket), byDoor, members, ofDoor, s.handOver},

		{string(control.Start), byDoor, members, asLogin(ofDoor), s.handOver},
		{string(control.Start), bySocket, members, asLogin(inField), s.handOver},
		{string(control.Attach), bySocket, members, ofSession, s.handOver},
		answer(control.PS, bySocket|orphaned, anyone, nil, s.ps),
		answer(control.Stop, bySocket|orphaned, members, namedOrOfSession, s.stop),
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

		answer(control.DraftNames, bySocket, members, named, draftNames),
		{string(control.ListDrafts), bySocket, members, named, s.listDrafts},
		{control.DiffDraftOp, bySocket, members, inField, s.handOver},
		{control.ApplyDraftOp, bySocket, owner, inField, s.handOver},
		{string(control.DiscardDraft), bySocket, members, inField, s.handOver},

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
		if err := c.Decode(&args); err != nil {
			return nil, err
		}
		return handler(c, args)
	}}
}

// stream makes the row for a request with many. Its send blocks while the caller does not read.
func stream[Args, Item any](op control.Stream[Args, Item], entrances entrance, who audience, about locator, handler func(*call, Args, func(Item, ...*os.File) error) error) row {
	return answer(control.Op[Args, *control.None](op), entrances, who, about, func(c *call, args Args) (*control.None, error) {
		return nil, handler(c, args, func(item Item, files ...*os.File) error { return control.SendItem(c.conn, item, files...) })
	})
}
