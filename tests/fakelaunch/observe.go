package fakelaunch

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"

	"agentuser/internal/model/api"
	"agentuser/internal/model/journal"
	"agentuser/internal/model/logfile"
	"agentuser/internal/model/record"
	"agentuser/internal/sys/layout"
)

// CheckAlive fails the test unless the session's command still answers.
func CheckAlive(t testing.TB, session *api.Session) {
	t.Helper()
	const line = "still there\n"
	_, _ = io.WriteString(session.Stdin, line) // the read reports it
	echo := make([]byte, len(line))
	if _, err := io.ReadFull(session.Stdout, echo); err != nil || string(echo) != line {
		t.Errorf("session %s answered %q, %v", session.ID, echo, err)
	}
}

// Exit tells the session's command to end with status.
func Exit(session *api.Session, status int) {
	fmt.Fprintln(session.Stdin, "exit", status)
}

// Logged returns the entries about sessions in a project's log that have the action, in order.
func Logged(t testing.TB, p *record.Project, action string) (entries []journal.Entry) {
	t.Helper()
	stream := journal.Of(p.Name, p.UID)
	names, err := journal.Names(layout.LogDir, func(other journal.Stream) bool { return other == stream })
	if err != nil {
		t.Fatal(err)
	}
	for _, segment := range logfile.Streams(names)[stream] {
		data, err := os.ReadFile(filepath.Join(layout.LogDir, stream.Segment(segment)))
		if err != nil {
			t.Fatal(err)
		}
		for line := range bytes.Lines(data) {
			line, whole := bytes.CutSuffix(line, []byte("\n"))
			if !whole {
				break // it is being written
			}
			e, err := logfile.Unseal(line)
			if err != nil {
				t.Fatal(err)
			}
			if e.Kind == journal.Session && e.Action == action {
				entries = append(entries, e)
			}
		}
	}
	return entries
}
