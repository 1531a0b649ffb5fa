package tree

import "golang.org/x/sys/unix"

// Now reads the clock that stamps files, in nanoseconds. It lags by up to a tick,
// and no later change to a file is stamped before it.
func Now() int64 {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now) // fails only for an unknown clock
	return now.Nano()
}
