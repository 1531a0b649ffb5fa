// Package standin is a sandbox's resolver. It answers every name with a
// stand-in address and asks nobody, so a lookup can carry nothing out. When a
// program connects to that address, the table gives the name back.
//
// Addresses come from the ranges set aside for benchmarks, 198.18.0.0/15 and
// 2001:2::/48, in turn. One is not used again before 130,000 other names have
// been looked up, and it stands for nothing after Capacity.
package standin

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"sync"
)

const (
	// Capacity is how many names a table remembers.
	Capacity = 8192

	addresses = 1<<17 - 2 // the range's last two are the namespace's own and the broadcast address
	first4    = 198<<24 | 18<<16

	// A record is a serial number, a length and a name. It never crosses a
	// page, so a killed writer leaves it whole or unchanged.
	recordSize   = 512
	recordHeader = 9
)

func range6() netip.Prefix { return netip.MustParsePrefix("2001:2::/111") }

// Store keeps a table's records for the next process.
type Store interface {
	io.ReaderAt
	io.WriterAt
}

// Table pairs names with stand-in addresses. Its methods may be called concurrently.
type Table struct {
	store Store

	mu      sync.Mutex
	last    uint64 // the newest serial number; the first is 1
	serials map[string]uint64
	names   map[uint32]string // by offset in the range
}

// Open continues the table in store, which may be empty. Addresses that
// programs cached from an earlier process keep their meaning.
func Open(store Store) (*Table, error) {
	t := &Table{store: store, serials: map[string]uint64{}, names: map[uint32]string{}}
	var record [recordSize]byte
	for slot := range int64(Capacity) {
		if _, err := store.ReadAt(record[:], slot*recordSize); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, fmt.Errorf("read the table of names: %w", err)
		}
		serial, name := binary.BigEndian.Uint64(record[:]), string(record[recordHeader:][:record[8]])
		t.names[offset(serial)] = name
		t.serials[name] = max(t.serials[name], serial)
		t.last = max(t.last, serial)
	}
	return t, nil
}

func offset(serial uint64) uint32 { return uint32(serial % addresses) }

// Addresses returns the stand-ins for a canonical name. They last for at least
// Capacity/2 further names.
func (t *Table) Addresses(name string) (v4, v6 netip.Addr, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	serial, known := t.serials[name]
	if !known || t.last-serial >= Capacity/2 {
		if serial, err = t.add(name); err != nil {
			return v4, v6, err
		}
	}
	var b4 [4]byte
	binary.BigEndian.PutUint32(b4[:], first4+offset(serial))
	b6 := range6().Addr().As16()
	binary.BigEndian.PutUint32(b6[12:], offset(serial))
	return netip.AddrFrom4(b4), netip.AddrFrom16(b6), nil
}

func (t *Table) add(name string) (uint64, error) {
	serial := t.last + 1
	var record [recordSize]byte
	binary.BigEndian.PutUint64(record[:], serial)
	record[8] = byte(copy(record[recordHeader:], name))
	if _, err := t.store.WriteAt(record[:], int64(t.last%Capacity)*recordSize); err != nil {
		return 0, fmt.Errorf("write the table of names: %w", err)
	}
	if serial > Capacity {
		oldest := serial - Capacity
		if forgotten := t.names[offset(oldest)]; t.serials[forgotten] == oldest {
			delete(t.serials, forgotten)
		}
		delete(t.names, offset(oldest))
	}
	t.last, t.serials[name], t.names[offset(serial)] = serial, serial, name
	return serial, nil
}

// Name returns what addr stands for. isStandIn is false for an ordinary
// address; the name is empty for a stand-in that is forgotten or was never given.
func (t *Table) Name(addr netip.Addr) (name string, isStandIn bool) {
	addr = addr.Unmap()
	b := addr.As16()
	index := binary.BigEndian.Uint32(b[12:])
	if addr.Is4() && index>>17 == first4>>17 {
		index -= first4
	} else if !range6().Contains(addr) {
		return "", false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.names[index], true
}
