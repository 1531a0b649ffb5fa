package diskwatch

import (
	"math"

	"agentuser/internal/model/job"
)

// guard is the state of the reserve's defence. Measuring could take too long
// here, and would miss the project's own folder, so blame goes by the kernel's
// count of what each project's processes write:
//
//   - Within the reserve, each time more space goes, the projects that wrote a
//     fair part of it are stopped.
//   - Within its last half, if none of them did, all projects are. That count
//     can be dodged, and misses inodes.
//
// A session that takes no space is left alone while nobody else takes any.
type guard struct {
	active  bool
	margin  int64              // the highest since the last round
	written map[*watched]int64 // at the last round
}

// margin returns how far free space, or free inodes if they are scarcer, are
// above one nth of the reserve.
func (w *Watcher) margin(n int64) int64 {
	reserve := w.config.Reserve
	if reserve == 0 {
		reserve = job.DefaultReserve(w.disk.total)
	} else if w.config.Elsewhere { // the admin chose it for another disk
		reserve = min(reserve, w.disk.total/10)
	}
	inodes := int64(math.MaxInt64)
	if w.disk.inodes > 0 {
		inodes = w.disk.freeInodes - min(reserve, w.disk.inodes/20)/n
	}
	return min(w.disk.free-reserve/n, inodes)
}

// guardReserve runs after each poll. The caller holds w.mu.
func (w *Watcher) guardReserve() {
	margin := w.margin(1)
	if margin >= 0 {
		w.guard = guard{}
		return
	}
	w.guard.margin = max(w.guard.margin, margin)
	gone := w.guard.margin - margin
	if w.guard.active && gone < cleanupRoom {
		return
	}
	pids := processes()
	counts := map[*watched]int64{}
	explained := !w.guard.active
	for _, p := range w.projects {
		if p.sessions == 0 {
			continue
		}
		counts[p] = written(pids.of(p.Project))
		if p.stopping { // it may still be writing, and others are not to blame for that
			explained = true
		} else if w.guard.active && counts[p]-w.guard.written[p] >= min(gone/4, cleanupRoom) {
			explained = true
			w.stop(p, Breach{Cause: Reserve, Free: w.disk.free})
		}
	}
	if !explained && w.margin(2) < 0 {
		for _, p := range w.projects {
			w.stop(p, Breach{Cause: DiskFull, Free: w.disk.free})
		}
	}
	w.guard = guard{active: true, margin: margin, written: counts}
}
