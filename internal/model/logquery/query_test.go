package logquery

import (
	"testing"
	"time"
)

func TestParseTime(t *testing.T) {
	now := time.Date(2026, 3, 10, 12, 0, 0, 0, time.FixedZone("", 3600))
	for want, texts := range map[string][]string{
		"03-10 10:30": {"90m", "1h30m", "-90m", " 10:30 ", "10:30:00", "2026-03-10 10:30", "2026-03-10T10:30", "2026-03-10T09:30:00Z", "2026-03-10T09:30:00.5Z"},
		"03-03 12:00": {"7d"},
		"03-09 00:00": {"2026-03-09", "Yesterday"},
	} {
		for _, text := range texts {
			if got, err := ParseTime(text, now); err != nil || got.In(now.Location()).Format("01-02 15:04") != want {
				t.Errorf("%q: got %v, %v; want %s", text, got, err, want)
			}
		}
	}
	for _, text := range []string{"soon", "7", "d", "25:00", "2026-02-30"} {
		if got, err := ParseTime(text, now); err == nil {
			t.Errorf("%q was read as %v", text, got)
		}
	}
}
