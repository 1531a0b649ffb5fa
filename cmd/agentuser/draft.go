package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"agentuser/internal/client/render"
	"agentuser/internal/model/api"
	"agentuser/internal/model/change"
	"agentuser/internal/model/control"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/safepath"
)

func draftCommands(a *app) []*cobra.Command {
	cmd := parent("draft", "Review, apply or discard work done on a copy",
		draftListCommand(a), draftDiffCommand(a), draftApplyCommand(a), draftDiscardCommand(a))
	cmd.Long = `A draft is an instant copy of a project, made when it is first entered.
Nothing done in it reaches the project until the owner applies it.`
	cmd.Example = `  ssh agent-myproj+fix@localhost claude
  agentuser draft diff myproj fix
  agentuser draft apply myproj fix`
	return []*cobra.Command{cmd}
}

// completeDraft completes NAME DRAFT, and then paths.
func (a *app) completeDraft(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	switch len(args) {
	case 0:
		return a.completeProject(cmd, args, typed)
	case 1:
		names, _ := api.DraftNames.Call(cmd.Context(), a.client, args[0])
		return names, cobra.ShellCompDirectiveNoFileComp
	default:
		return nil, cobra.ShellCompDirectiveDefault
	}
}

func draftListCommand(a *app) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:               "list [NAME]",
		Aliases:           []string{"ls"},
		Short:             "List a project's drafts",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: a.completeProject,
		RunE: func(cmd *cobra.Command, args []string) error {
			project, _, err := a.locate(cmd.Context(), strings.Join(args, ""))
			if err != nil {
				return err
			}
			drafts, err := api.ListDrafts.Call(cmd.Context(), a.client, project)
			switch {
			case err != nil:
				return err
			case asJSON:
				return a.printJSON(drafts)
			case len(drafts) == 0:
				a.notef("%s has no drafts. Start one with: ssh agent-%s+DRAFT@localhost\n", project, project)
				return nil
			}
			rows := [][]string{{"DRAFT", "AGE", "SIZE", "CHANGED", "COMMITS", "SESSIONS"}}
			for _, d := range drafts {
				changed, commits := render.Plural(d.Changed, "file"), strconv.Itoa(d.Commits)
				if d.Problem != "" {
					changed, commits = "?", "?"
					a.notef("%s could not be compared: %s\n", d.Name, d.Problem)
				} else if d.Ignored > 0 {
					changed += fmt.Sprintf(", %d ignored", d.Ignored)
				}
				rows = append(rows, []string{d.Name, draftAge(time.Since(d.Created)), byteSize(d.Size), changed, commits, strconv.Itoa(d.Sessions)})
			}
			return a.printTable(rows)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func draftAge(age time.Duration) string {
	switch {
	case age >= 48*time.Hour:
		return fmt.Sprintf("%dd", age/(24*time.Hour))
	case age >= time.Hour:
		return fmt.Sprintf("%dh", age/time.Hour)
	case age >= time.Minute:
		return fmt.Sprintf("%dm", age/time.Minute)
	default:
		return fmt.Sprintf("%ds", max(age, 0)/time.Second)
	}
}

// draftPaths makes typed paths relative to a project. They start at the current
// folder if that is inside the project, and otherwise at its top.
func (a *app) draftPaths(ctx context.Context, project string, typed []string) ([]change.Path, error) {
	if len(typed) == 0 {
		return nil, nil
	}
	projects, err := api.List.Call(ctx, a.client, control.None{})
	i := slices.IndexFunc(projects, func(p api.Project) bool { return p.Name == project })
	if err != nil || i < 0 {
		return nil, cmp.Or(err, hint.Errorf("no such project: %s", project).Next("See your projects with: agentuser list"))
	}
	dir := projects[i].Dir
	here, _ := os.Readlink("/proc/self/cwd")
	if !safepath.Within(here, dir) {
		here = dir
	}
	var paths []change.Path
	whole := false
	for _, path := range typed {
		full := filepath.Clean(path)
		if !filepath.IsAbs(path) {
			full = filepath.Join(here, path)
		}
		if path == "" || !safepath.Within(full, dir) {
			return nil, hint.Errorf("%q is not in the project", path).Next("Give a path beneath %s.", dir)
		}
		whole = whole || full == dir
		paths = append(paths, change.Path(strings.TrimPrefix(full, dir+"/")))
	}
	if whole {
		return nil, nil
	}
	return paths, nil
}

func draftDiffCommand(a *app) *cobra.Command {
	var query change.DiffQuery
	var asJSON, noPager bool
	var color string
	cmd := &cobra.Command{
		Use:   "diff NAME DRAFT [PATH...]",
		Short: "Show how a draft differs from its project",
		Long: `Show how a draft differs from its project as that is now. Files that can run on
the owner's side come first. Files that git ignores are only counted.`,
		Args: cobra.MatchAll(cobra.MinimumNArgs(2), func(*cobra.Command, []string) error {
			if !slices.Contains([]string{"auto", "always", "never"}, color) {
				return fmt.Errorf("--color is auto, always or never, not %q", color)
			}
			return nil
		}),
		ValidArgsFunction: a.completeDraft,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			query.Project, query.Draft = args[0], args[1]
			if query.Paths, err = a.draftPaths(cmd.Context(), args[0], args[2:]); err != nil {
				return err
			}
			report, err := change.Diff(cmd.Context(), a.client, query)
			switch {
			case err != nil:
				return err
			case asJSON:
				return a.printJSON(report)
			case len(report.Changes)+len(report.Ignored)+len(report.Notes)+report.Commits.Count == 0:
				a.notef("No changes.\n")
				return nil
			}
			capable := isTerminal(a.out) && os.Getenv("TERM") != "dumb"
			opts := render.Options{Stat: query.NoPatches, Color: color == "always" || (color == "auto" && capable && os.Getenv("NO_COLOR") == "")}
			write := func(w io.Writer) error { return render.Write(w, report, opts) }
			if noPager || !capable {
				return write(a.out)
			}
			return a.page(cmd.Context(), write)
		},
	}
	cmd.Flags().BoolVar(&query.NoPatches, "stat", false, "show a line for each file instead of its text")
	cmd.Flags().BoolVar(&query.ShowIgnored, "ignored", false, "show the files that git ignores too")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().BoolVar(&noPager, "no-pager", false, "do not use $PAGER")
	cmd.Flags().StringVar(&color, "color", "auto", "colour the diff: auto, always or never")
	cmd.Flags().Lookup("color").NoOptDefVal = "always"
	return cmd
}

// page shows what write writes in $PAGER, or else in less if there is one.
func (a *app) page(ctx context.Context, write func(io.Writer) error) error {
	command, chosen := os.LookupEnv("PAGER")
	if _, err := exec.LookPath("less"); !chosen && err == nil {
		command = "less"
	}
	if command == "" {
		return write(a.out)
	}
	pager := exec.CommandContext(ctx, "/bin/sh", "-c", command)
	pager.Stdout, pager.Stderr = a.out, a.err
	pager.Env = append([]string{"LESS=FRX"}, os.Environ()...) // the user's own comes later, and wins
	in, err := pager.StdinPipe()
	if err == nil {
		err = pager.Start()
	}
	if err != nil {
		return err
	}
	// Ctrl-C is for the pager, which must not be left behind on the terminal.
	_, stop := signal.NotifyContext(ctx, os.Interrupt)
	defer stop()
	if err = write(in); errors.Is(err, syscall.EPIPE) {
		err = nil // the person has seen enough
	}
	_ = in.Close()
	if failure := pager.Wait(); failure != nil && pager.ProcessState.Exited() {
		return hint.Errorf("the pager %q failed: %w", command, failure).Next("Set PAGER, or use --no-pager.")
	}
	return err
}

func draftDiscardCommand(a *app) *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:               "discard NAME DRAFT",
		Aliases:           []string{"rm"},
		Short:             "Throw a draft away",
		Args:              cobra.ExactArgs(2),
		ValidArgsFunction: a.completeDraft,
		RunE: func(cmd *cobra.Command, args []string) error {
			name := api.DraftName{Project: args[0], Draft: args[1]}
			if !yes {
				if err := a.confirmDiscard(cmd.Context(), name); err != nil {
					return err
				}
			}
			if _, err := api.DiscardDraft.Call(cmd.Context(), a.client, name); err != nil {
				return err
			}
			a.printf("Discarded %s.\n", name.Draft)
			return nil
		},
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	return cmd
}

func (a *app) confirmDiscard(ctx context.Context, name api.DraftName) error {
	drafts, err := api.ListDrafts.Call(ctx, a.client, name.Project)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(drafts, func(d api.Draft) bool { return d.Name == name.Draft })
	if i < 0 {
		return hint.Errorf("no such draft: %s", name.Draft).Next("See the drafts with: agentuser draft list %s", name.Project)
	} else if drafts[i].Sessions > 0 {
		return hint.Errorf("the draft %s is in use", name.Draft).Next("End its sessions first. See them with: agentuser ps")
	}
	holds := "all that it holds"
	if d := drafts[i]; d.Problem == "" {
		holds = render.Plural(d.Changed+d.Ignored, "changed file") + " and " + render.Plural(d.Commits, "commit")
	}
	agreed, err := a.confirm(fmt.Sprintf("Discard the draft %s of %s, with %s?", name.Draft, name.Project, holds))
	if err == nil && !agreed {
		return errors.New("nothing was discarded")
	}
	return err
}
