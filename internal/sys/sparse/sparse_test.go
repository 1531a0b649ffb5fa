package sparse

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func holey(t *testing.T, size int64, at ...int64) *os.File {
	t.Helper()
	f, err := os.Create(filepath.Join(t.TempDir(), "f"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { f.Close() })
	for _, offset := range at {
		_, failure := f.WriteAt([]byte("data"), offset)
		err = errors.Join(err, failure)
	}
	if err := errors.Join(err, f.Truncate(size)); err != nil {
		t.Fatal(err)
	}
	return f
}

func TestHolesSurviveACopyAndAStream(t *testing.T) {
	const size = 1 << 36
	s := new(Stream)
	for _, at := range [][]int64{nil, {0}, {size - 4}, {0, 1 << 20, 1 << 35}} {
		from, copied, received := holey(t, size, at...), holey(t, 0), holey(t, 0)
		var pipe bytes.Buffer
		if err := errors.Join(Copy(copied, from, size), s.Send(&pipe, from, size), s.Receive(received, &pipe, size)); err != nil {
			t.Fatal(err)
		}
		for _, f := range []*os.File{copied, received} {
			info, _ := f.Stat()
			if same, err := s.Equal(f, from, size); !same || info.Size() != size || info.Sys().(*syscall.Stat_t).Blocks > 1000 {
				t.Errorf("%v: same is %v (%v), and the file is %+v", at, same, err, info.Sys())
			}
		}
		other := holey(t, size, append(at, 1<<30)...)
		one, _ := s.Equal(from, other, size)
		if reversed, _ := s.Equal(other, from, size); one || reversed {
			t.Errorf("%v: data in a hole was overlooked", at)
		}
	}
}

func TestAStreamCannotWritePastItsSize(t *testing.T) {
	for _, extents := range [][]int64{{0, 5}, {-1, 1}, {2, math.MaxInt64}, {3, 0}, {9, 0}} {
		var pipe bytes.Buffer
		_ = binary.Write(&pipe, binary.BigEndian, extents)
		if err := new(Stream).Receive(holey(t, 0), &pipe, 4); err == nil || !strings.Contains(err.Error(), "announced") {
			t.Errorf("%v: got %v", extents, err)
		}
	}
}
