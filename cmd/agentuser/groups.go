package main

import (
	"slices"

	"github.com/spf13/cobra"
)

type helpGroup struct {
	title    string
	commands []string
}

// helpGroups are the headings of --help, with the commands that people need most often first.
func helpGroups() []helpGroup {
	return []helpGroup{
		{"Every day", []string{"provision", "run", "report", "diff", "undo", "allow", "web"}},
		{"Sessions", []string{"ps", "attach", "stop", "forward", "watch", "status"}},
		{"Reviewing work", []string{"draft", "accept", "checkpoint", "log", "replay"}},
		{"What an agent may reach", []string{"show", "set", "edit", "policy", "revoke", "secret", "learn", "system"}},
		{"Projects and people", []string{"list", "share", "unshare", "ssh-config", "key", "deprovision"}},
		{"Administration", []string{"doctor", "audit", "transfer", "offboard", "setup", "serve", "uninstall"}},
	}
}

// addInGroups adds the commands to root, each under its heading and in helpGroups' order.
func addInGroups(root *cobra.Command, commands []*cobra.Command) {
	cobra.EnableCommandSorting = false
	place := map[string]int{}
	heading := map[string]string{}
	for _, group := range helpGroups() {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title + ":"})
		for _, name := range group.commands {
			place[name], heading[name] = len(place), group.title
		}
	}
	slices.SortFunc(commands, func(a, b *cobra.Command) int { return place[a.Name()] - place[b.Name()] })
	for _, cmd := range commands {
		cmd.GroupID = heading[cmd.Name()]
		root.AddCommand(cmd)
	}
}
