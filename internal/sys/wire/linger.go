package wire

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// manyThreads is more than a busy process of ours needs.
const manyThreads = 200

// FreeThreads runs until ctx ends. A process that reads from strangers' unix
// sockets needs it.
//
// A peer can attach a TCP socket that has a long SO_LINGER. Whichever of our
// threads makes the kernel discard it then sleeps that long, and the Go runtime
// dies at 10,000 threads. Any signal ends such a sleep, and the runtime ignores
// a stray SIGURG.
func FreeThreads(ctx context.Context) {
	debug.SetMaxThreads(1 << 20)
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			if threads, _ := runtime.ThreadCreateProfile(nil); threads > manyThreads {
				interruptThreads()
			}
		}
	}
}

func interruptThreads() {
	tasks, _ := os.ReadDir("/proc/self/task") // if it fails, the next tick tries again
	for _, task := range tasks {
		if tid, err := strconv.Atoi(task.Name()); err == nil {
			_ = unix.Tgkill(os.Getpid(), tid, unix.SIGURG)
		}
	}
}
