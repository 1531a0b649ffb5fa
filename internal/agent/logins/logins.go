// Package logins keeps the agents' logins the same in a project's home and in a
// draft's layer over it. Refreshing a token makes the old one useless, so a side
// that missed the new one would be logged out.
//
// These files are all that passes from a draft to the home. They are carried as
// bytes, with the agent's access to files, and never through a link.
//
// A logout in the home reaches a draft, but one in a draft does not reach the home.
package logins

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/control"
	"agentuser/internal/model/job"
	"agentuser/internal/model/preset"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/tree"
)

const (
	interval = 200 * time.Millisecond
	maxSize  = 1 << 20
)

// Handler must be given to child.Main.
func Handler() child.Handler {
	return job.ShareLogins.Handler(func(call *child.Call, _ control.None) error {
		s, err := Begin(call.Files[0], call.Files[1])
		if err != nil {
			return err
		}
		ended := make(chan struct{})
		go func() {
			call.Parent.AwaitHangup()
			close(ended)
		}()
		s.Pass()
		_ = call.Parent.Send(control.None{}) // or it has hung up
		for ticks := time.Tick(interval); ; s.Pass() {
			select {
			case <-ticks:
			case <-ended:
				s.Pass()
				_ = call.Parent.Send(control.None{})
				return nil
			}
		}
	})
}

// Sharing is that of one draft.
type Sharing struct {
	home, draft *tree.Dir
	// agreed has what both sides had when they were last the same.
	agreed map[string][]byte
}

// Begin takes the project's home, and the draft's view of it.
func Begin(home, draft *os.File) (s *Sharing, err error) {
	s = &Sharing{agreed: map[string][]byte{}}
	if s.home, err = tree.Open(home); err == nil {
		s.draft, err = tree.Open(draft)
	}
	return s, err
}

// Pass carries each login that has changed to the other side. The agent may have put
// anything in the way, so what fails is left for the next pass.
func (s *Sharing) Pass() {
	for _, agent := range preset.Agents() {
		for _, path := range agent.Login {
			_ = s.share(path)
		}
	}
}

func (s *Sharing) share(path string) error {
	home, homeTime := read(s.home, path)
	draft, draftTime := read(s.draft, path)
	was, known := s.agreed[path]
	homeChanged, draftChanged := !known || !bytes.Equal(home, was), !known || !bytes.Equal(draft, was)
	var err error
	switch {
	case bytes.Equal(home, draft):
	case draft != nil && draftChanged && (!homeChanged || home != nil && draftTime > homeTime):
		home, err = draft, write(s.home, path, draft)
	case home != nil && homeChanged:
		err = write(s.draft, path, home)
	case home == nil && homeChanged && isAbsent(s.home, path): // a logout
		err = s.draft.In(path, remove)
	default:
		return nil
	}
	if err == nil {
		s.agreed[path] = home
	}
	return err
}

func isAbsent(top *tree.Dir, path string) bool {
	info, err := top.Find(path)
	return err == nil && info.Kind == tree.Absent
}

func remove(dir *tree.Dir, name string) error {
	if dir == nil {
		return nil
	}
	return unix.Unlinkat(dir.FD(), name, 0)
}

// read returns nil for a file that is missing, empty, too large or being written.
func read(top *tree.Dir, path string) (content []byte, changed int64) {
	f, err := top.Read(path)
	if err != nil {
		return nil, 0
	}
	defer f.Close()
	before, _ := tree.StatFile(f)
	content, err = io.ReadAll(io.LimitReader(f, maxSize))
	if after, _ := tree.StatFile(f); err != nil || after != before || len(content) == 0 || int64(len(content)) != after.Size {
		return nil, 0
	}
	return content, before.Changed
}

// write replaces a file in one step. Its folder is at the top of the home.
func write(top *tree.Dir, path string, content []byte) error {
	_ = unix.Mkdirat(top.FD(), filepath.Dir(path), 0o700) // entering it tells
	return top.In(path, func(dir *tree.Dir, name string) error {
		if dir == nil {
			return unix.ENOTDIR
		}
		partial := name + ".agentuser"
		_ = remove(dir, partial)
		fd, err := unix.Openat(dir.FD(), partial, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
		if err != nil {
			return err
		}
		f := os.NewFile(uintptr(fd), partial)
		_, err = f.Write(content)
		if err = errors.Join(err, f.Sync(), f.Close()); err != nil {
			return errors.Join(err, remove(dir, partial))
		}
		return unix.Renameat(dir.FD(), partial, dir.FD(), name)
	})
}
