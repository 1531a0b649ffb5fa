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
	"agentuser/internal/model/record"
	"agentuser/internal/root/logwriter"
	"agentuser/internal/sys/child"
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
	p, err := record.Load(stream.Project)
	if err != nil || p.UID != stream.UID {
		return false
	}
	user, err := s.users.ByUID(c.ctx, c.user.UID)
	return err == nil && belongs(user, p)
}

// checkLogOf refuses a project that is not the caller's. Root may also name one
// that has been removed.
func (s *Server) checkLogOf(c *call, project string) error {
	if project == "" || c.user.UID == 0 && hasLog(project) {
		return nil
	}
	_, err := s.member(c, project)
	return err
}

// hasLog reports whether any project of this name, past or present, has a log.
func hasLog(project string) bool {
	names, _ := logwriter.Names(layout.LogDir, func(stream journal.Stream) bool { return stream.Project == project })
	return len(names) > 0
}

// readLog has a helper answer the caller, and opens for it only the caller's streams.
func (s *Server) readLog(c *call, args json.RawMessage, verify bool) (any, error) {
	var about struct{ Project string }
	if err := errors.Join(json.Unmarshal(args, &about), s.checkLogOf(c, about.Project)); err != nil {
		return nil, err
	}
	done, err := s.quota.beginLogRead(c.user.UID)
	if err != nil {
		return nil, err
	}
	defer done()
	helper, err := s.helper(c.ctx)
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
	query := job.LogQuery{Verify: verify, Args: args, Person: c.user.Name, Root: c.user.UID == 0}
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
	file, err := s.casts.Find(session, func(project string) bool {
		stream, rest, ok := journal.CutStream(project)
		return ok && rest == "" && s.maySee(c, stream)
	})
	if err == nil {
		c.files = append(c.files, file)
	}
	return control.None{}, err
}
