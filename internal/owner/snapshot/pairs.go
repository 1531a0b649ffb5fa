package snapshot

import (
	"errors"

	"agentuser/internal/sys/tree"
)

// Pair is one name in two states.
type Pair struct {
	Name     string
	Old, New Entry
}

// Same reports whether a pair's entries are equal, apart from what a folder holds.
func (p Pair) Same() bool {
	a, b := p.Old, p.New
	if a.Kind != b.Kind || a.Mode != b.Mode || a.Omitted != b.Omitted {
		return false
	}
	return a.Kind == tree.Folder || a.Target == b.Target && a.Object == b.Object
}

// Pairs returns the names at which two folders differ, or may beneath, sorted.
func (o *Objects) Pairs(before, after Digest) (pairs []Pair, err error) {
	if before == after {
		return nil, nil
	}
	a, errA := o.Listing(before)
	b, errB := o.Listing(after)
	if err := errors.Join(errA, errB); err != nil {
		return nil, err
	}
	for len(a) > 0 || len(b) > 0 {
		var p Pair
		if len(b) == 0 || len(a) > 0 && a[0].Name <= b[0].Name {
			p.Name, p.Old, a = a[0].Name, a[0], a[1:]
		}
		if len(b) > 0 && (p.Name == "" || p.Name == b[0].Name) {
			p.Name, p.New, b = b[0].Name, b[0], b[1:]
		}
		if !p.Same() || p.Old.Object != p.New.Object {
			pairs = append(pairs, p)
		}
	}
	return pairs, nil
}
