package main

import (
	"slices"
	"strings"
	"testing"
)

func TestHelpListsEveryCommandInItsGroupAndTheEverydayOnesFirst(t *testing.T) {
	root := newRoot(newApp())
	var want, got []string
	for _, group := range helpGroups() {
		want = append(want, group.commands...)
	}
	for _, cmd := range root.Commands() {
		got = append(got, cmd.Name())
	}
	if !slices.Equal(got, want) {
		t.Errorf("the commands are %v, and the groups name %v", got, want)
	}
	if sections := strings.Split(root.UsageString(), "\n\n"); !strings.HasPrefix(sections[2], "Every day:\n  provision ") {
		t.Errorf("after the examples comes:\n%s", sections[2])
	}
}
