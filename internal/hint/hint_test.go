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
