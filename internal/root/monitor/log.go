package monitor

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"agentuser/internal/model/control"
	"agentuser/internal/model/job"
	"agentuser/internal/model/journal"
	"agentuser/internal/root/logwriter"
	"agentuser/internal/root/store"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/layout"
)

// followTime is how soon a follower of the log finds what the monitor has not heard of.
const followTime = time.Second

// maySee reports whether the caller may see the whole of a stream. Membership is
// looked up each time, as a request to follow outlasts any change of it.
func (s *Server) maySee(c *call, stream journal.Stream) bool {
	if c.user.UID == 0 {
		return true
	}
	p, err := store.Load(stream.Project)
	if err != nil || p.UID != stream.UID {
		return false
	}
	user, err := s.users.ByUID(c.ctx, c.user.UID)
	return err == nil && belongs(user, p)
}

// readLog has a helper answer the caller, and opens for it only the caller's streams.
func (s *Server) readLog(c *call) (any, error) {
	done, err := s.quota.beginLogRead(c.user.UID)
	if err != nil {
		return nil, err
	}
	defer done()
	helper, err := s.account(layout.HelperUser)
	if err != nil {
		return nil, err
	}
	client, err := c.conn.File()
	if err != nil {
		return nil, err
	}
	defer client.Close()

	visible := func(stream journal.Stream) bool { return stream == journal.Machine() || s.maySee(c, stream) }
	written := s.watchers.nextEntry()
	answer := func(raw json.RawMessage, _ []*os.File) (any, *os.File, error) {
		var q job.LogQuestion
		switch err := json.Unmarshal(raw, &q); {
		case err != nil:
			return nil, nil, err
		case q.Open != "":
			file, err := openLogFile(q.Open, visible)
			return nil, file, err
		case q.Wait:
			select {
			case <-written:
			case <-time.After(followTime):
			}
			written = s.watchers.nextEntry()
			return nil, nil, nil
		}
		names, err := logwriter.Names(layout.LogDir, visible)
		return names, nil, err
	}
	query := job.LogQuery{Verify: c.Op == control.VerifyLogOp, Args: c.Args, Person: c.user.Name, Root: c.user.UID == 0}
	_, err = job.ReadLog.Run(c.ctx, helper, query, child.Options{Files: []*os.File{client}, Answer: answer})
	return nil, err
}

// openLogFile returns nil for a file that is missing or not visible.
func openLogFile(name string, visible func(journal.Stream) bool) (*os.File, error) {
	if stream, _, ok := journal.CutStream(name); !ok || name != filepath.Base(name) || !visible(stream) {
		return nil, nil
	}
	file, err := os.Open(filepath.Join(layout.LogDir, name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return file, err
}

func (s *Server) recording(c *call, session string) (control.None, error) {
	stream, path := store.FindRecording(session)
	if path == "" || !s.maySee(c, stream) {
		return control.None{}, noRecording(session)
	}
	file, err := os.Open(path)
	if err == nil {
		c.files = append(c.files, file)
	}
	return control.None{}, err
}

// noRecording is the same whether the recording is absent or another's.
func noRecording(session string) error {
	return hint.Errorf("none of your projects has a recording of session %.40q", session).
		Next("Terminal sessions are recorded if the policy has record = true. See their ids with: agentuser log --kind session")
}
