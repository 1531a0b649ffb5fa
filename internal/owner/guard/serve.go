package guard

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"os"
	"strings"
	"syscall"

	"agentuser/internal/model/change"
	"agentuser/internal/model/control"
	"agentuser/internal/model/cover"
	"agentuser/internal/model/environ"
	"agentuser/internal/model/job"
	"agentuser/internal/owner/discover"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/task"
	"agentuser/internal/sys/wire"
)

// Handlers must be given to child.Main.
func Handlers() []child.Handler {
	return []child.Handler{job.Guard.Handler(serve), task.Handler(job.DraftRules, draftRules)}
}

// serve guards the sessions that the keeper names, until it hangs up.
func serve(call *child.Call, _ control.None) error {
	var watcher *Watcher
	for {
		var config job.GuardConfig
		files, err := call.Parent.ReceiveFiles(&config)
		if err != nil {
			return nil
		}
		conn, err := wire.FromFile(files[0])
		if err != nil {
			return err
		}
		if watcher == nil {
			if watcher, err = NewWatcher(); err != nil {
				_ = errors.Join(conn.Send(job.GuardRequest{Failure: hint.Pack(err)}), conn.Close())
				continue
			}
		}
		go watcher.guard(conn, config)
	}
}

// keeper is one session's way to root.
type keeper struct {
	conn    *wire.Conn
	replies chan job.GuardReply // closed with conn
	end     chan job.GuardReply // likewise
}

func (k keeper) listen() {
	defer close(k.replies)
	defer close(k.end)
	for {
		var reply job.GuardReply
		switch err := k.conn.Receive(&reply); {
		case err != nil:
			return
		case reply.End:
			k.end <- reply
		default:
			k.replies <- reply
		}
	}
}

// ask is called by one goroutine at a time.
func (k keeper) ask(request job.GuardRequest, files ...syscall.Conn) (job.GuardReply, error) {
	if err := k.conn.Send(request, files...); err != nil {
		return job.GuardReply{}, err
	}
	reply, answered := <-k.replies
	if !answered {
		return reply, net.ErrClosed
	}
	return reply, reply.Failure.Err()
}

// guard guards one session.
func (w *Watcher) guard(conn *wire.Conn, config job.GuardConfig) {
	defer conn.Close()
	k := keeper{conn, make(chan job.GuardReply, 1), make(chan job.GuardReply, 1)}
	go k.listen()
	env := wire.Strings[wire.Text](environ.Of(config.Project, discover.ExpandPath(config.Path), config.Variables))
	session, err := w.Begin(Config{
		Project: config.Project, Owner: config.Owner, Hide: config.Hide, Protect: config.Protect,
		Write: wire.Strings[string](config.Write), HideOnly: config.HideOnly,
		Log: func(n Notice) {
			_ = conn.Send(job.GuardRequest{Log: &job.GuardNotice{Event: string(n.Event), Path: n.Path, Detail: n.Detail}})
		},
		SetAside: func(dir *os.File) (string, error) {
			reply, err := k.ask(job.GuardRequest{SetAside: true}, dir)
			return reply.Renamed, err
		},
	}, func(covers []cover.Cover) error {
		list := make([]job.Cover, len(covers))
		for i, c := range covers {
			list[i] = job.Cover{Path: wire.Text(c.Path), Content: wire.Text(c.Content), Kind: c.Kind}
		}
		_, err := k.ask(job.GuardRequest{Covers: &list, Env: env})
		return err
	})
	if err != nil {
		_ = conn.Send(job.GuardRequest{Failure: hint.Pack(err)})
		return
	}

	end, wait := <-k.end, WaitBriefly
	if end.Patient {
		wait = WaitForTerminal
	}
	name, lines := config.Project.Name, []string{}
	for line := range strings.Lines(Summary(name, session.End(wait))) {
		lines = append(lines, strings.TrimSuffix(line, "\n"))
	}
	if end.Patient && session.Partial() {
		lines = append(lines, "agentuser: the search for changed files that can run commands goes on. In a moment, see: agentuser log "+name+" --kind guard")
	}
	_ = conn.Send(job.GuardRequest{Summary: &lines})
	if session.searched != nil {
		<-session.searched
	}
}

func draftRules(_ context.Context, _ *task.Call, config job.GuardConfig) (json.RawMessage, error) {
	protected, err := Protected(config.Project, config.Owner, config.Protect)
	if err != nil {
		return nil, err
	}
	// Whatever the policy protects, a draft's hooks and git settings never arrive.
	git, err := Protected(config.Project, config.Owner, []string{gitHooks, gitConfig})
	if err != nil {
		return nil, err
	}
	return json.Marshal(change.Rules{Hide: change.Paths(config.Hide), Protect: change.Paths(protected), Git: change.Paths(git)})
}
