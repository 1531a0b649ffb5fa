package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"agentuser/internal/client/render"
	"agentuser/internal/model/job"
	"agentuser/internal/model/run"
	"agentuser/internal/sys/safetext"
)

func writeSession(s *screen, r Report) {
	where := r.Project
	if r.Draft != "" {
		where += ", draft " + r.Draft
	}
	s.line(fmt.Sprintf("%s in %s, by %s: %s", r.ID, where, r.Human, r.Command), "")
	started := r.Started.Local().Format("2006-01-02 15:04")
	switch {
	case r.Running:
		s.whole(fmt.Sprintf("started %s, still running after %s", started, duration(r.Seconds)))
	case r.Status == nil:
		s.whole("started " + started)
	default:
		s.whole(fmt.Sprintf("started %s, ended after %s with status %d", started, duration(r.Seconds), *r.Status))
	}
	if r.Reason != "" {
		s.whole(r.Reason)
	}
	if u := r.Usage; u != nil {
		s.whole(fmt.Sprintf("used %s of CPU time, and %s in its largest process", duration(u.CPUSeconds), render.Size(u.PeakMemory)))
	}
	if len(r.Beside) > 0 {
		s.whole(fmt.Sprintf("its files and hosts include the work of %s open beside it", render.Plural(len(r.Beside), "session")))
	}
}

func duration(seconds float64) string {
	d := time.Duration(seconds * float64(time.Second))
	switch {
	case d >= time.Hour:
		return fmt.Sprintf("%d h %d min", d/time.Hour, d%time.Hour/time.Minute)
	case d >= time.Minute:
		return fmt.Sprintf("%d min %d s", d/time.Minute, d%time.Minute/time.Second)
	}
	return fmt.Sprintf("%.1f s", seconds)
}

func writeAttention(s *screen, r Report) {
	for _, limit := range r.Limits {
		s.whole(limit)
	}
	some(s, r.Risky, 5, len(r.Risky), func(risk run.Risk) {
		s.line("can run on the owner's side: "+risk.Path, " ("+risk.What+")")
	})
	some(s, r.Waiting, 4, len(r.Waiting), func(path string) { s.line("waits for accept: "+path, "") })
	if c := r.Changes; c != nil {
		deleted := slices.DeleteFunc(slices.Clone(c.Files), func(f run.File) bool { return f.Fate != run.Deleted })
		ignored := len(slices.DeleteFunc(slices.Clone(deleted), func(f run.File) bool { return !f.Ignored }))
		some(s, deleted, 5, c.Deleted+ignored, func(f run.File) {
			if f.Ignored {
				s.line("deleted: "+f.Path, " (git ignores it)")
			} else {
				s.line("deleted: "+f.Path, "")
			}
		})
	}
	some(s, r.Pushes, 5, len(r.Pushes), func(p run.Push) { s.line("pushed: "+describePush(p), "") })
}

func describePush(p run.Push) string {
	ref := strings.TrimPrefix(p.Ref, "refs/heads/")
	switch {
	case p.New == "":
		return fmt.Sprintf("deleted %s at %s", ref, p.Repository)
	case p.Old == "":
		return fmt.Sprintf("created %s at %s", ref, p.Repository)
	}
	return fmt.Sprintf("moved %s from %.7s to %.7s at %s", ref, p.Old, p.New, p.Repository)
}

func writeFiles(s *screen, r Report) {
	c := r.Changes
	if c == nil {
		s.whole("not known: " + r.NoChanges)
		return
	}
	var counts []string
	for _, count := range []struct {
		n    int
		fate run.Fate
	}{{c.Added, run.Added}, {c.Modified, run.Modified}, {c.Renamed, run.Renamed}, {c.Deleted, run.Deleted}} {
		if count.n > 0 {
			counts = append(counts, fmt.Sprint(count.n, " ", count.fate))
		}
	}
	summary := cmp.Or(strings.Join(counts, ", "), "none changed") + lineCounts(c.Insertions, c.Deletions)
	if c.Ignored > 0 {
		summary += fmt.Sprintf(", besides %d that git ignores", c.Ignored)
	}
	if c.Incomplete {
		summary += ", and more that were not counted"
	}
	if s.whole(summary); c.WholeDraft {
		s.whole("these include the draft's earlier sessions")
	}
	files := slices.DeleteFunc(slices.Clone(c.Files), func(f run.File) bool { return f.Fate == run.Deleted || f.Ignored })
	slices.SortStableFunc(files, func(a, b run.File) int { return cmp.Compare(b.Insertions+b.Deletions, a.Insertions+a.Deletions) })
	some(s, files, 5, c.Added+c.Modified+c.Renamed, func(f run.File) {
		if f.Fate == run.Renamed {
			f.Path = f.From + " to " + f.Path
		}
		s.line(fmt.Sprintf("%s: %s", f.Fate, f.Path), lineCounts(f.Insertions, f.Deletions))
	})
}

func lineCounts(insertions, deletions int) string {
	if insertions+deletions == 0 {
		return ""
	}
	return fmt.Sprintf(" (+%d -%d)", insertions, deletions)
}

func writeCommits(s *screen, r Report) {
	if r.Changes == nil {
		return
	}
	some(s, r.Changes.Commits, 5, r.Changes.CommitCount, func(c run.Commit) {
		var branch string
		if c.Branch != "" {
			branch = " (" + safetext.Clip(c.Branch, 30) + ")"
		}
		s.line(fmt.Sprintf("%.7s %s", c.ID, c.Subject), branch)
	})
}

func writeRefusals(s *screen, r Report) {
	some(s, r.Refusals, 5, len(r.Refusals), func(refusal run.Refusal) {
		s.line(refusal.What, ": "+refusal.Why+times(refusal.Count))
		if refusal.Remedy != "" {
			s.whole("  to allow it: " + refusal.Remedy)
		}
	})
}

func times(n int) string {
	if n < 2 {
		return ""
	}
	return fmt.Sprintf(" (%d times)", n)
}

func writeHosts(s *screen, r Report) {
	hosts := slices.SortedStableFunc(slices.Values(r.Hosts), run.MostSentFirst)
	some(s, hosts, 6, len(hosts), func(h run.Host) {
		name := h.Host
		if h.Port != 443 {
			name = job.Destination{Host: h.Host, Port: h.Port}.HostPort()
		}
		s.line(name, fmt.Sprintf(": sent %s, received %s", render.Size(h.Sent), render.Size(h.Received)))
	})
	if r.Incomplete {
		s.whole("not all is listed: see " + safetext.Shell("agentuser", "log", r.Project))
	} else if len(hosts) == 0 {
		s.whole("none reached")
	}
}

// commandLines is how many commands get a line of their own, and commandNames how many others are named.
const commandLines, commandNames = 10, 16

func writeCommands(s *screen, r Report) {
	c := r.Commands
	if c.Total == 0 {
		s.whole("none is in the log")
		return
	}
	summary := render.Plural(c.Total, "program") + " started"
	if c.Skipped > 0 {
		summary += fmt.Sprintf(", and %d more that the log had no room for", c.Skipped)
	}
	s.whole(summary)

	var lines, rest []Command
	most := s.most(commandLines)
	for _, command := range c.Folded {
		if command.Minor && len(c.Folded) > most {
			rest = append(rest, command)
		} else {
			lines = append(lines, command)
		}
	}
	if lines = fitted(lines, most); len(lines) > most { // those that have started the most keep their lines
		least := slices.SortedStableFunc(slices.Values(lines), func(a, b Command) int { return cmp.Compare(b.Started, a.Started) })[most:]
		lines = slices.DeleteFunc(lines, func(command Command) bool { return slices.Contains(least, command) })
		rest = append(least, rest...)
	}
	for _, command := range lines {
		s.line(command.Line, command.note())
	}
	writeNames(s, merged(rest, func(string) bool { return true }))
}

func (c Command) note() string {
	var notes []string
	if c.Varied && c.Times > 1 {
		notes = append(notes, fmt.Sprintf("and %d like it", c.Times-1))
	} else if c.Times > 1 {
		notes = append(notes, fmt.Sprintf("%d times", c.Times))
	}
	if c.Started > 0 {
		notes = append(notes, fmt.Sprintf("started %d more", c.Started))
	}
	if notes == nil {
		return ""
	}
	return "  (" + strings.Join(notes, ", ") + ")"
}

// writeNames names the commands that have no line.
func writeNames(s *screen, commands []Command) {
	var names []string
	for i, c := range commands {
		if i == commandNames {
			names = append(names, fmt.Sprintf("and %d more", len(commands)-i))
			break
		}
		if names = append(names, safetext.Line(safetext.Clip(c.Name, 30))); c.Times > 1 {
			names[i] += fmt.Sprintf(" ×%d", c.Times)
		}
	}
	if names != nil {
		names[0] = "also: " + names[0]
		s.list(names)
	}
}

func writeOutput(s *screen, r Report) {
	for _, line := range r.Output[max(len(r.Output)-s.most(5), 0):] {
		s.line("| "+line, "")
	}
}

func writeNext(s *screen, r Report) {
	next := func(words ...string) { s.whole("agentuser " + safetext.Shell(words...)) }
	unchanged := r.Changes != nil && r.Changes.Added+r.Changes.Modified+r.Changes.Renamed+r.Changes.Deleted+r.Changes.Ignored+r.Changes.CommitCount == 0
	switch {
	case unchanged:
	case r.Draft != "" && r.Changes != nil:
		next("draft", "diff", r.Project, r.Draft)
		next("draft", "apply", r.Project, r.Draft)
	case r.Draft == "" && r.Checkpoint != "":
		next("diff", r.Project, "--since", r.Checkpoint)
		if !r.Running { // an undo waits for the session's end
			next("undo", r.Project, "--to", r.Checkpoint)
		}
	}
	if len(r.Waiting) > 0 && r.Draft == "" {
		next("accept", r.Project)
	}
	if r.Running {
		next("stop", r.ID)
	}
	if r.Replay {
		next("replay", r.ID)
	}
	if r.Commands.Total > 0 {
		next("log", r.Project, "--kind", "exec", "--session", r.ID)
	}
}
