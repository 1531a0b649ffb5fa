package accounts

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	// A ledger has the first header until it holds a range. The two are equally long.
	ledgerHeader = "uid-ledger 1\n"
	rangesHeader = "uid-ledger 2\n"

	// lastID is the highest id handed out. Some programs hold ids in an int32.
	lastID = 1<<31 - 1
)

// Ledger is a file that lists every id ever handed out, so that what a removed
// account left behind, files and ACL entries alike, never passes to a new one.
// No entry is ever changed or removed. It is safe to use from several processes.
type Ledger struct {
	Path  string
	First uint32 // the lowest id to hand out
	Block Span   // where ranges come from; no single id does
}

// Allocation says which account an id was given to.
type Allocation struct {
	ID   uint32
	Name string
}

// entries is what a ledger holds, oldest first.
type entries struct {
	ids    []Allocation
	ranges []Reservation
}

// Allocations returns the ledger's single ids, oldest first.
func (l Ledger) Allocations() ([]Allocation, error) {
	spent, err := l.read()
	return spent.ids, err
}

func (l Ledger) read() (entries, error) {
	text, err := readIfPresent(l.Path)
	if err != nil {
		return entries{}, err
	}
	return l.parse(wholeLines(text))
}

// openLedger is a ledger whose lock is held until the file is closed.
type openLedger struct {
	entries
	file *os.File
	text string
}

func (l Ledger) open() (*openLedger, error) {
	file, err := openLocked(l.Path)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(file)
	o := &openLedger{file: file, text: wholeLines(string(data))}
	if err == nil {
		o.entries, err = l.parse(o.text)
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return o, nil
}

// add appends a line, and waits for the disk.
func (o *openLedger) add(line string) error {
	if o.text == "" {
		line = ledgerHeader + line
	}
	return appendAt(o.file, int64(len(o.text)), line)
}

// Allocate reserves for name the lowest id from First upward that the ledger
// does not list, that is no user's uid or group's gid, and that lies neither in Block
// nor in anybody's subordinate range. The id is on disk when Allocate returns, and
// stays spent whether or not an account is made.
func (l Ledger) Allocate(ctx context.Context, name string) (uint32, error) {
	if err := CheckName(name); err != nil {
		return 0, err
	}
	ledger, err := l.open()
	if err != nil {
		return 0, err
	}
	defer ledger.file.Close()
	id, err := l.freeID(ctx, ledger.entries)
	if err != nil {
		return 0, err
	}
	if err := ledger.add(fmt.Sprintf("%d %s\n", id, name)); err != nil {
		return 0, err
	}
	return id, nil
}

// wholeLines drops a last line that a crash cut short. Its id was never returned.
func wholeLines(text string) string { return text[:strings.LastIndexByte(text, '\n')+1] }

func (l Ledger) parse(text string) (spent entries, err error) {
	if text == "" {
		return entries{}, nil
	}
	if !strings.HasPrefix(text, ledgerHeader) && !strings.HasPrefix(text, rangesHeader) {
		return entries{}, fmt.Errorf("%s is not a ledger in a format that this version reads", l.Path)
	}
	for line := range strings.Lines(text[len(ledgerHeader):]) {
		number, name, _ := strings.Cut(strings.TrimSpace(line), " ")
		if id, ok := parseID(number); ok && CheckName(name) == nil {
			spent.ids = append(spent.ids, Allocation{ID: id, Name: name})
		} else if r, ok := parseReservation(line); ok {
			spent.ranges = append(spent.ranges, r)
		} else {
			return entries{}, fmt.Errorf("%s:%d: want an id and a name, found %q", l.Path, len(spent.ids)+len(spent.ranges)+2, line)
		}
	}
	return spent, nil
}

func (l Ledger) freeID(ctx context.Context, spent entries) (uint32, error) {
	subIDs, err := readSubIDs()
	if err != nil {
		return 0, err
	}
	spans := []Span{l.Block}
	for _, r := range subIDs {
		spans = append(spans, r.Span)
	}
	for _, r := range spent.ranges {
		spans = append(spans, r.Span)
	}
	listed := make(map[uint32]bool, len(spent.ids))
	for _, a := range spent.ids {
		listed[a.ID] = true
	}
	first := max(l.First, 1)
	for next := uint64(first); next <= lastID; next++ {
		id := uint32(next)
		if listed[id] {
			continue
		}
		if i := slices.IndexFunc(spans, func(s Span) bool { return s.Contains(id) }); i >= 0 {
			next = spans[i].end() - 1
			continue
		}
		if known, err := knownID(ctx, id); err != nil || !known {
			return id, err
		}
	}
	return 0, fmt.Errorf("no id is free from %d upward", first)
}

// knownID asks for the one id, because directory services often refuse to enumerate.
func knownID(ctx context.Context, id uint32) (bool, error) {
	users, err := readDatabase(ctx, "passwd", parseUser, formatID(id))
	if err != nil || len(users) > 0 {
		return true, err
	}
	groups, err := readDatabase(ctx, "group", parseGroup, formatID(id))
	return len(groups) > 0, err
}

// appendAt makes text the end of file, from offset on, and waits for the disk.
func appendAt(file *os.File, offset int64, text string) error {
	if err := file.Truncate(offset); err != nil {
		return err
	}
	if _, err := file.WriteAt([]byte(text), offset); err != nil {
		return err
	}
	if err := file.Sync(); err != nil || offset > 0 {
		return err
	}
	dir, err := os.Open(filepath.Dir(file.Name()))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
