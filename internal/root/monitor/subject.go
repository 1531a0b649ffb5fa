package monitor

import (
	"agentuser/internal/model/control"
	"agentuser/internal/model/journal"
	"agentuser/internal/model/keeperapi"
	"agentuser/internal/model/monitorapi"
	"agentuser/internal/root/store"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/layout"
)

// subject is the project that a request is about.
type subject struct {
	project string
	uid     uint32 // if not 0, the project must be this one, and no later namesake
	// all stands for every project of the caller's, which the handler picks out.
	all bool
	// unknown, if set, is what an outsider is told, who must not learn more.
	unknown error
}

// locator finds the subject of a request.
type locator func(*call) (subject, error)

// named is for a request whose argument is a project's name.
func named(c *call) (about subject, err error) {
	err = c.Decode(&about.project)
	return about, err
}

// inField is for one whose argument has the field "project".
func inField(c *call) (subject, error) {
	var args struct{ Project string }
	err := c.Decode(&args)
	return subject{project: args.Project}, err
}

func inFieldOrAll(c *call) (subject, error) {
	about, err := inField(c)
	about.all = about.project == ""
	return about, err
}

// ofDoor is the project that Login has tied the door to.
func ofDoor(c *call) (subject, error) {
	_, about, err := c.door.target()
	return about, err
}

// asLogin has a refusal logged.
func asLogin(find locator) locator {
	return func(c *call) (subject, error) {
		about, err := find(c)
		c.attempt = &journal.Entry{Kind: journal.Login, Action: "run", Project: about.project}
		return about, err
	}
}

// ofLog lets root also name a project that has been removed.
func ofLog(c *call) (subject, error) {
	about, err := inFieldOrAll(c)
	if !about.all && c.user.UID == 0 {
		names, _ := journal.Names(layout.LogDir, func(stream journal.Stream) bool { return stream.Project == about.project })
		about.all = len(names) > 0
	}
	return about, err
}

// ofRecording takes a session's id. Root may have that of a removed project.
func ofRecording(c *call) (subject, error) {
	var session string
	if err := c.Decode(&session); err != nil {
		return subject{}, err
	}
	stream, _ := store.FindRecording(session)
	return subject{project: stream.Project, uid: stream.UID, all: c.user.UID == 0, unknown: store.NoRecording(session)}, nil
}

func ofSession(c *call) (subject, error) {
	var a control.Attachment
	err := c.Decode(&a)
	return sessionSubject(a.ID, keeperapi.NoSuchSession(a.ID)), err
}

func sessionSubject(id string, unknown error) subject {
	s, found := store.Running.Find(id)
	if !found { // it moves there before it leaves the first
		s, _ = store.Ended.Find(id)
	}
	return subject{project: s.Project, uid: s.ProjectUID, unknown: unknown}
}

// namedOrOfSession tries a project first: deprovision asks as root, by a name that its owner chose.
func (s *Server) namedOrOfSession(c *call) (subject, error) {
	about, err := named(c)
	session := sessionSubject(about.project, hint.Errorf("you have no project or session of that name").Next("See them with: agentuser list, agentuser ps"))
	if p, _ := store.Load(about.project); p != nil && s.admits(c, p) || session.project == "" && store.Exists(about.project) {
		return about, err
	}
	return session, err
}

func (s *Server) ofQuestion(c *call) (subject, error) {
	var a struct{ ID uint64 }
	err := c.Decode(&a)
	return subject{project: s.watchers.projectOf(a.ID), unknown: monitorapi.ErrNotWaiting}, err
}
