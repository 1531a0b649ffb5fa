package monitor

import (
	"os"

	"agentuser/internal/model/control"
	"agentuser/internal/model/record"
	"agentuser/internal/root/journal"
)

// viewerOf says what the caller may see of the log. Membership is looked up
// each time, as a request to follow outlasts any change of it.
func (s *Server) viewerOf(c *call) journal.Viewer {
	return journal.Viewer{Name: c.user.Name, Root: c.user.UID == 0, Member: func(stream journal.Stream) bool {
		p, err := record.Load(stream.Project)
		if err != nil || p.UID != stream.UID {
			return false
		}
		user, err := s.users.ByUID(c.ctx, c.user.UID)
		return err == nil && belongs(user, p)
	}}
}

// checkLogOf refuses a project that is not the caller's. Root may also name one
// that has been removed.
func (s *Server) checkLogOf(c *call, project string) error {
	if project == "" || c.user.UID == 0 && s.journal.Knows(project) {
		return nil
	}
	_, err := s.member(c, project)
	return err
}

func (s *Server) readLog(c *call, query journal.Query, send func(journal.Entry, ...*os.File) error) error {
	if err := s.checkLogOf(c, query.Project); err != nil {
		return err
	}
	done, err := s.quota.beginLogRead(c.user.UID)
	if err != nil {
		return err
	}
	defer done()
	return s.journal.Read(c.ctx, s.viewerOf(c), query, func(e journal.Entry) error { return send(e) })
}

func (s *Server) verifyLog(c *call, v control.Verification, send func(journal.Report, ...*os.File) error) error {
	if err := s.checkLogOf(c, v.Project); err != nil {
		return err
	}
	done, err := s.quota.beginLogRead(c.user.UID)
	if err != nil {
		return err
	}
	defer done()
	reports, err := s.journal.Verify(c.ctx, s.viewerOf(c), v.Project, v.Head)
	for i := 0; err == nil && i < len(reports); i++ {
		err = send(reports[i])
	}
	return err
}

func (s *Server) recording(c *call, session string) (control.None, error) {
	file, err := s.casts.Find(session, func(project string) bool {
		stream, ok := journal.ParseStream(project)
		return ok && s.viewerOf(c).MayOpen(stream)
	})
	if err == nil {
		c.files = append(c.files, file)
	}
	return control.None{}, err
}
