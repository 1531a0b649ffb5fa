package guard

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/cover"
	"agentuser/internal/model/job"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/people"
	"agentuser/internal/sys/safepath"
	"agentuser/internal/sys/safetext"
	"agentuser/internal/sys/tree"
)

// A mode or an ACL can deny the owner, or one of the owner's groups, what it gives
// everybody else. The agent is in none of those groups, so the kernel would let it
// in. A survey finds such entries in a tree, and they are covered.
//
// Lending the agent the owner's groups would also lend it their rights. An overlay would
// break sockets and show old files.

const (
	maxDenied = 1000
	// A session waits for a new survey of a tree whose last took less than quickSurvey.
	// Otherwise it starts with the last one's covers, and gets the new ones later.
	quickSurvey = 5 * time.Millisecond
	// firstSurvey bounds the wait for the first survey of one of the owner's own folders.
	firstSurvey = 25 * time.Millisecond
	// surveyRest is how many times its duration passes before a slow survey is repeated.
	surveyRest = 50
)

// mayBeDenied reports whether a tree needs a survey. Where it is mapped, the agent
// stands for the owner and the owner's main group. The system's groups, such as sudo,
// only ever add rights: counting them would make every laptop pay for surveys.
func mayBeDenied(owner people.User, t job.Tree) bool {
	const users, firstOrdinary = 100, 1000
	ordinary := func(gid uint32) bool { return gid != owner.GID && (gid == users || gid >= firstOrdinary) }
	return owner.UID != 0 && (!t.Mapped || slices.ContainsFunc(owner.Groups, ordinary))
}

// A surveyed tree is one mount's part of a job.Tree.
type surveyed struct {
	path     string
	writable bool
}

// A survey is one walk. Its other fields are set before done is closed.
type survey struct {
	done   chan struct{}
	covers coverSet
	err    error
	ended  time.Time
	took   time.Duration
}

func (s *survey) endsWithin(wait time.Duration) bool {
	select {
	case <-s.done:
		return true
	case <-time.After(wait):
		return false
	}
}

// surveys holds a tree's last finished survey, and the one under way. Either may be nil.
type surveys struct{ last, next *survey }

// survey starts a survey of a tree unless a recent one will do.
func (w *Watcher) survey(t surveyed, ours func(uid uint32) bool) surveys {
	w.mu.Lock()
	defer w.mu.Unlock()
	known := w.surveys[t]
	if last := known.last; known.next != nil || last != nil && last.err == nil && last.took >= quickSurvey && time.Since(last.ended) < surveyRest*last.took {
		return known
	}
	s := &survey{done: make(chan struct{}), covers: coverSet{}}
	known.next = s
	w.surveys[t] = known
	w.running.Go(func() {
		defer close(s.done)
		start := time.Now()
		s.err = s.walk(t, ours)
		s.ended, s.took = time.Now(), time.Since(start)
		w.mu.Lock()
		defer w.mu.Unlock()
		w.surveys[t] = surveys{last: s}
	})
	return known
}

func (s *survey) walk(t surveyed, ours func(uid uint32) bool) error {
	// judge covers an entry if need be, and says whether to look inside it.
	judge := func(dir int, name, path string) (descend bool, _ error) {
		kind, isFolder := denial(dir, name, t.writable, ours)
		if kind != "" {
			if s.covers.add(cover.Cover{Path: path, Kind: kind}); t.writable {
				s.covers.pin(t.path, filepath.Dir(path))
			}
		}
		if len(s.covers) > maxDenied {
			return false, hint.Errorf("%s holds more than %d entries that are closed to the owner but open to others", safetext.Line(t.path), maxDenied).
				Next("Grant the folders in it that the agent needs instead.")
		}
		// Nix gives all in its store one mode for everybody, and there are millions.
		return isFolder && kind != cover.Hide && path != "/nix/store", nil
	}
	if descend, err := judge(unix.AT_FDCWD, t.path, t.path); !descend || safepath.Within(t.path, "/nix/store") {
		return err
	}
	top, err := tree.OpenPath(t.path)
	if err == nil {
		defer top.Close()
		err = tree.Walker[string]{
			MaxDepth: maxSearchDepth,
			Visit:    func(e tree.Entry[string]) (bool, error) { return judge(e.Parent.FD(), e.Name, e.State+"/"+e.Name) },
			Enter:    func(e tree.Entry[string], _ *tree.Dir) (string, error) { return e.State + "/" + e.Name, nil },
			Leave: func(e tree.Entry[string], reason error) error {
				if errors.Is(reason, tree.ErrTooDeep) && !ours(ownerOf(e.State+"/"+e.Name)) {
					s.covers.add(cover.Cover{Path: e.State + "/" + e.Name, Kind: cover.Hide})
				}
				return nil // it is gone, a mount, or cannot be listed
			},
		}.Run(context.Background(), top, t.path)
	}
	if errors.Is(err, unix.EACCES) || errors.Is(err, unix.ENOENT) {
		return nil
	}
	return err
}

// denial returns the cover that takes from the agent what an entry gives to others and not to the owner.
func denial(dir int, name string, writable bool, ours func(uid uint32) bool) (kind cover.Kind, isFolder bool) {
	var st unix.Stat_t
	if unix.Fstatat(dir, name, &st, unix.AT_SYMLINK_NOFOLLOW|unix.AT_NO_AUTOMOUNT) != nil {
		return "", false
	}
	denied := func(access uint32) bool {
		access &= st.Mode
		return access != 0 && errors.Is(unix.Faccessat2(dir, name, access, unix.AT_EACCESS|unix.AT_SYMLINK_NOFOLLOW), unix.EACCES)
	}
	use := uint32(unix.R_OK | unix.W_OK) // of a socket or a pipe, which no read-only mount stops
	switch st.Mode & unix.S_IFMT {
	case unix.S_IFLNK:
		return "", false
	case unix.S_IFDIR:
		use, isFolder = unix.R_OK|unix.X_OK, true
	case unix.S_IFREG:
		use = unix.R_OK
	}
	switch {
	case ours(st.Uid): // the owner could change its mode
	case denied(use):
		kind = cover.Hide
	case writable && denied(unix.W_OK):
		kind = cover.ReadOnly
	}
	return kind, isFolder
}

// awaited returns the survey with whose covers a session starts, if any, and the one that follows it.
func (known surveys) awaited(t surveyed, ours func(uid uint32) bool) surveys {
	switch last, next := known.last, known.next; {
	case next == nil:
	case last != nil && last.err == nil && last.took >= quickSurvey:
	case last == nil && ours(ownerOf(t.path)) && !next.endsWithin(firstSurvey):
	default:
		<-next.done
		return surveys{last: next}
	}
	return known
}

// ownerOf returns root if it cannot tell.
func ownerOf(path string) uint32 {
	var st unix.Stat_t
	_ = unix.Lstat(path, &st)
	return st.Uid
}
