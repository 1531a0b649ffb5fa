package monitor

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"

	"agentuser/internal/model/record"
	"agentuser/internal/root/draft"
	"agentuser/internal/root/netns"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/layout"
)

// maxDraftSpaces bounds a project's namespaces, as a forward may name a draft
// that does not exist yet.
const maxDraftSpaces = draft.MaxDrafts

// space is what the sessions and forwards of a project, or of one of its
// drafts, have in common. It lasts while one of them does.
type space struct {
	id      string
	project *record.Project // as it was when the space was made
	draft   string

	spare  *netns.Spare
	opened sync.Once
	err    error
	net    *netns.Namespace

	visits []*visit // guarded by spaces.mu

	rulesMu  sync.Mutex // held from reading the rules until they are in force
	attached bool       // to the filter
	closed   bool
}

// visit is one session's or forward's hold on a space.
type visit struct {
	*space
	human string

	refusals refusals
}

type spaceKey struct {
	uid   uint32
	draft string
}

// spaces holds the live ones. The zero value is ready.
type spaces struct {
	mu    sync.Mutex
	live  map[spaceKey]*space
	byID  map[string]*space // also those that are closing
	count uint64

	spare netns.Spare
}

// enterSpace returns a hold on a space, making the space if need be. It has no
// way out until applyRules is called.
func (s *Server) enterSpace(p *record.Project, draft, human string) (*visit, error) {
	v, err := s.spaces.enter(p, draft, human)
	if err != nil {
		return nil, err
	}
	v.opened.Do(func() { v.err = v.open() })
	if v.err != nil {
		s.leaveSpace(v)
		return nil, v.err
	}
	return v, nil
}

func (all *spaces) enter(p *record.Project, draft, human string) (*visit, error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.live == nil {
		all.live, all.byID = map[spaceKey]*space{}, map[string]*space{}
	}
	key := spaceKey{p.UID, draft}
	sp := all.live[key]
	if sp == nil {
		if draft != "" && all.draftsOf(p) >= maxDraftSpaces {
			return nil, hint.Errorf("%s has sessions or forwards in %d drafts, which is the limit", p.Name, maxDraftSpaces).
				Next("Close some, or end them all with: agentuser stop %s", p.Name)
		}
		all.count++
		sp = &space{id: fmt.Sprint(all.count), project: p, draft: draft, spare: &all.spare}
		all.live[key], all.byID[sp.id] = sp, sp
	}
	v := &visit{space: sp, human: human}
	sp.visits = append(sp.visits, v)
	return v, nil
}

// draftsOf counts the live spaces of a project's drafts. The caller holds all.mu.
func (all *spaces) draftsOf(p *record.Project) (n int) {
	for key := range all.live {
		if key.uid == p.UID && key.draft != "" {
			n++
		}
	}
	return n
}

func (sp *space) open() (err error) {
	sp.net, err = sp.spare.Take()
	return err
}

// leaveSpace gives up a hold, once. After the last, the space closes in the background.
func (s *Server) leaveSpace(v *visit) {
	all, sp := &s.spaces, v.space
	all.mu.Lock()
	defer all.mu.Unlock()
	if len(sp.visits) > 1 {
		sp.visits = slices.DeleteFunc(sp.visits, func(other *visit) bool { return other == v })
		return
	}
	// The last visit stays listed, to answer for decisions that are still on their way.
	delete(all.live, spaceKey{sp.project.UID, sp.draft})
	go func() {
		s.closeSpace(sp)
		all.mu.Lock()
		defer all.mu.Unlock()
		delete(all.byID, sp.id)
	}()
}

func (s *Server) closeSpace(sp *space) {
	sp.rulesMu.Lock()
	defer sp.rulesMu.Unlock()
	sp.closed = true
	if sp.attached {
		s.filter.Detach(sp.id)
	}
	if sp.net != nil {
		_ = sp.net.Close()
	}
}

// find returns a space by the id that the filter knows, with its visits.
func (all *spaces) find(id string) (*space, []*visit) {
	all.mu.Lock()
	defer all.mu.Unlock()
	sp := all.byID[id]
	if sp == nil {
		return nil, nil
	}
	return sp, slices.Clone(sp.visits)
}

// of returns a project's live spaces, or all of them if project is empty.
func (all *spaces) of(project string) []*space {
	all.mu.Lock()
	defer all.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Values(all.live)), func(sp *space) bool {
		return project != "" && sp.project.Name != project
	})
}

// humans names everybody who is in a space, as the network cannot tell them apart.
func humans(visits []*visit) string {
	names := make([]string, len(visits))
	for i, v := range visits {
		names[i] = v.human
	}
	slices.Sort(names)
	return strings.Join(slices.Compact(names), ",")
}

// makeTmp makes a space's /tmp if it is missing. It is root's and sticky, so
// that the agent cannot move a mount point that we make in it.
func makeTmp(project, draft string) error {
	if err := os.MkdirAll(layout.Tmps(project), 0o700); err != nil {
		return err
	}
	tmp := layout.Tmp(project, draft)
	if err := os.Mkdir(tmp, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return os.Chmod(tmp, fs.ModeSticky|0o777)
}
