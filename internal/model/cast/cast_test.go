package cast

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func create(t *testing.T) (w *Writer, content func() []byte) {
	t.Helper()
	file, err := os.Create(filepath.Join(t.TempDir(), "s.cast"))
	must(t, err)
	w, err = NewWriter(file, Header{Width: 100, Height: 30, Term: "xterm", Command: "top"}, func(int64) error { return nil })
	must(t, err)
	t.Cleanup(func() { _ = w.Close() })
	return w, func() []byte {
		data, err := os.ReadFile(file.Name())
		must(t, err)
		return data
	}
}

func play(ctx context.Context, recording []byte, pace Pace) (string, error) {
	player, err := NewPlayer(bytes.NewReader(recording))
	if err != nil {
		return "", err
	}
	var out strings.Builder
	err = player.Play(ctx, &out, pace)
	return out.String(), err
}

func TestRecordingIsAsciicastV2(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, content := create(t)
		time.Sleep(1500 * time.Millisecond)
		fmt.Fprint(w, "hi\x1b[m\u009b\xff\r\n")
		w.Resize(90, 20)
		must(t, w.Close())
		want := `{"version":2,"width":100,"height":30,"timestamp":946684800,"command":"top","env":{"TERM":"xterm"}}
[1.5,"o","hi\u001b[m\u009b\ufffd\r\n"]
[1.5,"r","90x20"]
`
		if got := string(content()); got != want {
			t.Errorf("got:\n%s", got)
		}
	})
}

func TestCharactersSplitBetweenWritesSurvive(t *testing.T) {
	text := strings.Repeat("aä日😀", 5000)
	for _, size := range []int{1, 2, 3, 7, len(text)} {
		w, content := create(t)
		for rest := text; rest != ""; rest = rest[min(size, len(rest)):] {
			fmt.Fprint(w, rest[:min(size, len(rest))])
		}
		must(t, w.Close())
		if got, err := play(t.Context(), content(), Pace{}); err != nil || got != text {
			t.Errorf("in pieces of %d: %.40q, %v", size, got, err)
		}
	}
}

func TestLongRecordingIsCutAndSaysSo(t *testing.T) {
	w, content := create(t)
	w.limit = 1 << 20
	if n, err := w.Write(make([]byte, 4<<20)); n != 4<<20 || err != nil {
		t.Errorf("the session was disturbed: %d, %v", n, err)
	}
	if err := w.Close(); !errors.Is(err, ErrTruncated) {
		t.Errorf("Close: %v", err)
	}
	data := content()
	if got, err := play(t.Context(), data, Pace{}); err != nil || len(data) > 1<<20+200 || !strings.Contains(got, "limit of 1 MiB") {
		t.Errorf("%d bytes play as %q, %v", len(data), got, err)
	}
}

func recordingOf(events ...[]any) []byte {
	data := []byte(`{"version":2,"width":80,"height":24}` + "\n")
	for _, event := range events {
		line, _ := json.Marshal(event)
		data = append(append(data, line...), '\n')
	}
	return data
}

func TestPlayKeepsThePace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		recording := recordingOf([]any{1, "o", "a"}, []any{2, "i", "typed"}, []any{1e300, "o", "b"}, []any{-5, "o", "c"})
		start := time.Now()
		got, err := play(t.Context(), append(recording, `[9,"o","unfini`...), Pace{Speed: 2, MaxPause: 3 * time.Second})
		if took := time.Since(start); got != "abc" || err != nil || took != 3500*time.Millisecond {
			t.Errorf("played %q in %v: %v", got, took, err)
		}
	})
}

func TestInterruptedPlayPutsTheTerminalBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		got, err := play(ctx, recordingOf([]any{0, "o", "\x1b[?1049h\x1b[?25l"}, []any{9, "o", "late"}), Pace{Speed: 1, MaxPause: time.Hour})
		if err == nil || strings.Contains(got, "late") || !strings.Contains(got, "\x1b[?1049l") || !strings.HasSuffix(got, "\x1b[?25h") {
			t.Errorf("got %q, %v", got, err)
		}
	})
}

func TestDamagedRecordingsAreRefused(t *testing.T) {
	for _, recording := range []string{"", "hello\n", `{"version":1}` + "\n",
		string(recordingOf([]any{"o", 1, 2})), string(recordingOf([]any{1, "o", strings.Repeat("x", maxLine)}))} {
		if _, err := play(t.Context(), []byte(recording), Pace{}); err == nil {
			t.Errorf("played %.60q", recording)
		}
	}
}
