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
	ledgerHeader = "uid-ledger 1\n"

	// lastID is the highest id handed out. Some programs hold ids in an int32.
	lastID = 1<<31 - 1
)

// Ledger is a file that lists every id ever handed out, so that what a removed
// account left behind, files and ACL entries alike, never passes to a new one.
// It is only appended to, and is safe to use from several processes.
type Ledger struct {
	Path  string
	First uint32 // the lowest id to hand out
}

// Allocation says which account an id was given to.
type Allocation struct {
	ID   uint32
	Name string
}

// Allocations returns the ledger's entries, oldest first.
func (l Ledger) Allocations() ([]Allocation, error) {
	text, err := readIfPresent(l.Path)
	if err != nil {
		return nil, err
	}
	return l.parse(wholeLines(text))
}

// Allocate reserves for name the lowest id from First upward that the ledger
// does not list, that is no user's uid or group's gid, and that lies in nobody's
// subordinate range. The id is on disk when Allocate returns, and stays spent
// whether or not an account is made.
func (l Ledger) Allocate(ctx context.Context, name string) (uint32, error) {
	if err := CheckName(name); err != nil {
		return 0, err
	}
	file, err := openLocked(l.Path)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	data, err := io.ReadAll(file)
	if err != nil {
		return 0, err
	}
	text := wholeLines(string(data))
	spent, err := l.parse(text)
	if err != nil {
		return 0, err
	}
	id, err := freeID(ctx, max(l.First, 1), spent)
	if err != nil {
		return 0, err
	}
	line := fmt.Sprintf("%d %s\n", id, name)
	if text == "" {
		line = ledgerHeader + line
	}
	if err := appendAt(file, int64(len(text)), line); err != nil {
		return 0, err
	}
	return id, nil
}

// wholeLines drops a last line that a crash cut short. Its id was never returned.
func wholeLines(text string) string { return text[:strings.LastIndexByte(text, '\n')+1] }

func (l Ledger) parse(text string) ([]Allocation, error) {
	if text == "" {
		return nil, nil
	}
	body, ok := strings.CutPrefix(text, ledgerHeader)
	if !ok {
		return nil, fmt.Errorf("%s is not a ledger in a format that this version reads", l.Path)
	}
	var spent []Allocation
	for line := range strings.Lines(body) {
		number, name, _ := strings.Cut(strings.TrimSpace(line), " ")
		id, ok := parseID(number)
		if !ok || CheckName(name) != nil {
			return nil, fmt.Errorf("%s:%d: want an id and a name, found %q", l.Path, len(spent)+2, line)
		}
		spent = append(spent, Allocation{ID: id, Name: name})
	}
	return spent, nil
}

func freeID(ctx context.Context, first uint32, spent []Allocation) (uint32, error) {
	ranges, err := readSubIDs()
	if err != nil {
		return 0, err
	}
	listed := make(map[uint32]bool, len(spent))
	for _, a := range spent {
		listed[a.ID] = true
	}
	for next := uint64(first); next <= lastID; next++ {
		id := uint32(next)
		if listed[id] {
			continue
		}
		if i := slices.IndexFunc(ranges, func(r idRange) bool { return r.contains(id) }); i >= 0 {
			next = uint64(ranges[i].first) + uint64(ranges[i].count) - 1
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
