package tests

import (
	"regexp"
	"strings"
	"testing"
)

// The help must still have each line of testdata/release/commands.txt. The list is also
// compared with the release's own binary, so newer names do not belong in it.
func TestReleaseCommandsAndFlagsRemain(t *testing.T) {
	t.Parallel()
	keepsPromises(t, "commands.txt", func(t *testing.T) []string { return commandsInHelp(t, "agentuser") })
}

// flagInHelp matches a flag's shorthand, its name, and the name of its value.
var flagInHelp = regexp.MustCompile(`^ +(?:(-\w), )?(--[\w-]+)( \S+)?`)

// commandsInHelp lists a command, its aliases and its flags, and the same for
// every command beneath it, as --help gives them.
func commandsInHelp(t *testing.T, command string) []string {
	t.Helper()
	help := bob.run(t, append(strings.Fields(command), "--help")...).says("Usage:\n  " + command).text()
	_, help, _ = strings.Cut(help, "Usage:\n")
	found := []string{command}
	for section := range strings.SplitSeq(help, "\n\n") {
		heading, body, _ := strings.Cut(section, ":\n")
		if strings.HasPrefix(heading, " ") || heading == "Examples" {
			continue
		}
		for line := range strings.SplitSeq(body, "\n") {
			switch {
			case line == "":
			case heading == "Aliases":
				for _, alias := range strings.Split(line, ", ")[1:] {
					found = append(found, command+", also called "+alias)
				}
			case strings.HasSuffix(heading, "Flags"):
				found = append(found, flagSpellings(command, line)...)
			default:
				found = append(found, commandsInHelp(t, command+" "+strings.Fields(line)[0])...)
			}
		}
	}
	return found
}

// flagSpellings gives a shorthand a line of its own, so that a flag may gain one.
func flagSpellings(command, helpLine string) []string {
	match := flagInHelp.FindStringSubmatch(helpLine)
	if match == nil {
		return nil
	}
	shorthand, flag := match[1], command+" "+match[2]
	if strings.Contains(match[3], "[=") {
		flag += "[=VALUE]"
	} else if match[3] != "" {
		flag += " VALUE"
	}
	if shorthand == "" {
		return []string{flag}
	}
	return []string{flag, flag + ", also called " + shorthand}
}
