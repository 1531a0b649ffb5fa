package egress

import (
	"maps"
	"net/netip"
	"sync"
	"time"

	"agentuser/internal/model/netrule"
)

// recentTime is how long the address at which a name answered is dialled again without a
// lookup. Go's resolver does not tell a record's lifetime, so this is the shortest that DNS can state.
const recentTime = time.Second

// recent spares a burst of connections all lookups but the first, which take longer than
// the rest of a connection's start. It grants nothing: each dial still has its address judged.
type recent struct {
	mu      sync.Mutex
	answers map[netrule.Dest]recentAnswer
}

type recentAnswer struct {
	address netip.Addr
	until   time.Time
}

func (r *recent) address(dest netrule.Dest) (netip.Addr, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	answer := r.answers[dest]
	return answer.address, time.Now().Before(answer.until)
}

func (r *recent) remember(dest netrule.Dest, address netip.Addr) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.answers[dest] = recentAnswer{address, time.Now().Add(recentTime)}
}

func (r *recent) forgetOld() {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	maps.DeleteFunc(r.answers, func(_ netrule.Dest, answer recentAnswer) bool { return now.After(answer.until) })
}
