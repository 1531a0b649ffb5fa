package cast

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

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
// there (see screen), and the terminal's modes are put back at the end, also
// when ctx ends first. A last line that is still being written is left out.
func (p *Player) Play(ctx context.Context, terminal io.Writer, pace Pace) (err error) {
	var s screen
	defer func() {
		_, writeErr := io.WriteString(terminal, s.restore())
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
		if _, err := terminal.Write(s.filter(text)); err != nil {
			return err
		}
	}
	return ctx.Err()
}
