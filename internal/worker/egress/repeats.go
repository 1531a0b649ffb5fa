package egress

import (
	"reflect"
	"sync"
	"time"

	"agentuser/internal/model/job"
)

// repeatTime is how long repeats are counted. It is so short that they
// are logged for the people and sessions that were there when they happened.
const repeatTime = 100 * time.Millisecond

// repeats sends a network's decisions in order, but counts an allowed one that is the same as the
// one before. The log would fold it anyway, and its way there costs as much as relaying the connection.
// Refusals, pushes and the first of any run are sent before the sandbox can see their effect.
type repeats struct {
	send func(job.FilterReport)

	mu    sync.Mutex
	last  *job.Decision // nil unless its repeats are being counted
	count int
	timer *time.Timer
}

func (r *repeats) report(d *job.Decision) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if reflect.DeepEqual(d, r.last) {
		r.count++
		return
	}
	r.sendCount()
	r.send(job.FilterReport{Decision: d})
	if d.Reason.Allows() && d.Push == nil {
		r.last, r.timer = d, time.AfterFunc(repeatTime, r.flush)
	}
}

// flush sends what has been counted.
func (r *repeats) flush() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sendCount()
}

func (r *repeats) sendCount() {
	if r.last == nil {
		return
	}
	r.timer.Stop()
	if r.count > 0 {
		r.last.Count = r.count
		r.send(job.FilterReport{Decision: r.last})
	}
	r.last, r.count = nil, 0
}
