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
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"agentuser/internal/client/decision"
	"agentuser/internal/client/render"
	"agentuser/internal/model/api"
	"agentuser/internal/model/change"
	"agentuser/internal/model/control"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/safepath"
)

// This file has what the commands for drafts and for checkpoints share.

// askAboutProject completes cmd, which takes [NAME] and --json. It makes one request about
// the project, and prints the answer as JSON or with show.
func askAboutProject[Answer any](a *app, cmd *cobra.Command, op control.Op[string, Answer], show func(project string, answer Answer) error) *cobra.Command {
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.Args, cmd.ValidArgsFunction = cobra.MaximumNArgs(1), a.completeProject
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		project, _, err := a.locate(cmd.Context(), strings.Join(args, ""))
		if err != nil {
			return err
		}
		answer, err := op.Call(cmd.Context(), a.client, project)
		if err != nil {
			return err
		} else if *asJSON {
			return a.printJSON(answer)
		}
		return show(project, answer)
	}
	return cmd
}

func (a *app) dialog() decision.Dialog {
	return decision.Dialog{Client: a.client, Printf: a.printf, Notef: a.notef}
}

// diffView is how a diff is shown.
type diffView struct {
	stat, asJSON, noPager bool
	color                 string
}

func (v *diffView) addFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&v.stat, "stat", false, "show a line for each file instead of its text")
	cmd.Flags().BoolVar(&v.asJSON, "json", false, "print JSON")
	cmd.Flags().BoolVar(&v.noPager, "no-pager", false, "do not use $PAGER")
	cmd.Flags().StringVar(&v.color, "color", "auto", "colour the diff: auto, always or never")
	cmd.Flags().Lookup("color").NoOptDefVal = "always"
}

func (v *diffView) check(*cobra.Command, []string) error {
	if !slices.Contains([]string{"auto", "always", "never"}, v.color) {
		return fmt.Errorf("--color is auto, always or never, not %q", v.color)
	}
	return nil
}

func (a *app) showDiff(ctx context.Context, report change.Report, v diffView) error {
	if v.asJSON {
		return a.printJSON(report)
	} else if !report.Differs() && len(report.Notes) == 0 {
		a.notef("No changes.\n")
	}
	capable := isTerminal(a.out) && os.Getenv("TERM") != "dumb"
	opts := render.Options{Stat: v.stat, Color: v.color == "always" || (v.color == "auto" && capable && os.Getenv("NO_COLOR") == "")}
	write := func(w io.Writer) error { return render.Write(w, report, opts) }
	if v.noPager || !capable || !report.Differs() {
		return write(a.out)
	}
	return a.page(ctx, write)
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

// projectPaths makes typed paths relative to a project. They start at the current
// folder if that is inside the project, and otherwise at its top.
func (a *app) projectPaths(ctx context.Context, project string, typed []string) ([]change.Path, error) {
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
