package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func readPage(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func pages(t *testing.T) []string {
	t.Helper()
	paths, _ := filepath.Glob("../../docs/*.md")
	if len(paths) == 0 {
		t.Fatal("found no manual")
	}
	return append(paths, "../../README.md")
}

func TestTheReferenceHasEveryCommandWithExactlyItsFlags(t *testing.T) {
	rows := strings.Split(readPage(t, "../../docs/commands.md"), "\n")
	var check func(*cobra.Command)
	check = func(cmd *cobra.Command) {
		for _, child := range cmd.Commands() {
			check(child)
		}
		if cmd.HasSubCommands() {
			return
		}
		name := regexp.MustCompile("`" + strings.TrimPrefix(cmd.CommandPath(), "agentuser ") + "[ `]")
		i := slices.IndexFunc(rows, func(row string) bool { return name.MatchString(strings.Split(row, " | ")[0]) && row[0] == '|' })
		if i < 0 {
			t.Errorf("%s is missing", cmd.CommandPath())
			return
		}
		var flags []string
		cmd.Flags().VisitAll(func(f *pflag.Flag) { flags = append(flags, "--"+f.Name) })
		if listed := regexp.MustCompile(`--[a-z-]+`).FindAllString(rows[i], -1); !slices.Equal(slices.Sorted(slices.Values(listed)), flags) {
			t.Errorf("%s has %v, and the page says %v", cmd.CommandPath(), flags, listed)
		}
	}
	check(newRoot(newApp()))
}

func TestEveryCommandLineInTheManualExists(t *testing.T) {
	line := regexp.MustCompile("(?m)(?:`|^ *|\\$ |\\| |\\$\\()(?:sudo )?agentuser ([a-z][^`#|<>)\n]*)")
	quoted := regexp.MustCompile(` '[^']*'`)
	for _, page := range pages(t) {
		for _, match := range line.FindAllStringSubmatch(readPage(t, page), -1) {
			words, _, _ := strings.Cut(quoted.ReplaceAllString(match[1], " VALUE"), " -- ")
			if prose := strings.Fields(words)[0]; prose == "refused" || prose == "lets" {
				continue
			}
			cmd, args, err := newRoot(newApp()).Find(strings.Fields(words))
			if err != nil {
				t.Errorf("%s: %q: %v", page, match[1], err)
				continue
			}
			for _, arg := range args {
				if name, ok := strings.CutPrefix(strings.Trim(arg, "[]"), "--"); ok && name != "" && name != "help" {
					if name, _, _ = strings.Cut(name, "="); cmd.Flags().Lookup(name) == nil {
						t.Errorf("%s: %s has no --%s", page, cmd.CommandPath(), name)
					}
				}
			}
		}
	}
}

func TestEveryLinkInTheManualLeadsSomewhere(t *testing.T) {
	link, punctuation := regexp.MustCompile(`\]\(([^)#:]*)(?:#([^)]+))?\)`), regexp.MustCompile(`[^\w -]`)
	for _, page := range pages(t) {
		for _, match := range link.FindAllStringSubmatch(readPage(t, page), -1) {
			target := page
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(page), match[1])
			}
			text, err := os.ReadFile(target)
			found := slices.ContainsFunc(strings.Split(string(text), "\n"), func(row string) bool {
				anchor := strings.ReplaceAll(strings.TrimSpace(punctuation.ReplaceAllString(strings.ToLower(row), "")), " ", "-")
				return strings.HasPrefix(row, "#") && anchor == match[2]
			})
			if err != nil || match[2] != "" && !found {
				t.Errorf("%s: %s leads nowhere", page, match[0])
			}
		}
	}
}
