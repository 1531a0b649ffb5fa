package logwriter

import (
	"fmt"
	"strings"

	"agentuser/internal/model/job"
	"agentuser/internal/model/journal"
	"agentuser/internal/model/netreason"
	"agentuser/internal/model/run"
	"agentuser/internal/sys/plural"
)

// maxRefusals bounds those that a session's summary names.
const maxRefusals = 10

// summary returns the lines that end a terminal session: what it was refused, and what it has changed.
func (ts *tallies) summary(stream journal.Stream, order job.TallyOrder) []string {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t := ts.get(stream, order.Session)
	r, counted := run.Run{Network: t.Network}, !order.Compared
	if order.Compared {
		if file := ts.openFile(stream, order.Session+job.ChangesFile); file != nil {
			r.Changes, counted, _ = run.ReadChanges(file) // the report says why they are not known
		}
	}
	if !counted {
		r.Changes = nil
	}
	t.findings.AddChanges(r.Changes)
	r.Risky, r.Waiting = t.findings.Risky, t.findings.Waiting

	lines, see := refused(r.Refusals, stream.Project), "see: agentuser report "+order.Session
	switch done := deeds(r); {
	case done != "":
		return append(lines, done, see)
	case !counted:
		return append(lines, "its changes are still being counted; "+see)
	}
	return lines
}

// refused says what was refused, and what would permit it.
func refused(all []run.Refusal, project string) (lines []string) {
	for _, r := range all[:min(len(all), maxRefusals)] {
		line := fmt.Sprintf("refused %s: %s", r.What, r.Why)
		if netreason.Reason(r.Reason) == netreason.Unreachable {
			line = fmt.Sprintf("could not reach %s: %s", r.What, r.Why)
		}
		if r.Remedy != "" {
			line += ". Permit it with: " + r.Remedy
		}
		lines = append(lines, line)
	}
	if len(all) > maxRefusals {
		lines = append(lines, "more were refused. See them with: agentuser log "+project)
	}
	return lines
}

// deeds says in one line what a session has changed, and is empty if that is nothing.
func deeds(r run.Run) string {
	var done []string
	if c := r.Changes; c != nil {
		if files := c.Added + c.Modified + c.Renamed + c.Deleted; files > 0 {
			done = append(done, fmt.Sprintf("%s changed (+%d -%d)", plural.Of(files, "file", "files"), c.Insertions, c.Deletions))
		} else if c.Ignored > 0 {
			done = append(done, plural.Of(c.Ignored, "file", "files")+" changed that git ignores")
		}
		if c.CommitCount > 0 {
			done = append(done, plural.Of(c.CommitCount, "commit", "commits"))
		}
	}
	if len(r.Pushes) > 0 {
		done = append(done, plural.Of(len(r.Pushes), "push", "pushes"))
	}
	line := strings.Join(done, ", ")
	if concerns := r.Concerns(); concerns > 0 {
		line = strings.TrimPrefix(line+"; "+plural.Of(concerns, "thing needs", "things need")+" a look", "; ")
	}
	return line
}
