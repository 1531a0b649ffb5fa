package web

import (
	"fmt"
	"strings"
	"testing"

	"agentuser/internal/model/change"
	"agentuser/internal/sys/tree"
)

func TestAViewKeepsToItsLimitsAndLeavesOutNoRisk(t *testing.T) {
	t.Parallel()
	const lines = 300
	patch := strings.Repeat("+"+strings.Repeat("x", 1000)+"\n", lines)
	var diff change.Report
	for i := range maxFiles + 5 {
		diff.Changes = append(diff.Changes, change.Change{Path: change.Path(fmt.Sprint(i)), New: change.Side{Kind: tree.File}, Patch: patch})
	}
	diff.Changes[maxFiles+1].Conflict, diff.Changes[maxFiles+4].Runs = "edited", true

	view := viewOf(diff)
	if len(view.Files) != maxFiles || view.Unlisted != 5 || !strings.HasPrefix(view.Totals, "2005 files") {
		t.Fatalf("%d listed, %d not: %s", len(view.Files), view.Unlisted, view.Totals)
	}
	if first, second := view.Files[0], view.Files[1]; !first.Runs || second.Conflict == "" || first.Patch == "" || second.Patch == "" {
		t.Errorf("%s and %s come first", first.Name, second.Name)
	}
	var sent int
	for _, file := range view.Files {
		if sent += len(file.Patch); len(file.Patch) > maxPatchBytes || strings.Count(file.Patch, "\n")+file.Cut != lines {
			t.Fatalf("%s has %d bytes, and %d lines are said to be cut", file.Name, len(file.Patch), file.Cut)
		}
	}
	if sent > maxPatches {
		t.Errorf("%d bytes of patches are sent", sent)
	}
}
