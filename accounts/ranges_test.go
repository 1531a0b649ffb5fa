package accounts

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// Each test has a block of its own, above all that useradd gives out.
func ledgerWith(t *testing.T, block Span) Ledger {
	return Ledger{Path: filepath.Join(t.TempDir(), "ledger"), First: 75000, Block: block}
}

func reserve(t *testing.T, l Ledger, id uint32) uint32 {
	t.Helper()
	ids, err := l.Reserve(t.Context(), Allocation{ID: id, Name: "some"}, 100)
	if err != nil || ids.Count != 100 {
		t.Errorf("Reserve = %v, %v", ids, err)
	}
	return ids.First
}

func TestARangeStaysWithItsHolderAndANamesakeGetsAnother(t *testing.T) {
	l := ledgerWith(t, Span{700_000_000, 250})
	got := []uint32{reserve(t, l, 1), reserve(t, l, 2), reserve(t, l, 1)}
	if want := []uint32{700_000_000, 700_000_100, 700_000_000}; !slices.Equal(got, want) {
		t.Errorf("reserved %v, want %v", got, want)
	}
	if _, err := l.Reserve(t.Context(), Allocation{ID: 3, Name: "some"}, 100); !errors.Is(err, ErrBlockFull) {
		t.Errorf("with 50 ids left, Reserve = %v", err)
	}
	if all, err := l.Reservations(); len(all) != 2 || err != nil {
		t.Errorf("Reservations = %v, %v", all, err)
	}
}

func TestRangesAvoidAllThatTheMachineAndTheLedgerKnow(t *testing.T) {
	sh(t, `echo bob:700999990:11 >>/etc/subuid; echo bob:701000199:1 >>/etc/subgid
		useradd -r -l -N -u 701000250 inside; groupadd -g 701000350 inside; echo 'stray:x:64000:701000450::/:/bin/false' >>/etc/passwd`)
	l := ledgerWith(t, Span{701_000_000, 1000})
	must(t, os.WriteFile(l.Path, []byte(ledgerHeader+"701000550 old\n"), 0o600))
	if got := reserve(t, l, 1); got != 701_000_600 {
		t.Errorf("reserved from %d", got)
	}
}

func TestRangesAvoidWhatUseraddMayGiveOut(t *testing.T) {
	sh(t, `cp /etc/login.defs /root; echo 'SUB_GID_MAX 702000000' >>/etc/login.defs`)
	t.Cleanup(func() { sh(t, `cp /root/login.defs /etc`) })
	l := ledgerWith(t, Span{702_000_000, 200})
	if got := reserve(t, l, 1); got != 702_000_100 {
		t.Errorf("reserved from %d", got)
	}
	if _, err := l.Reserve(t.Context(), Allocation{ID: 2, Name: "some"}, 100); !errors.Is(err, ErrBlockFull) || !strings.Contains(err.Error(), "SUB_GID_MAX") {
		t.Errorf("Reserve = %v", err)
	}
}

func TestLoginDefsAreReadAsTheShadowToolsDo(t *testing.T) {
	var got []string
	for _, c := range futureClaims("#UID_MAX 5\nUID_MIN\t0x10\nGID_MIN 70000\nSUB_UID_MAX \"9999999999\"\nSUB_GID_COUNT 0\nUID_MAX junk") {
		got = append(got, c.Span.String())
	}
	if diff := cmp.Diff([]string{"16-60000", "100000-4294967294"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestNoSingleIDComesFromTheBlock(t *testing.T) {
	l := ledgerWith(t, Span{703_000_000, 1000})
	l.First = l.Block.First - 1
	if got, want := []uint32{allocate(t, l), allocate(t, l)}, []uint32{702_999_999, 703_001_000}; !slices.Equal(got, want) {
		t.Errorf("allocated %v, want %v", got, want)
	}
}

func TestConcurrentCallersGetOneRangeForEachHolder(t *testing.T) {
	l := ledgerWith(t, Span{704_000_000, 10000})
	firsts := make([]uint32, 20)
	var all sync.WaitGroup
	for i := range firsts {
		all.Go(func() { firsts[i] = reserve(t, l, uint32(i%10)) })
	}
	all.Wait()
	if !slices.Equal(firsts[:10], firsts[10:]) || len(slices.Compact(slices.Sorted(slices.Values(firsts)))) != 10 {
		t.Errorf("reserved %v", firsts)
	}
}

func TestTheFirstRangeRaisesTheFormatAndKeepsEveryEntry(t *testing.T) {
	const old, line = "75000 old\n", "75000 some 705000000 100\n75001 some\n"
	for name, text := range map[string]string{
		"first format":           ledgerHeader + old,
		"crash after the header": rangesHeader + old,
		"torn line":              rangesHeader + old + "75000 some 705000100 1",
	} {
		l := ledgerWith(t, Span{705_000_000, 1000})
		must(t, os.WriteFile(l.Path, []byte(text), 0o600))
		reserve(t, l, 75000)
		allocate(t, l)
		if got, _ := os.ReadFile(l.Path); string(got) != rangesHeader+old+line {
			t.Errorf("%s: the ledger holds %q", name, got)
		}
		if ids, err := l.Allocations(); !slices.Equal(ids, []Allocation{{75000, "old"}, {75001, "some"}}) {
			t.Errorf("%s: Allocations = %v, %v", name, ids, err)
		}
	}
}

func TestADamagedRangeIsRefused(t *testing.T) {
	l := ledgerWith(t, Span{706_000_000, 1000})
	for _, line := range []string{"1 a 706000000", "1 a 706000000 0", "1 a x 100", "1 A 706000000 100", "1 a 706000000 100 1"} {
		must(t, os.WriteFile(l.Path, []byte(rangesHeader+line+"\n"), 0o600))
		if _, err := l.Reserve(t.Context(), Allocation{ID: 2, Name: "b"}, 100); err == nil || !strings.Contains(err.Error(), "ledger:2") {
			t.Errorf("with %q, Reserve = %v", line, err)
		}
	}
}
