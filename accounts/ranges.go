package accounts

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// ErrBlockFull means that a ledger's Block has no room for another range.
var ErrBlockFull = errors.New("no range of ids is free")

// Reservation says which account a range of uids, and the same gids, was given to.
type Reservation struct {
	Span
	// Holder's id tells it from a later account of the same name.
	Holder Allocation
}

// A reservation's line, as in "70000 agent-web 2013265920 65536", is its holder's with the range added.
func (r Reservation) line() string {
	return fmt.Sprintf("%d %s %d %d\n", r.Holder.ID, r.Holder.Name, r.First, r.Count)
}

func parseReservation(line string) (Reservation, bool) {
	f := strings.Fields(line)
	if len(f) != 4 {
		return Reservation{}, false
	}
	id, idOK := parseID(f[0])
	first, firstOK := parseID(f[2])
	count, countOK := parseID(f[3])
	r := Reservation{Span: Span{first, count}, Holder: Allocation{ID: id, Name: f[1]}}
	return r, idOK && firstOK && countOK && count > 0 && CheckName(f[1]) == nil
}

// Reservations returns the ledger's ranges, oldest first.
func (l Ledger) Reservations() ([]Reservation, error) {
	spent, err := l.read()
	return spent.ranges, err
}

// Reserve returns holder's range. If it has none yet, it gets the lowest count ids
// of Block that the ledger does not list and on which there is no Claim. The range
// is on disk when Reserve returns, and stays spent when the account is gone.
func (l Ledger) Reserve(ctx context.Context, holder Allocation, count uint32) (Span, error) {
	if err := CheckName(holder.Name); err != nil {
		return Span{}, err
	}
	if count == 0 {
		return Span{}, errors.New("a range cannot be empty")
	}
	ledger, err := l.open()
	if err != nil {
		return Span{}, err
	}
	defer ledger.file.Close()
	if i := slices.IndexFunc(ledger.ranges, func(r Reservation) bool { return r.Holder == holder }); i >= 0 {
		return ledger.ranges[i].Span, ledger.file.Sync() // whoever wrote it may have been killed before that
	}
	free, err := l.freeRange(ctx, ledger.entries, count)
	if err != nil {
		return Span{}, err
	}
	if err := ledger.allowRanges(); err != nil {
		return Span{}, err
	}
	if err := ledger.add(Reservation{Span: free, Holder: holder}.line()); err != nil {
		return Span{}, err
	}
	return free, nil
}

// allowRanges raises the format's version. That changes one byte, which a crash cannot tear.
func (o *openLedger) allowRanges() error {
	if o.text == "" {
		o.text = rangesHeader
		return appendAt(o.file, 0, rangesHeader)
	}
	if _, err := o.file.WriteAt([]byte(rangesHeader), 0); err != nil {
		return err
	}
	return o.file.Sync()
}

func (l Ledger) freeRange(ctx context.Context, spent entries, count uint32) (Span, error) {
	claims, err := AllClaims(ctx)
	if err != nil {
		return Span{}, err
	}
	var listed []Span
	for _, r := range spent.ranges {
		listed = append(listed, r.Span)
	}
	for _, a := range spent.ids {
		listed = append(listed, Span{a.ID, 1})
	}
	full := fmt.Errorf("%w in %s", ErrBlockFull, l.Block)
	for next := uint64(l.Block.First); next+uint64(count) <= l.Block.end(); next += uint64(count) {
		candidate := Span{uint32(next), count}
		if slices.ContainsFunc(listed, candidate.Overlaps) {
			continue
		}
		if rivals := claims.On(candidate); len(rivals) > 0 {
			full = fmt.Errorf("%w in %s: %s", ErrBlockFull, l.Block, rivals[0])
			continue
		}
		// A service that hands out ranges and does not enumerate them still answers for the first id of each.
		if known, err := knownID(ctx, candidate.First); err != nil || !known {
			return candidate, err
		}
	}
	return Span{}, full
}
