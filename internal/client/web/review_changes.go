package web

import (
	"cmp"
	"slices"
	"strings"

	"agentuser/internal/client/render"
	"agentuser/internal/model/change"
	"agentuser/internal/sys/safetext"
	"agentuser/internal/sys/tree"
)

// How much of a diff a page gets. It says what is left out, and names the command that shows all.
const (
	maxFiles      = 2000
	maxPatchLines = 2000      // of one file
	maxPatchBytes = 128 << 10 // of one file
	maxPatches    = 4 << 20   // bytes, of all files together
)

// changesView is a diff as a page shows it.
type changesView struct {
	// Digest stands for all of the diff, also for what is not sent.
	Digest string `json:"digest"`
	Totals string `json:"totals"`
	// Command prints the whole diff in a terminal.
	Command string     `json:"command"`
	Files   []fileView `json:"files"`
	// Unlisted counts the changes past maxFiles.
	Unlisted  int            `json:"unlisted"`
	Commits   change.Commits `json:"commits"`
	Deletions []string       `json:"deletions"`
	Notes     []string       `json:"notes"`
	Offers    []offer        `json:"offers"`
}

// fileView is one change, whose Patch may be only the start.
type fileView struct {
	change.Change
	Name  string   `json:"name"`
	Facts []string `json:"facts"`
	// Cut counts the lines of the patch that are not sent.
	Cut int `json:"cut,omitempty"`
}

// viewOf takes a diff, and the words of the command that prints it.
func viewOf(diff change.Report, command ...string) changesView {
	changes := slices.SortedStableFunc(slices.Values(diff.Changes), func(a, b change.Change) int { return cmp.Compare(rank(a), rank(b)) })
	view := changesView{
		Digest: diff.Digest, Totals: render.Totals(changes), Command: "agentuser " + safetext.Shell(command...),
		Files: []fileView{}, Unlisted: max(len(changes)-maxFiles, 0), Commits: diff.Commits,
		Deletions: deletionsOf(diff), Notes: notesOf(diff), Offers: []offer{},
	}
	room := maxPatches
	for _, c := range changes[:len(changes)-view.Unlisted] {
		file := fileView{Change: c, Name: render.Name(c), Facts: render.Facts(c)}
		if c.Old.Kind != tree.File && c.New.Kind != tree.File { // a link's target is among the facts, and is no text
			c.Patch, file.Insertions, file.Deletions = "", 0, 0
		}
		file.Patch, file.Cut = startOf(c.Patch, min(room, maxPatchBytes))
		room -= len(file.Patch)
		view.Files = append(view.Files, file)
	}
	return view
}

// rank puts first what a reviewer must not miss.
func rank(c change.Change) int {
	return slices.Index([]bool{c.Runs, c.Conflict != "", c.LeftOut != "", c.Merged, true}, true)
}

// startOf returns the whole lines of a patch that fit in room, and counts the others.
func startOf(patch string, room int) (start string, cut int) {
	var length, lines int
	for line := range strings.Lines(patch) {
		if lines++; cut > 0 || lines > maxPatchLines || length+len(line) > room {
			cut++
		} else {
			length += len(line)
		}
	}
	return patch[:length], cut
}

func deletionsOf(diff change.Report) []string {
	return shortened(linesOf(render.Deletions(diff.IgnoredDeletions)))
}

// notesOf is what the command line prints beneath the patches.
func notesOf(diff change.Report) []string {
	var text strings.Builder
	rest := change.Report{Ignored: diff.Ignored, Git: diff.Git, LeftOut: diff.LeftOut, Notes: diff.Notes}
	_ = render.Write(&text, rest, render.Options{}) // a Builder does not fail
	return shortened(linesOf(text.String()))
}

func linesOf(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == '\n' })
}
