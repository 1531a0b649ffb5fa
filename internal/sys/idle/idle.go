// Package idle gives a service's spare memory back to the system once it falls
// quiet. Left alone, the Go runtime keeps what a burst of work needed for minutes.
package idle

import (
	"context"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	period = 5 * time.Second
	// busy is how much a period's work allocates at least: less than one login does.
	busy = 64 << 10
)

// Trim runs until ctx ends. It frees memory once after each spell of work.
func Trim(ctx context.Context) {
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for before, worked := allocated(), false; ; before = allocated() {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		working := allocated()-before >= busy
		if worked && !working {
			runtime.GC() // a sync.Pool empties at the second collection
			debug.FreeOSMemory()
		}
		worked = working
	}
}

func allocated() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}
