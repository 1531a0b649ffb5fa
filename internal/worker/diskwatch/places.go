package diskwatch

import (
	"context"

	"golang.org/x/sys/unix"
)

// watchPlaces guards the reserve on each other filesystem that a session can write, until leave is called.
//
// Each has a Watcher of its own for the one session, so that a file server that hangs
// stalls nobody else, and no project learns of another's folders. It knows only this
// project, and so takes other writers for the machine's own.
func (s *server) watchPlaces(p Project) (notices []string, leave func()) {
	ctx, cancel := context.WithCancel(context.Background())
	seen := map[uint64]bool{deviceOf(s.watcher.config.Dir): true, 0: true}
	for _, place := range p.Places {
		device := deviceOf(place)
		if seen[device] {
			continue
		}
		seen[device] = true
		config := s.watcher.config
		config.Dir, config.Elsewhere = place, true
		w := New(config)
		notice, _ := w.Enter(Project{Name: p.Name, UID: p.UID, IDs: p.IDs}) // the Watcher ends with the session
		notices = append(notices, notice)
		go w.Run(ctx)
	}
	return notices, cancel
}

// deviceOf is zero for a path that cannot be looked at, and so is not granted either.
func deviceOf(path string) uint64 {
	var st unix.Stat_t
	_ = unix.Stat(path, &st)
	return st.Dev
}
