package journal

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"agentuser/internal/sys/hint"
)

// Report is the result of verifying one stream.
type Report struct {
	Stream Stream `json:"stream"`
	// Lines is how many lines are intact and in order.
	Lines uint64 `json:"lines"`
	// Head is the last intact line, to compare with the system log.
	Head Anchor `json:"head"`
	// Faults are in the order of the log, and at most maxFaults.
	Faults []Fault `json:"faults,omitempty"`
}

// Damage is what happened to a line.
type Damage string

// The kinds of damage.
const (
	Edited    Damage = "edited"
	Removed   Damage = "removed"
	Reordered Damage = "reordered"
	Inserted  Damage = "inserted"
	Truncated Damage = "truncated"
	Rewritten Damage = "rewritten" // the chain holds, but is not the one that an anchor vouches for
)

// Fault is one place where a chain is broken.
type Fault struct {
	Damage Damage `json:"damage"`
	File   string `json:"file"`
	Line   int    `json:"line,omitempty"` // in File, from 1
	Seq    uint64 `json:"seq"`            // the entry that belongs there
	Detail string `json:"detail"`

	last uint64 // of the entries that were found missing here
}

func (f Fault) String() string {
	place := f.File
	if f.Line > 0 {
		place = fmt.Sprintf("%s:%d", f.File, f.Line)
	}
	return fmt.Sprintf("%s: %s: %s", place, f.Damage, f.Detail)
}

const maxFaults = 10

// Verify checks the streams that v may open: all, or those of one project. An
// anchor, if not empty, is a head from the system log that must still be in the
// chain of the project's newest stream, or of the Machine's without a project.
func (j *Journal) Verify(ctx context.Context, v Viewer, project, anchor string) ([]Report, error) {
	found, err := scan(j.dir)
	if err != nil {
		return nil, err
	}
	streams := slices.DeleteFunc(slices.Collect(maps.Keys(found)), func(s Stream) bool {
		return project != "" && s.Project != project || !v.MayOpen(s)
	})
	slices.SortFunc(streams, func(a, b Stream) int {
		return cmp.Or(cmp.Compare(a.Project, b.Project), cmp.Compare(a.UID, b.UID))
	})
	var want Anchor
	if anchor != "" {
		if want, err = ParseAnchor(anchor); err != nil {
			return nil, err
		}
		streams = slices.DeleteFunc(streams, func(s Stream) bool { return s.Project != project })
		if len(streams) == 0 {
			return nil, hint.Errorf("there is no log to compare that head with").Next("Name the project whose head it is.")
		}
		streams = streams[len(streams)-1:]
	}
	reports := make([]Report, 0, len(streams))
	for _, stream := range streams {
		c := checker{files: files{j.dir, stream}, report: Report{Stream: stream}, anchor: want}
		if err := c.run(ctx, found[stream]); err != nil {
			return nil, fmt.Errorf("verify the log of %s: %w", stream, err)
		}
		reports = append(reports, c.report)
	}
	return reports, nil
}

// checker walks one chain. After a fault it picks the chain up again, so that
// old damage does not hide new.
type checker struct {
	files
	anchor Anchor
	head   head
	report Report

	file   string
	line   int
	found  uint64 // the number that this line has
	expect uint64 // the number that it should have
	prev   string // the hash that it must name; empty if unknown
}

func (c *checker) fault(damage Damage, format string, args ...any) {
	if len(c.report.Faults) < maxFaults {
		c.report.Faults = append(c.report.Faults, Fault{
			Damage: damage, File: c.file, Line: c.line, Seq: c.expect, Detail: fmt.Sprintf(format, args...), last: max(c.found, 1) - 1,
		})
	}
}

func (c *checker) run(ctx context.Context, numbers []int) error {
	segments, err := c.snapshot(numbers)
	defer func() {
		for _, segment := range segments {
			_ = segment.Close()
		}
	}()
	if err != nil {
		return err
	}
	c.expect, c.file = c.head.First, c.segment(max(c.head.Newest, 1))
	for _, segment := range segments {
		if err := c.walk(ctx, segment); err != nil {
			return err
		}
	}
	c.line++
	switch {
	case c.head == head{} && len(segments) > 0:
		c.file, c.line = c.headPath(), 0
		c.fault(Removed, "the head file is missing or damaged, so lines may be missing from either end")
	case c.head != head{} && c.expect <= c.head.Seq:
		c.fault(Truncated, "%s missing from the end", span(c.expect, c.head.Seq))
	case c.anchor.Seq >= max(c.expect, 1):
		c.fault(Truncated, "the log ends before entry %d, which the given head names", c.anchor.Seq)
	}
	if c.anchor.Seq > 0 && c.anchor.Seq < c.head.First {
		return hint.Errorf("entry %d has expired: the log starts at entry %d", c.anchor.Seq, c.head.First).Next("Use a newer head.")
	}
	return nil
}

// snapshot reads the head and opens its segments, while nobody writes.
func (c *checker) snapshot(numbers []int) (segments []*os.File, err error) {
	headFile, err := c.lock(os.O_RDONLY, unix.LOCK_SH)
	if err == nil {
		defer headFile.Close()
		c.head, err = readHead(headFile)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for n := max(c.head.Oldest, 1); n <= c.head.Newest; n++ {
		numbers = append(numbers, n)
	}
	slices.Sort(numbers)
	for _, n := range slices.Compact(numbers) {
		if n < c.head.Oldest {
			continue
		}
		switch segment, err := os.Open(c.segment(n)); {
		case err == nil:
			segments = append(segments, segment)
		case !errors.Is(err, fs.ErrNotExist):
			return segments, err
		}
	}
	return segments, nil
}

// walk checks a segment's whole lines. An unfinished last one is being written
// or was torn; if the head vouches for it, it shows as missing.
func (c *checker) walk(ctx context.Context, segment *os.File) error {
	c.file, c.line = segment.Name(), 0
	lines := bufio.NewReaderSize(segment, maxLine)
	for ctx.Err() == nil {
		line, err := lines.ReadSlice('\n')
		for errors.Is(err, bufio.ErrBufferFull) {
			line = nil
			_, err = lines.ReadSlice('\n')
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		c.line++
		c.check(bytes.TrimSuffix(line, []byte("\n")))
	}
	return ctx.Err()
}

func (c *checker) check(line []byte) {
	e, err := unseal(line)
	c.found = e.Seq
	if c.expect == 0 { // no head says where the chain starts
		c.expect = max(e.Seq, 1)
	}
	switch {
	case err != nil:
		c.fault(Edited, "entry %d was changed: %v", c.expect, err)
		c.expect, c.prev = c.expect+1, ""
		return
	case e.Seq < c.expect && !c.explainedBy(e):
		return
	case e.Seq > c.expect:
		c.fault(Removed, "%s missing before this line", span(c.expect, e.Seq-1))
	case c.prev != "" && e.Prev != c.prev:
		c.fault(Edited, "entry %d does not follow from the line before it: one of the two was replaced", e.Seq)
	case e.Seq == c.head.Seq && e.Hash != c.head.Hash:
		c.fault(Edited, "entry %d is not the one that the head file names", e.Seq)
	default:
		c.report.Lines++
	}
	if e.Seq == c.anchor.Seq && e.Hash != c.anchor.Hash {
		c.fault(Rewritten, "entry %d is not the one that the given head names: it or an earlier one was replaced", e.Seq)
	}
	c.report.Head = Anchor{e.Seq, e.Hash}
	c.expect, c.prev = e.Seq+1, e.Hash
}

// explainedBy deals with an intact entry that comes too late, which may put an
// earlier fault in a new light. It reports whether the chain goes on from e.
func (c *checker) explainedBy(e Entry) bool {
	for i, f := range slices.Backward(c.report.Faults) {
		switch {
		case f.Damage == Edited && f.Seq == e.Seq && e.Seq == c.report.Head.Seq+1:
			c.report.Faults[i].Damage, c.report.Faults[i].Detail = Inserted, "this line is no part of the chain"
			return true
		case e.Seq < f.Seq || e.Seq > f.last:
		case f.Damage == Removed:
			c.report.Faults[i].Damage = Reordered
			c.report.Faults[i].Detail = fmt.Sprintf("entry %d belongs before this line, but is at %s:%d", e.Seq, c.file, c.line)
			return false
		case f.Damage == Reordered:
			return false
		}
	}
	c.fault(Inserted, "entry %d appears again, or out of place", e.Seq)
	return false
}

func span(first, last uint64) string {
	if first == last {
		return fmt.Sprintf("entry %d is", first)
	}
	return fmt.Sprintf("entries %d to %d are", first, last)
}
