package draft

import (
	"cmp"
	"os"
	"slices"
	"sync"

	"agentuser/internal/model/job"
	"agentuser/internal/sys/wire"
)

// Uses knows which of a project's drafts are in use. Its methods may be called concurrently.
type Uses struct {
	Steps Steps

	mu     sync.Mutex
	drafts map[string]*use // only while locked or in use
}

type use struct {
	lockers int // guarded by Uses.mu

	mu sync.Mutex
	job.DraftUse
	// These are set while it has sessions.
	live                       *Overlay
	stopSharing, stopFollowing func()
}

func (u *Uses) lock(name string) *use {
	u.mu.Lock()
	if u.drafts == nil {
		u.drafts = map[string]*use{}
	}
	d := cmp.Or(u.drafts[name], new(use))
	u.drafts[name] = d
	d.lockers++
	u.mu.Unlock()
	d.mu.Lock()
	return d
}

func (u *Uses) unlock(name string, d *use) {
	defer d.mu.Unlock()
	u.mu.Lock()
	defer u.mu.Unlock()
	if d.lockers--; d.lockers == 0 && d.Sessions == 0 && d.Viewers == 0 {
		delete(u.drafts, name)
	}
}

// Holds are those of one child.
type Holds struct {
	Uses     *Uses
	releases []func()
}

// Take answers a child. The caller closes the file.
func (h *Holds) Take(hold job.DraftHold) (_ job.DraftUse, overlay *os.File, err error) {
	if hold.Draft == "" {
		h.Release(len(h.releases) - 1)
		return job.DraftUse{}, nil, nil
	}
	d := h.Uses.lock(hold.Draft)
	if hold.View {
		defer h.Uses.unlock(hold.Draft, d)
		d.Viewers++
		h.releases = append(h.releases, func() {
			h.Uses.lock(hold.Draft).Viewers--
			h.Uses.unlock(hold.Draft, d)
		})
		return d.DraftUse, nil, nil
	}
	h.releases = append(h.releases, func() { h.Uses.unlock(hold.Draft, d) })
	if d.live != nil {
		overlay, err = wire.Reread(d.live.Namespace)
	}
	return d.DraftUse, overlay, err
}

// Release gives up all but the first few holds.
func (h *Holds) Release(few int) {
	for _, release := range slices.Backward(h.releases[few:]) {
		release()
	}
	h.releases = h.releases[:few]
}
