package cast

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"agentuser/internal/sys/termfilter"
	"agentuser/internal/sys/usertext"
)

// Pace says how fast to play. The zero value does not wait at all.
type Pace struct {
	// Speed is a factor: 1 is as it happened.
	Speed float64
	// MaxPause shortens longer pauses.
	MaxPause time.Duration
}

// Player reads one recording.
type Player struct {
	Header Header
	lines  *bufio.Reader
}

// NewPlayer reads a recording's header.
func NewPlayer(r io.Reader) (*Player, error) {
	lines := bufio.NewReaderSize(usertext.NewReader(r), maxLine)
	line, err := lines.ReadSlice('\n')
	var h header
	if err != nil || json.Unmarshal(line, &h) != nil || h.Version != 2 {
		return nil, errors.New("the recording is not in the format asciicast v2")
	}
	return &Player{Header: Header{Width: h.Width, Height: h.Height, Term: h.Env["TERM"], Command: h.Command}, lines: lines}, nil
}

// Play writes the output to a terminal. Only text, colours and drawing get
// there, and the terminal's modes are put back at the end, also
// when ctx ends first. A last line that is still being written is left out.
func (p *Player) Play(ctx context.Context, terminal io.Writer, pace Pace) (err error) {
	var changed modes
	screen := termfilter.NewWriter(terminal, termfilter.Drawing)
	screen.Passed = changed.note
	defer func() {
		_, writeErr := io.WriteString(terminal, changed.restore())
		err = errors.Join(err, writeErr)
	}()
	var previous float64
	due := time.Now()
	for number := 2; ctx.Err() == nil; number++ {
		line, err := p.lines.ReadSlice('\n')
		if errors.Is(err, io.EOF) {
			return nil
		}
		var (
			at         float64
			code, text string
		)
		if err != nil || json.Unmarshal(line, &[]any{&at, &code, &text}) != nil {
			return fmt.Errorf("line %d of the recording is damaged", number)
		}
		if code != "o" {
			continue
		}
		if pace.Speed > 0 && at > previous {
			seconds := min((at-previous)/pace.Speed, pace.MaxPause.Seconds())
			previous, due = at, due.Add(time.Duration(seconds*float64(time.Second)))
			select {
			case <-time.After(time.Until(due)):
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		if _, err := io.WriteString(screen, text); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// modes is what a playing may have done to the terminal.
type modes struct{ touched, alternate bool }

func (m *modes) note(sequence []byte) {
	m.touched = true
	if list, private := strings.CutPrefix(string(sequence), "\x1b[?"); private && (strings.Contains(list, "47") || strings.Contains(list, "1049")) {
		m.alternate = strings.HasSuffix(list, "h")
	}
}

// restore returns what undoes every mode of termfilter.Drawing.
func (m *modes) restore() string {
	if !m.touched {
		return ""
	}
	// Resetting the scrolling region moves the cursor, hence the 7 and 8.
	const all = "\x1b7\x1b[r\x1b8\x1b[0m\x1b(B\x1b[4l\x1b[?7h\x1b[?25h"
	if m.alternate {
		return "\x1b[?1049l" + all
	}
	return all
}
