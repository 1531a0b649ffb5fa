// Package standin is a sandbox's resolver. It answers every name with a
// stand-in address and asks nobody, so a lookup can carry nothing out. When a
// program connects to that address, the table gives the name back. Only queries
// for other records go outside, and only for the names that its caller permits.
//
// Addresses are given in turn. One is not used again before 32,768 other names
// have been looked up, and it stands for nothing after Capacity.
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

	rangeBits = 17
	addresses = 1 << (32 - rangeBits)

	// A record is a serial number, an address, a length and a name. It never
	// crosses a page, so a killed writer leaves it whole or unchanged.
	recordSize   = 512
	recordHeader = 13
)

// Usual is where stand-ins come from. Guards against request forgery refuse each range that
// IANA has set aside, so it must be none of those. It is the upper half of 44.128.0.0/16, which
// amateur radio's network keeps for tests and does not route.
func Usual() netip.Prefix {
	return netip.PrefixFrom(netip.AddrFrom4([4]byte{44, 128, 128, 0}), rangeBits)
}

// Spare is for a project that has real hosts in Usual. It is set aside for benchmarks.
// A project gets it once a rule names an address in Usual. Guards against request forgery refuse
// it. An address that running sessions were already given for a name is refused until they end.
func Spare() netip.Prefix {
	return netip.PrefixFrom(netip.AddrFrom4([4]byte{198, 18, 0, 0}), rangeBits)
}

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
	entries map[uint64]entry // by slot
}

type entry struct {
	serial  uint64
	address netip.Addr
	name    string
}

// slot returns the place in the store of a serial number. Its address has the same, as Capacity divides a range.
func slot(number uint64) uint64 { return (number - 1) % Capacity }

func number(addr netip.Addr) uint64 { return uint64(binary.BigEndian.Uint32(addr.AsSlice())) }

// Open continues the table in store, which may be empty. Addresses that
// programs cached from an earlier process keep their meaning.
func Open(store Store) (*Table, error) {
	t := &Table{store: store, serials: map[string]uint64{}, entries: map[uint64]entry{}}
	var record [recordSize]byte
	for i := range int64(Capacity) {
		if _, err := store.ReadAt(record[:], i*recordSize); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, fmt.Errorf("read the table of names: %w", err)
		}
		t.remember(entry{binary.BigEndian.Uint64(record[:]), netip.AddrFrom4([4]byte(record[8:])), string(record[recordHeader:][:record[12]])})
	}
	return t, nil
}

func (t *Table) remember(e entry) {
	if old := t.entries[slot(e.serial)]; t.serials[old.name] == old.serial {
		delete(t.serials, old.name)
	}
	t.entries[slot(e.serial)] = e
	t.serials[e.name] = max(t.serials[e.name], e.serial)
	t.last = max(t.last, e.serial)
}

// Address returns a canonical name's stand-in from Usual or Spare. It lasts for at least
// Capacity/2 further names.
func (t *Table) Address(name string, from netip.Prefix) (netip.Addr, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if serial, known := t.serials[name]; known && t.last-serial < Capacity/2 {
		if address := t.entries[slot(serial)].address; from.Contains(address) {
			return address, nil
		}
	}
	serial := t.last + 1
	var record [recordSize]byte
	binary.BigEndian.PutUint64(record[:], serial)
	binary.BigEndian.PutUint32(record[8:], uint32(number(from.Addr())+serial%addresses))
	record[12] = byte(copy(record[recordHeader:], name))
	if _, err := t.store.WriteAt(record[:], int64(slot(serial))*recordSize); err != nil {
		return netip.Addr{}, fmt.Errorf("write the table of names: %w", err)
	}
	address := netip.AddrFrom4([4]byte(record[8:]))
	t.remember(entry{serial, address, name})
	return address, nil
}

// Name returns what addr stands for. isStandIn is false for an address of neither
// range; the name is empty for a stand-in that is forgotten or was never given.
func (t *Table) Name(addr netip.Addr) (name string, isStandIn bool) {
	if addr = addr.Unmap(); !Usual().Contains(addr) && !Spare().Contains(addr) {
		return "", false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if e := t.entries[slot(number(addr))]; e.address == addr {
		return e.name, true
	}
	return "", true
}
