// Package monitor is the root process that people talk to.
//
// All that it does for anybody stands in the table in this file. It learns who
// is asking from the kernel, takes paths and ids from its own records, and hands
// the request to the project's keeper or to a child. It holds no session, so it
// can be replaced at any time.
//
// To read it in order: serve.go starts everything; call.go reads a request;
// access.go decides who may, and subject.go about what; door.go admits SSH
// clients; keepers.go starts and finds keepers; sessions.go talks to them.
//
// The rest of long-lived root, which `go list -deps ./internal/root/...` names, reads
// best in this order:
//
//  1. Package keeperapi is all that a keeper can be asked. In package keeper, keeper.go
//     is its life, start.go a session's start, and ending.go its end.
//  2. Package launch builds a view, sandbox says what is in it, and mounts attaches that.
//  3. Packages netns, cgroup and draft hold the other parts of a view. Packages layer
//     and engine run only for a project with sudo or containers.
//  4. Packages covers, filter, terminal and eventlog talk to the helpers that see an
//     agent's data. Package job is all that they say to each other.
//  5. Package store reads the files. Packages child and drop give every process its identity.
//
// Packages commands, drafts and checkpoints come next. They run as root for a request
// that the monitor has allowed.
package monitor

import (
	"agentuser/internal/model/control"
	"agentuser/internal/model/job"
	"agentuser/internal/model/monitorapi"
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
	inChild := runIn(job.Command)
	command, watch, readLog := s.counted(brief, inChild), s.counted(watching, inChild), s.counted(logReader, inChild)
	provision, review := s.counted(provisioning, runIn(job.SelfService)), s.counted(reviewing, s.handOver)
	return []row{
		// What the monitor answers itself.
		answer(control.Ping, bySocket, anyone, nil, s.ping),
		answer(control.KnownKey, byDoor, anyone, nil, knownKey),
		answer(control.Login, byDoor, members, s.inCredentials, s.login),
		answer(control.MayProvision, bySocket, anyone, nil, s.mayProvision),
		answer(control.Locate, bySocket, anyone, nil, s.locate),
		answer(monitorapi.Log, bySocket, root, nil, s.logFor),
		answer(monitorapi.Refresh, bySocket, root, nil, s.refreshFor),
		answer(monitorapi.Await, bySocket, root, nil, s.await),
		answer(monitorapi.KeysChanged, bySocket, root, nil, s.keysChanged),
		answer(control.Op[monitorapi.Subscription, *control.None](monitorapi.Subscribe), bySocket, root, nil, s.subscribe),

		// What the project's keeper answers.
		{string(control.Start), byDoor, members, asLogin(ofDoor), s.handOver},
		{string(control.Start), bySocket, members, asLogin(inField), s.handOver},
		{string(control.Attach), bySocket, members, ofSession, s.handOver},
		{string(control.Socket), byDoor, members, ofDoor, s.handOver},
		{control.ListDraftsOp, bySocket, members, named, s.counted(reviewing, s.listDrafts)},
		{control.ShowDraftOp, bySocket, members, inField, review},
		{control.DiffDraftOp, bySocket, members, inField, review},
		{control.ApplyDraftOp, bySocket, owner, inField, review},
		{control.DiscardDraftOp, bySocket, members, inField, review},
		{control.ListCheckpointsOp, bySocket, members, named, review},
		{control.SaveCheckpointOp, bySocket, members, named, review},
		{control.DiffCheckpointOp, bySocket, members, inField, review},
		{control.UndoOp, bySocket, owner, inField, review},
		{control.AcceptOp, bySocket, owner, inField, review},

		// What a child answers: see package commands.
		{control.PSOp, bySocket | orphaned, anyone, nil, command},
		{control.OutdatedOp, bySocket, anyone, nil, command},
		{control.StopOp, bySocket | orphaned, members, s.namedOrOfSession, command},
		{control.StopUserOp, bySocket | orphaned, members, inFieldOrAll, command},
		{control.WatchOp, bySocket, members, inFieldOrAll, watch},
		{control.AnswerOp, bySocket, owner, s.ofQuestion, command},
		{control.DraftNamesOp, bySocket, members, named, command},
		{control.ListSystemOp, stored, owner, inField, s.counted(reviewing, inChild)},
		{control.ResetSystemOp, stored, owner, inField, s.counted(reviewing, inChild)},

		{control.ListOp, stored, anyone, nil, command},
		{control.ShowOp, stored, members, named, command},
		{control.RulesOp, stored, members, named, command},
		{control.GetPolicyOp, stored, owner, named, command}, // its variables are the owner's business
		{control.PutPolicyOp, stored, owner, inField, command},
		{control.AllowOp, stored, owner, inField, command},
		{control.RevokeOp, stored, owner, inField, command},
		{control.ListSecretsOp, stored, members, named, command},
		{control.SetSecretOp, stored, owner, inField, command},
		{control.RemoveSecretOp, stored, owner, inField, command},
		{control.ListOwnersSecretsOp, stored, anyone, nil, command},
		{control.SetOwnersSecretOp, stored, anyone, nil, command},
		{control.RemoveOwnersSecretOp, stored, anyone, nil, command},

		{control.ShareOp, stored, owner, inField, command},
		{control.UnshareOp, stored, owner, inField, command},
		{control.AddKeysOp, bySocket, anyone, nil, command},
		{control.ListKeysOp, bySocket, anyone, nil, command},
		{control.RemoveKeyOp, bySocket, anyone, nil, command},

		{control.ReadLogOp, stored, members, ofLog, readLog},
		{control.VerifyLogOp, stored, members, ofLog, readLog},
		{control.RecordingOp, stored, members, ofRecording, command},
		{control.ReportOp, stored, members, ofLog, s.counted(reviewing, inChild)},

		{control.ProvisionOp, bySocket, selfService, nil, provision},
		{control.DeprovisionOp, bySocket, selfService, nil, provision},
	}
}

// answer makes the row for a request with one result.
func answer[Args, Result any](op control.Op[Args, Result], entrances entrance, who audience, about locator, handler func(*call, Args) (Result, error)) row {
	return row{string(op), entrances, who, about, func(c *call) (any, error) {
		return control.With(c.Request, func(args Args) (Result, error) { return handler(c, args) })
	}}
}
