// Package commands answers the requests about what is stored and what is running.
// The monitor starts one process for each, as root, once it has decided that the
// caller may make it. Text that a person or an agent wrote goes to helpers.
package commands

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	"agentuser/internal/admin/cgroups"
	"agentuser/internal/admin/drafts"
	"agentuser/internal/admin/writes"
	"agentuser/internal/model/api"
	"agentuser/internal/model/control"
	"agentuser/internal/model/job"
	"agentuser/internal/model/journal"
	"agentuser/internal/model/logchain"
	"agentuser/internal/model/monitorapi"
	"agentuser/internal/model/record"
	"agentuser/internal/root/cgroup"
	"agentuser/internal/root/eventlog"
	"agentuser/internal/root/store"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/people"
	"agentuser/internal/sys/task"
	"agentuser/internal/sys/wire"
)

// command is one request in progress.
type command struct {
	job.CommandRequest
	// ctx ends when the client or the monitor hangs up. lasting is for what must
	// follow a change that has been made.
	ctx, lasting context.Context
	client       *wire.Conn
	users        people.Cache
	cgroups      func() cgroup.Trees
	// files go with the result, and are then closed.
	files []*os.File
	// after, if set, is called once the client has its result.
	after func()
}

// Handlers must be given to child.Main.
func Handlers() []child.Handler {
	return []child.Handler{commandHandler(), task.Handler(job.Publish, publish), task.Handler(job.Expel, expelFrom)}
}

func commandHandler() child.Handler {
	return job.Command.Handler(func(call *child.Call, req job.CommandRequest) error {
		c := &command{CommandRequest: req, cgroups: sync.OnceValue(cgroups.Opened)}
		err := Serve(call, func(ctx context.Context, client *wire.Conn) (any, []*os.File, error) {
			c.ctx, c.lasting, c.client = ctx, context.WithoutCancel(ctx), client
			result, err := c.answer()
			return result, c.files, err
		})
		if c.after != nil {
			c.after()
		}
		return err
	})
}

// Serve gives the client whose connection a child has got what answer returns.
func Serve(call *child.Call, answer func(context.Context, *wire.Conn) (any, []*os.File, error)) error {
	client, err := wire.FromFile(call.Files[0])
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	go func() {
		client.AwaitHangup()
		cancel(nil)
	}()
	go func() {
		call.Parent.AwaitHangup()
		cancel(errors.New("the service has stopped"))
		_ = client.SetWriteDeadline(time.Now().Add(time.Second)) // a client that does not read must not keep us
	}()
	result, files, err := answer(ctx, client)
	control.Finish(client, result, err, files...)
	return nil
}

func (c *command) answer() (any, error) {
	handlers := map[string]func() (any, error){
		control.ShowOp: c.show, control.RulesOp: c.readSettings, control.GetPolicyOp: c.readSettings, control.ListSecretsOp: c.readSettings,
		control.PutPolicyOp: c.changePolicy, control.AllowOp: c.changePolicy, control.RevokeOp: c.changePolicy,
		control.SetSecretOp: c.changeSecrets, control.RemoveSecretOp: c.changeSecrets,
		control.ListOwnersSecretsOp: c.listOwnersSecrets, control.SetOwnersSecretOp: c.setOwnersSecret, control.RemoveOwnersSecretOp: c.removeOwnersSecret,
		control.ReadLogOp: c.readLog, control.VerifyLogOp: c.readLog,
		control.RecordingOp:   with(c, c.recording),
		control.ReportOp:      with(c, c.report),
		control.ListOp:        with(c, c.list),
		control.PSOp:          with(c, c.ps),
		control.OutdatedOp:    with(c, c.outdated),
		control.StopOp:        with(c, c.stop),
		control.StopUserOp:    with(c, c.stopUser),
		control.WatchOp:       with(c, c.watch),
		control.AnswerOp:      with(c, c.answerQuestion),
		control.DraftNamesOp:  func() (any, error) { return drafts.Names(c.Project.Name) },
		control.ListSystemOp:  with(c, c.listSystem),
		control.ResetSystemOp: with(c, c.resetSystem),
		control.ShareOp:       with(c, c.share),
		control.UnshareOp:     with(c, c.unshare),
		control.AddKeysOp:     with(c, c.addKeys),
		control.ListKeysOp:    with(c, c.listKeys),
		control.RemoveKeyOp:   with(c, c.removeKey),
	}
	if handle := handlers[c.Op]; handle != nil {
		return handle()
	}
	return nil, fmt.Errorf("%q is not a command", c.Op)
}

func with[Args, Result any](c *command, handler func(Args) (Result, error)) func() (any, error) {
	return func() (any, error) { return control.With(c.Request, handler) }
}

// change runs f while nobody else changes or removes the project, with today's record.
func (c *command) change(f func() error) error {
	unlock, err := writes.Lock(c.Project.Name)
	if err != nil {
		return err
	}
	defer unlock()
	p, err := store.Load(c.Project.Name)
	if err != nil {
		return err
	} else if p.UID != c.Project.UID || p.OwnerUID != c.Project.OwnerUID {
		return hint.Errorf("%s has been replaced by a new project of that name", p.Name).Next("Run the command again.")
	}
	if err := p.CheckReady(); err != nil {
		return err
	}
	c.Project = p
	return f()
}

// log has the monitor write an entry, which shows it to those who watch. Without a monitor it writes the entry itself.
func (c *command) log(e journal.Entry) {
	l := monitorapi.Logging{Entry: e}
	if l.Entry.Human = c.Human; c.Project != nil {
		l.Stream = journal.Of(c.Project.Name, c.Project.UID)
	}
	if _, err := monitorapi.Log.Call(c.lasting, api.Dial(), l); err != nil {
		writeLog(l.Stream, l.Entry)
	}
}

// writeLog does not fail: the change has been made.
func writeLog(stream journal.Stream, e journal.Entry) {
	log := logchain.Open(eventlog.Machine().Access)
	if err := errors.Join(log.Append(stream, e), log.Close()); err != nil {
		slog.Error("cannot write the log", "error", err)
	}
}

// belongs reports whether the caller is sure to be a member now, however old the request is.
func (c *command) belongs(p *record.Project) bool {
	member, _ := store.HasMember(c.ctx, &c.users, p, c.Caller)
	return member
}

// visible returns a test of whether the caller is a member of a project now.
// It reads each record once, so use it for one answer only.
func (c *command) visible() func(project string) bool {
	seen := map[string]bool{}
	return func(project string) bool {
		visible, ok := seen[project]
		if !ok {
			p, err := store.Load(project)
			visible = err == nil && c.belongs(p)
			seen[project] = visible
		}
		return visible
	}
}
