package watch

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"agentuser/internal/model/api"
	"agentuser/internal/model/journal"
	"agentuser/internal/model/netrule"
	"agentuser/internal/sys/safetext"
)

// style is the parameters of a terminal's SGR sequence.
type style string

const (
	plain    style = ""
	bold     style = "1"
	dim      style = "2"
	red      style = "31"
	green    style = "32"
	yellow   style = "33"
	selected style = "1;7;33"
)

// row is one line of the screen, before it is escaped and cut to the width.
type row struct {
	style style
	text  string
}

// render returns exactly height lines of at most width characters. Questions
// get room first, then sessions, and the feed has the rest.
func (v *view) render(width, height int, now time.Time) []string {
	rows := []row{{bold, "agentuser watch: " + cmp.Or(v.project, "all your projects")}}
	rows = append(rows, v.questionRows(width, height/3, now)...)
	rows = append(rows, v.sessionRows(max(height/4, 1), now)...)
	rows = append(rows, row{}, row{bold, "Activity"})
	rows = append(rows, v.feedRows(max(height-len(rows)-2, 0))...)
	for len(rows) < height-2 {
		rows = append(rows, row{})
	}
	keys := "q quit"
	if v.cursor() >= 0 {
		keys = "o once   a always   n no   ↑↓ choose   q quit"
	}
	rows = append(rows[:max(height-2, 0)], row{plain, v.status}, row{bold, keys})

	lines := make([]string, height)
	for i, r := range rows[len(rows)-height:] {
		lines[i] = safetext.Clip(safetext.Line(r.text), width)
		if v.color && r.style != plain {
			lines[i] = "\x1b[" + string(r.style) + "m" + lines[i] + "\x1b[m"
		}
	}
	return lines
}

// questionRows starts near the selected question, and shows that one's host
// whole: the end of a long name says whose it is.
func (v *view) questionRows(width, room int, now time.Time) []row {
	if len(v.questions) == 0 {
		return nil
	}
	rows := []row{{}, {bold, fmt.Sprintf("Waiting for an answer (%d)", len(v.questions))}}
	at := slices.IndexFunc(v.questions, func(q api.Question) bool { return q.ID == v.selected })
	room = max(room, 1)
	first := max(at-room+1, 0)
	for _, q := range v.questions[first:min(first+room, len(v.questions))] {
		text := fmt.Sprintf("%s wants %s  (%s)", place(q.Project, q.Draft), netrule.Dest{Host: q.Host, Port: q.Port}, age(q.Asked, now))
		switch {
		case !q.Mine:
			rows = append(rows, row{dim, "  " + text + ", for its owner to answer"})
		case q.ID != v.selected:
			rows = append(rows, row{yellow, "  " + text})
		default:
			for part := range slices.Chunk([]rune(safetext.Line(text)), max(width-2, 1)) {
				rows = append(rows, row{selected, "> " + string(part)})
			}
		}
	}
	return rows
}

func (v *view) sessionRows(room int, now time.Time) []row {
	rows := []row{{}, {bold, fmt.Sprintf("Sessions (%d)", len(v.sessions))}}
	shown := v.sessions[max(len(v.sessions)-room, 0):]
	var placeWidth, humanWidth int
	for _, s := range shown {
		placeWidth, humanWidth = max(placeWidth, len(place(s.Project, s.Draft))), max(humanWidth, len(s.Human))
	}
	for _, s := range shown {
		rows = append(rows, row{plain, fmt.Sprintf("  %s  %-*s  %-*s  %4s  %s",
			s.ID, placeWidth, place(s.Project, s.Draft), humanWidth, s.Human, age(s.Started, now), cmp.Or(s.Command, "(shell)"))})
	}
	return rows
}

func (v *view) feedRows(room int) (rows []row) {
	if len(v.feed) == 0 {
		return []row{{dim, "  Connections appear here as they are made."}}
	}
	for _, h := range v.feed[max(len(v.feed)-room, 0):] {
		r := row{dim, "  " + h.text(v.project == "")}
		switch h.verdict {
		case journal.Allowed:
			r.style = green
		case journal.Refused:
			r.style = red
		}
		rows = append(rows, r)
	}
	return rows
}

func age(since, now time.Time) string {
	switch d := max(now.Sub(since), 0); {
	case d < 2*time.Minute:
		return fmt.Sprintf("%ds", d/time.Second)
	case d < 2*time.Hour:
		return fmt.Sprintf("%dm", d/time.Minute)
	default:
		return fmt.Sprintf("%dh", d/time.Hour)
	}
}
