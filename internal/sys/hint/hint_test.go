package hint

import (
	"errors"
	"fmt"
	"io/fs"
	"testing"
)

func TestStepSurvivesWrappingAndPacking(t *testing.T) {
	err := fmt.Errorf("outer: %w", Errorf("inner: %w", fs.ErrNotExist).Next("Type %s", "this"))
	if !errors.Is(err, fs.ErrNotExist) {
		t.Error("the cause is lost")
	}
	for _, e := range []error{err, Pack(err).Err(), Errorf("no step of its own: %w", err)} {
		if got := Of(e); got != "Type this" {
			t.Errorf("Of(%v) = %q", e, got)
		}
	}
	if got := Pack(err).Err().Error(); got != err.Error() {
		t.Errorf("message became %q", got)
	}
	if Pack(nil).Err() != nil || Of(fs.ErrNotExist) != "" {
		t.Error("something came from nothing")
	}
}

func TestAnErrorIsKnownByItsCodeAndNeverByItsText(t *testing.T) {
	busy := Coded("busy", "it is busy")
	if crossed := Pack(Errorf("reworded: %w", busy).Next("Wait.")).Err(); !errors.Is(Pack(crossed).Err(), busy) {
		t.Errorf("%v lost its code", crossed)
	}
	for _, lookalike := range []error{errors.New("it is busy"), Coded("other", "it is busy")} {
		if errors.Is(Pack(lookalike).Err(), busy) {
			t.Errorf("%#v passed for the coded error", lookalike)
		}
	}
	if errors.Is(Pack(errors.New("one")).Err(), Coded("", "two")) {
		t.Error("two errors without a code match")
	}
}
