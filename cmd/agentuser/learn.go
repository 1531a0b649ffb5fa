package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"agentuser/internal/client/learn"
	"agentuser/internal/model/api"
	"agentuser/internal/model/control"
	"agentuser/internal/model/settings"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/osthread"
	"agentuser/internal/sys/people"
	"agentuser/internal/sys/safetext"
)

// shownWithheld is how many of the things that learn does not propose it lists.
const shownWithheld = 15

func learnCommands(a *app) []*cobra.Command {
	return []*cobra.Command{{
		Use:   "learn [NAME] -- CMD...",
		Short: "Run a command, and propose the policy change that it needs",
		Long: `Run a command in its sandbox, under strace, and propose the paths and hosts that it missed.
Only what the owner confirms at a terminal is added to the policy. Keys and folders of
credentials are never proposed. The exit status is 0 whatever the command's was.`,
		Example: "  agentuser learn myproj -- make test",
		Args: func(cmd *cobra.Command, args []string) error {
			_, argv, err := splitAtDash(cmd, args)
			if err == nil && len(argv) == 0 {
				return hint.Errorf("name the command to learn from").Next("For example: agentuser learn myproj -- make test")
			}
			return err
		},
		ValidArgsFunction: a.completeProject,
		RunE: func(cmd *cobra.Command, args []string) error {
			name, argv, _ := splitAtDash(cmd, args)
			return a.learn(cmd.Context(), name, argv)
		},
	}}
}

func (a *app) learn(ctx context.Context, name string, argv []string) error {
	name, subdir, err := a.locate(ctx, name)
	if err != nil {
		return err
	}
	project, err := settings.Show.Call(ctx, a.client, name)
	if err != nil {
		return err
	}
	seen, status, err := a.observe(ctx, project.Project, subdir, argv)
	if err != nil {
		return err
	}
	place := learn.Place{Project: project}
	if status == learn.StatusNotFound && !strings.Contains(argv[0], "/") {
		place.Program, _ = exec.LookPath(argv[0])
	}
	proposal, err := a.propose(ctx, seen, place)
	if err != nil {
		return err
	}
	if err := a.printProposal(proposal, status); err != nil || len(proposal.Changes) == 0 {
		return err
	}
	switch {
	case !project.Manage:
		a.notef("Nothing was changed: only the owner, %s, can change the policy.\n", project.Owner)
	case !isTerminal(a.in):
		a.notef("Nothing was changed. Run this at a terminal to confirm each entry, or use: agentuser edit %s\n", name)
	default:
		return a.applyConfirmed(ctx, name, proposal.Changes)
	}
	return nil
}

func (a *app) observe(ctx context.Context, project api.Project, subdir string, argv []string) (seen learn.Observation, status int, err error) {
	observer, err := learn.Observe(ctx, a.client, project.Name, filepath.Join(project.Dir, subdir))
	if err != nil {
		return seen, 0, err
	}
	defer observer.Close()
	end, err := a.runSession(ctx, control.Launch{Project: project.Name, Dir: subdir, Argv: control.Words(observer.Wrap(argv)...)})
	if err != nil {
		return seen, 0, err
	}
	seen, err = observer.Finish(end.ID)
	return seen, end.Status, err
}

// propose looks at files as the caller, except that root looks as the owner.
func (a *app) propose(ctx context.Context, seen learn.Observation, place learn.Place) (proposal learn.Proposal, err error) {
	owner, err := people.ByName(ctx, place.Project.Owner)
	if err != nil {
		return proposal, err
	}
	projects, err := api.List.Call(ctx, a.client, control.None{})
	if err != nil {
		return proposal, err
	}
	place.Home = filepath.Clean(owner.Home)
	for _, other := range projects {
		if other.Name != place.Project.Name {
			place.Others = append(place.Others, other.Dir)
		}
	}
	if os.Geteuid() != 0 {
		return learn.Propose(seen, place), nil
	}
	err = osthread.AsUser(owner, func() error {
		proposal = learn.Propose(seen, place)
		return nil
	})
	return proposal, err
}

func (a *app) printProposal(proposal learn.Proposal, status int) error {
	if len(proposal.Changes) == 0 {
		a.printf("\nThe command ended with status %d, and there is nothing to propose.\n", status)
	} else {
		a.printf("\nThe command ended with status %d. Proposed:\n", status)
	}
	var rows [][]string
	for _, change := range proposal.Changes {
		rows = append(rows, []string{"", string(change.Key), change.Value, change.Why})
	}
	if err := a.printTable(rows); err != nil {
		return err
	}
	if len(proposal.Withheld) > 0 {
		a.printf("Missed, but not proposed:\n")
	}
	for i, withheld := range proposal.Withheld {
		if i == shownWithheld {
			a.printf("  and %d more\n", len(proposal.Withheld)-i)
			break
		}
		a.printf("  %s\n", safetext.Line(withheld.What+" "+withheld.Why))
	}
	if proposal.Incomplete {
		a.printf("There was more than one run can take in.\n")
	}
	return nil
}

func (a *app) applyConfirmed(ctx context.Context, project string, proposed []learn.Change) error {
	// What was typed for the command, or what it made the terminal send, is no answer.
	_ = unix.IoctlSetInt(int(a.in.Fd()), unix.TCFLSH, unix.TCIFLUSH)
	var confirmed []learn.Change
	for _, change := range proposed {
		yes, err := a.confirm(fmt.Sprintf("Add %s to %s?", safetext.Line(change.Value), change.Key))
		if err != nil {
			return err
		} else if yes {
			confirmed = append(confirmed, change)
		}
	}
	if len(confirmed) == 0 {
		a.printf("Nothing was changed.\n")
		return nil
	}
	file, err := settings.GetPolicy.Call(ctx, a.client, project)
	if err != nil {
		return err
	}
	text, err := learn.Edit(file, confirmed)
	if err != nil {
		return err
	}
	if _, err := settings.PutPolicy.Call(ctx, a.client, settings.PolicyEdit{Project: project, Old: file.Text, New: text, Learned: true}); err != nil {
		return err
	}
	a.printf("Changed the policy. If the command now gets further and misses more, learn again.\n")
	return nil
}
