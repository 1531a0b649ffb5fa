package logchain

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/job"
	"agentuser/internal/model/journal"
	"agentuser/internal/model/logfile"
	"agentuser/internal/sys/flock"
)

// retention bounds a stream on disk.
type retention struct {
	segmentSize int64
	segments    int
}

// Access does something to the log's files. It is eventlog.Folder.Access, or a way to ask for that.
type Access func(job.LogAccess) ([]job.LogFile, *os.File, error)

// files are one stream on disk.
type files struct {
	access Access
	stream journal.Stream
}

// open returns nil for a file that is missing.
func (f files) open(name string, flags int) (*os.File, error) {
	_, file, err := f.access(job.LogAccess{Op: job.LogOpen, Stream: f.stream, Name: name, Flags: flags})
	return file, err
}

func (f files) remove(segment int) error {
	_, _, err := f.access(job.LogAccess{Op: job.LogRemove, Stream: f.stream, Name: f.stream.Segment(segment)})
	return err
}

// numbers returns those of the segments, in order.
func (f files) numbers() ([]int, error) {
	found, _, err := f.access(job.LogAccess{Op: job.LogList, Stream: f.stream})
	names := make([]string, len(found))
	for i, file := range found {
		names[i] = file.Name
	}
	return logfile.Streams(names)[f.stream], err
}

// chain is a stream that is locked for writing. A line is written first and the
// head second, so a writer that dies leaves the log ahead of the head, which
// the next one mends. A log that is behind its head has lost lines.
type chain struct {
	files
	retention
	head     logfile.Head
	headFile *os.File
	log      *os.File
}

// openChain locks a stream, creating it if it is new.
func openChain(f files, keep retention) (*chain, error) {
	headFile, err := f.open(f.stream.HeadFile(), os.O_RDWR|os.O_CREATE)
	if err != nil {
		return nil, err
	}
	c := &chain{files: f, retention: keep, headFile: headFile}
	if err = flock.Wait(headFile, unix.LOCK_EX); err == nil {
		err = c.load()
	}
	if err != nil {
		return nil, errors.Join(err, c.close())
	}
	return c, nil
}

func (c *chain) close() error {
	if c.log == nil {
		return c.headFile.Close()
	}
	return errors.Join(c.log.Close(), c.headFile.Close())
}

func (c *chain) load() (err error) {
	if c.head, err = logfile.ReadHead(c.headFile); err != nil {
		return err
	}
	if c.head == (logfile.Head{}) {
		return c.start()
	}
	return c.openLog()
}

// start makes a head, for a new stream or for segments that have lost theirs.
func (c *chain) start() error {
	numbers, err := c.numbers()
	if err != nil {
		return err
	}
	c.head = logfile.Head{Version: logfile.Version, Oldest: 1, Newest: 1, First: 1}
	if len(numbers) == 0 {
		if err := writeHead(c.headFile, c.head); err != nil {
			return err
		}
		return c.openLog()
	}
	c.head.Oldest, c.head.Newest = numbers[0], numbers[len(numbers)-1]
	if first, ok := c.firstEntry(c.head.Oldest); ok {
		c.head.First = first.Seq
	}
	if err := c.openLog(); err != nil {
		return err
	}
	return c.note("repaired", "the head file was missing or damaged: lines removed from either end before now would not show")
}

// openLog opens the newest segment, and mends it if the head does not fit it.
func (c *chain) openLog() (err error) {
	if c.log, err = c.open(c.stream.Segment(c.head.Newest), os.O_RDWR|os.O_CREATE|os.O_APPEND); err != nil {
		return err
	}
	info, err := c.log.Stat()
	if err != nil || info.Size() == c.head.Size {
		return err
	}
	return c.mend(info.Size())
}

// mend adopts whole lines that the head lacks, and drops a torn one. It never
// removes what the head vouches for, nor moves the head back: Verify must
// still find the damage.
func (c *chain) mend(size int64) error {
	tail := make([]byte, min(size, 2*journal.MaxLine))
	if _, err := c.log.ReadAt(tail, size-int64(len(tail))); err != nil {
		return err
	}
	end := bytes.LastIndexByte(tail, '\n') + 1
	whole := bytes.TrimSuffix(tail[:end], []byte("\n"))
	if last, err := logfile.Unseal(whole[bytes.LastIndexByte(whole, '\n')+1:]); err == nil && last.Seq > c.head.Seq {
		c.head.Seq, c.head.Hash = last.Seq, last.Hash
	}
	torn := int64(len(tail) - end)
	switch {
	case torn == 0:
		c.head.Size = size
		return nil
	case size-torn >= c.head.Size:
		c.head.Size = size - torn
		if err := c.log.Truncate(c.head.Size); err != nil {
			return err
		}
		return c.note("repaired", fmt.Sprintf("dropped %d bytes of a line that was never finished", torn))
	default:
		c.head.Size = size + 1
		_, err := c.log.WriteString("\n")
		return err
	}
}

func (c *chain) note(action, detail string) error {
	return c.write(journal.Entry{Time: time.Now().UTC(), Kind: journal.Log, Action: action, Project: c.stream.Project, Detail: detail})
}

// append adds e to the chain. After an error e is not in it.
func (c *chain) append(e journal.Entry) error {
	if c.head.Size >= c.segmentSize {
		if err := c.rotate(); err != nil {
			return err
		}
	}
	return c.write(e)
}

func (c *chain) write(e journal.Entry) error {
	line, hash, err := logfile.Seal(e, c.head.Seq, c.head.Hash)
	if err != nil {
		return err
	}
	next := c.head
	next.Seq, next.Hash, next.Size = next.Seq+1, hash, next.Size+int64(len(line))
	if _, err = c.log.Write(line); err == nil {
		err = writeHead(c.headFile, next)
	}
	if err != nil {
		return errors.Join(err, c.log.Truncate(c.head.Size))
	}
	c.head = next
	return nil
}

// rotate starts a new segment, and lets the oldest go if there are too many.
func (c *chain) rotate() error {
	next := c.head
	next.Newest, next.Size = next.Newest+1, 0
	expired := next.Newest-next.Oldest >= c.segments
	if expired {
		next.Oldest++
		if first, ok := c.firstEntry(next.Oldest); ok {
			next.First = first.Seq
		}
	}
	if err := writeHead(c.headFile, next); err != nil {
		return err
	}
	c.head = next
	if err := c.log.Close(); err != nil {
		return err
	}
	if err := c.openLog(); err != nil || !expired {
		return err
	}
	// More than one is left if a writer died at this point.
	for n := next.Oldest - 1; n > 0; n-- {
		if c.remove(n) != nil {
			break
		}
	}
	return c.note("expired", fmt.Sprintf("removed the lines before number %d to make room", next.First))
}

// firstEntry returns a segment's first line, if it is intact.
func (f files) firstEntry(segment int) (journal.Entry, bool) {
	file, _ := f.open(f.stream.Segment(segment), os.O_RDONLY)
	if file == nil {
		return journal.Entry{}, false
	}
	defer file.Close()
	first, _, _ := bufio.NewReaderSize(file, journal.MaxLine).ReadLine() // what it cannot read does not unseal
	e, err := logfile.Unseal(first)
	return e, err == nil
}

func writeHead(file *os.File, h logfile.Head) error {
	data, err := json.Marshal(h)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(fmt.Appendf(nil, "%-*s\n", logfile.HeadSize-1, data), 0)
	return err
}
