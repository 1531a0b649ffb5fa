package sshgate

import (
	"io"
	"net"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	// batchSize is how much may wait behind the write in progress.
	batchSize = 256 << 10
	// bulk is how much a connection or a stream carries before it is worth large buffers.
	bulk = 1 << 20
)

// batchConn joins the writes of a busy connection. x/crypto makes two system
// calls for each 32 KiB packet, and each wakes the client. Past bulk, a write
// returns once it is queued, and all that is queued during one system call
// leaves in the next. Close drops what is queued, as it is called only when the
// client has left or is being cut off.
type batchConn struct {
	net.Conn

	mu       sync.Mutex
	room     sync.Cond // signalled when queued shrinks
	written  int
	queued   *[]byte // from batches; nil while nothing waits
	flushing bool
	err      error
}

var batches = sync.Pool{New: func() any { return new(make([]byte, 0, batchSize+64<<10)) }}

func batched(conn net.Conn) net.Conn {
	c := &batchConn{Conn: conn}
	c.room.L = &c.mu
	return c
}

func (c *batchConn) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.written < bulk {
		c.written += len(p)
		return c.Conn.Write(p)
	}
	for c.err == nil && c.queued != nil && len(*c.queued) >= batchSize {
		c.room.Wait()
	}
	if c.err != nil {
		return 0, c.err
	}
	if c.queued == nil {
		c.queued = batches.Get().(*[]byte)
	}
	*c.queued = append(*c.queued, p...)
	if !c.flushing {
		c.flushing = true
		go c.flush()
	}
	return len(p), nil
}

func (c *batchConn) flush() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.queued != nil && c.err == nil {
		batch := c.queued
		c.queued = nil
		c.room.Broadcast()
		c.mu.Unlock()
		_, err := c.Conn.Write(*batch)
		*batch = (*batch)[:0]
		batches.Put(batch)
		c.mu.Lock()
		c.err = err
	}
	c.flushing = false
	c.room.Broadcast()
}

// copyOutput is io.Copy. A pipe that turns out to be busy is enlarged and read
// in large pieces, which spares its writer most of its waits.
func copyOutput(to io.Writer, from io.Reader) {
	if _, err := io.CopyN(to, from, bulk); err != nil {
		return
	}
	if pipe, ok := from.(*os.File); ok {
		if raw, err := pipe.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, bulk) }) // the small one works too
		}
	}
	_, _ = io.CopyBuffer(to, struct{ io.Reader }{from}, make([]byte, batchSize))
}
