package tests

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"agentuser/tests/workstation"
)

// Each command of the page must succeed, and print at least the lines that follow it.
func TestGettingStartedWorksAsWritten(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	page, err := os.ReadFile(workstation.Checkout() + "/docs/getting-started.md")
	must(t, err)
	steps := 0
	for _, block := range regexp.MustCompile("(?s)```console(\n.*?)\n```").FindAllStringSubmatch(string(page), -1) {
		for _, step := range strings.Split(block[1], "\n$ ")[1:] {
			lines := strings.Split(step, "\n")
			alice.command(t, "bash", "-c", lines[0]).in(alice.home()).run().ok().says(lines[1:]...)
			steps++
		}
	}
	if steps < 10 {
		t.Errorf("found only %d commands", steps)
	}
}
