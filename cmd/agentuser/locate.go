package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"agentuser/internal/model/api"
	"agentuser/internal/model/control"
	"agentuser/internal/sys/aclgrant"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/safepath"
	"agentuser/internal/sys/safetext"
)

// locate returns the project called name, or if name is empty the one that
// holds the current folder. subdir is the current folder relative to the
// project, or "" when it lies outside.
func (a *app) locate(ctx context.Context, name string) (project, subdir string, err error) {
	projects, err := a.projectsAround(ctx, name != "")
	if err != nil {
		return "", "", err
	}
	if name != "" {
		projects = slices.DeleteFunc(projects, func(p api.Project) bool { return p.Name != name })
	}
	project, subdir = projectHere(projects)
	if project = cmp.Or(project, name); project == "" {
		return "", "", a.whyNoneHere(ctx)
	}
	return project, subdir, nil
}

// projectsAround returns at least those of the caller's projects that hold the current folder.
// It lists them all if the service cannot pick them out, or finds none where one is needed.
func (a *app) projectsAround(ctx context.Context, noneWillDo bool) (projects []api.Project, err error) {
	located, err := control.Locate.Call(ctx, a.client, currentFolder())
	if err != nil || len(located) == 0 && !noneWillDo {
		return api.List.Call(ctx, a.client, control.None{})
	}
	for _, p := range located {
		projects = append(projects, api.Project{Name: p.Name, Dir: p.Dir})
	}
	return projects, nil
}

// currentFolder has no links in it, as a record's has none.
func currentFolder() string {
	here, _ := os.Readlink("/proc/self/cwd") // one that is unknown is in no project
	return here
}

// projectHere finds the project that holds the current folder, if there is one.
func projectHere(projects []api.Project) (project, subdir string) {
	here := currentFolder()
	for _, p := range projects {
		if safepath.Within(here, p.Dir) {
			return p.Name, strings.TrimPrefix(here[len(p.Dir):], "/")
		}
	}
	return "", ""
}

var errNoneHere = errors.New("the current folder is in none of your projects")

// checkNoMoveHere fails if a project's folder has moved to or from where the current
// folder is. The path then says nothing of which project is meant.
func (a *app) checkNoMoveHere(ctx context.Context) error {
	projects, err := a.survey(ctx, api.Surveying{All: true})
	here := currentFolder()
	for _, p := range projects {
		if m := p.Moved; m != nil && !m.Git && (safepath.Within(here, m.From) || m.To != "" && safepath.Within(here, m.To)) {
			return m.Err(p.Name)
		}
	}
	return err
}

// whyNoneHere explains why no project holds the current folder: it may be one that has moved.
func (a *app) whyNoneHere(ctx context.Context) error {
	if err := a.checkNoMoveHere(ctx); err != nil {
		return err
	}
	return hint.Errorf("%w", errNoneHere).Next("Name one from `agentuser list`, or make this folder one with: sudo agentuser provision")
}

// survey lists the caller's projects, and says which have moved. The service loses track of
// a folder that goes to another filesystem, but the current one may have the agent's ACL entry.
func (a *app) survey(ctx context.Context, look api.Surveying) ([]api.Project, error) {
	projects, err := api.Survey.Call(ctx, a.client, look)
	for _, p := range projects {
		if p.Moved != nil && !p.Moved.Git && p.Moved.To == "" {
			p.Moved.To = aclgrant.Top(currentFolder(), p.UID)
		}
	}
	return projects, err
}

// movedWarnings says which of the projects have moved, and how to mend them.
func movedWarnings(projects []api.Project) (warnings []string) {
	for _, p := range projects {
		if p.Moved != nil {
			warnings = append(warnings, fmt.Sprintf("%v. %s", p.Moved.Err(p.Name), p.Moved.Remedy(p.Name)))
		}
	}
	return warnings
}

// takeProject reads the arguments of a command of the form "[NAME] ARG...", which
// needs at least `least` of them after NAME. It returns the project and those others.
//
// If there are no more than `least` words, NAME was left out, and the project is
// the one that holds the current folder. Otherwise the first word is NAME, unless
// it names none of the caller's projects and isArg knows it for an ARG of that project.
// isArg is nil for a command with a fixed number of arguments. It must say no to what
// could be a mistyped NAME, so that no command acts on the wrong project.
func (a *app) takeProject(cmd *cobra.Command, args []string, least int, isArg func(project, word string) bool) (project string, rest []string, err error) {
	spare := len(args) > least
	if spare && isArg == nil {
		return args[0], args[1:], nil
	}
	projects, err := api.List.Call(cmd.Context(), a.client, control.None{})
	if err != nil {
		return "", nil, err
	}
	here, _ := projectHere(projects)
	named := len(args) > 0 && slices.ContainsFunc(projects, func(p api.Project) bool { return p.Name == args[0] })
	switch {
	case spare && (named || !isArg(here, args[0])):
		return args[0], args[1:], nil
	case named:
		next := "Usage: " + cmd.UseLine()
		if here != "" {
			next += "\nIf you do not mean the project, write NAME too: " + cmd.CommandPath() + " " + here + " ..."
		}
		return "", nil, usageError{hint.Errorf("something is missing after the project's name, %s", args[0]).Next("%s", next)}
	case here != "":
		return here, args, a.checkNoMoveHere(cmd.Context())
	}
	if err = a.whyNoneHere(cmd.Context()); errors.Is(err, errNoneHere) {
		err = usageError{err}
	}
	return "", nil, err
}

// completeProject completes a command's first argument with the caller's projects.
func (a *app) completeProject(cmd *cobra.Command, args []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
	var names []cobra.Completion
	if len(args) == 0 {
		projects, _ := api.List.Call(cmd.Context(), a.client, control.None{})
		for _, p := range projects {
			names = append(names, cobra.CompletionWithDesc(p.Name, safetext.Line(p.Dir)))
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

// completeAfterProject completes "[NAME] ARG...". complete gets the project and the ARGs so far.
func (a *app) completeAfterProject(complete func(cmd *cobra.Command, project string, args []string) ([]cobra.Completion, cobra.ShellCompDirective)) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		names, directive := a.completeProject(cmd, args, typed)
		project, rest, err := a.takeProject(cmd, args, 0, func(string, string) bool { return true })
		if err != nil {
			return names, directive
		}
		words, directive := complete(cmd, project, rest)
		return append(words, names...), directive
	}
}
