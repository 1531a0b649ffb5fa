// Package sshcheck makes a login with a person's own ssh, configuration and
// shell, for `agentuser doctor`, and finds out what is in the way if it fails.
//
// It runs the person's programs, so it must run as that person.
package sshcheck

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"sort"
	"strings"

	"agentuser/internal/model/api"
	"agentuser/internal/model/control"
	"agentuser/internal/model/sshlogin"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/distro"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/people"
	"agentuser/internal/sys/safepath"
	"agentuser/internal/sys/task"
)

// includeCure puts the drop-in before the person's own settings. It holds only for projects' logins.
const includeCure = "Make this the first line of ~/.ssh/config: Include " + layout.SSHDropIn

// Handler must be given to child.Main. The job starts with no variables, and
// takes those of a new login.
func Handler() child.Handler {
	return task.Handler(sshlogin.Check, func(ctx context.Context, _ *task.Call, folder string) (sshlogin.Checked, error) {
		me, err := people.ByUID(ctx, uint32(os.Getuid()))
		if err != nil {
			return sshlogin.Checked{}, err
		}
		for name, value := range map[string]string{
			"HOME": me.Home, "USER": me.Name, "LOGNAME": me.Name, "SHELL": cmp.Or(me.Shell, "/bin/sh"), "PATH": "/usr/local/bin:/usr/bin:/bin",
		} {
			if err := os.Setenv(name, value); err != nil {
				return sshlogin.Checked{}, err
			}
		}
		return Run(ctx, folder)
	})
}

// Run is sshlogin.Check in this process.
func Run(ctx context.Context, folder string) (checked sshlogin.Checked, err error) {
	me, err := people.ByUID(ctx, uint32(os.Getuid()))
	if err != nil {
		return checked, err
	}
	var c client
	if c.program, err = exec.LookPath("ssh"); err != nil {
		return checked, hint.Errorf("there is no ssh on your PATH").Next("%s", distro.Install(distro.SSHClient))
	}
	if c.user, err = chooseUser(ctx, me, folder); err != nil {
		return checked, err
	}
	settings, values, err := c.configuration(ctx)
	if err != nil {
		return checked, err
	}
	// A login that would go astray is not made: it could reach another machine, or another's session.
	if err := cmp.Or(c.checkRoute(settings), c.checkControlPath(ctx, settings, values["controlpath"])); err != nil {
		return checked, err
	}
	if err := c.try(ctx); err != nil {
		return checked, c.explain(ctx, settings, err)
	}
	return sshlogin.Checked{Person: me.Name, Login: c.login(), Drawback: hint.Pack(checkTerminal(settings))}, nil
}

// chooseUser prefers the folder's project, then one of the person's own. Root is
// a member of every project, and does not pick somebody else's.
func chooseUser(ctx context.Context, me people.User, folder string) (string, error) {
	projects, err := api.List.Call(ctx, api.Dial(), control.None{})
	if err != nil {
		return "", err
	}
	for _, suits := range []func(api.Project) bool{
		func(p api.Project) bool { return safepath.Within(folder, p.Dir) },
		func(p api.Project) bool { return p.Owner == me.Name },
		func(api.Project) bool { return me.UID != 0 },
	} {
		if i := slices.IndexFunc(projects, suits); i >= 0 {
			return projects[i].Account, nil
		}
	}
	return sshlogin.Probe, nil
}

func ours(s setting) bool { return s.file == layout.SSHDropIn }

// checkRoute finds out whether ssh would run the drop-in's proxy.
func (c client) checkRoute(settings []setting) error {
	proxy, found := first(slices.DeleteFunc(slices.Clone(settings), func(s setting) bool { return !ours(s) }), "proxycommand")
	if !found {
		return hint.Errorf("for %s, %s takes nothing from the drop-in", c.login(), c.program).Next(includeCure)
	}
	if route, _ := first(settings, "proxycommand", "proxyjump"); route.value != proxy.value {
		return hint.Errorf("%v, takes %s away from the service", route, c.login()).Next(includeCure)
	}
	return nil
}

// checkControlPath refuses one that is the same whoever logs in. A command for one
// project would run in another, or outside any sandbox on a connection to sshd.
func (c client) checkControlPath(ctx context.Context, settings []setting, path string) error {
	s, found := first(settings, "controlpath")
	if !found || path == "" || strings.Contains(s.value, "%r") || strings.Contains(s.value, "%C") {
		return nil
	}
	c.user += "+other"
	if _, values, err := c.configuration(ctx); err != nil || values["controlpath"] != path {
		return err
	}
	return hint.Errorf("%v, gives all logins to localhost one connection, so a command could run in the wrong account", s).
		Next("Put the login's name, %%r, into that path.")
}

// checkTerminal looks for a setting that would overrule the drop-in's RequestTTY.
func checkTerminal(settings []setting) error {
	s, found := first(settings[:slices.IndexFunc(settings, ours)], "requesttty")
	if !found || slices.Contains([]string{"yes", "true", "force"}, strings.ToLower(s.value)) {
		return nil
	}
	return hint.Errorf("%v, leaves an agent without a terminal unless you type ssh -t", s).Next(includeCure)
}

// explain finds the cause of a failed login by trying it with less.
func (c client) explain(ctx context.Context, settings []setting, failure error) error {
	failure = fmt.Errorf("ssh %s fails: %w", c.login(), failure)
	if c.tryOnly(ctx, nil) != nil {
		return c.explainWithoutSettings(ctx, failure)
	}
	var culprits, cures []string
	for c.tryOnly(ctx, settings) != nil && ctx.Err() == nil && len(settings) > 0 {
		// All of them together are known to fail, so the last needs no trial.
		culprit := settings[sort.Search(len(settings)-1, func(i int) bool { return c.tryOnly(ctx, settings[:i+1]) != nil })]
		culprits = append(culprits, culprit.String())
		if cure := cureFor(culprit, settings); !slices.Contains(cures, cure) {
			cures = append(cures, cure)
		}
		settings = slices.DeleteFunc(slices.Clone(settings), func(s setting) bool { return s == culprit })
	}
	if len(culprits) == 0 {
		return hint.Errorf("%w", failure).Next("See how far it gets with: ssh -v %s true", c.login())
	}
	return hint.Errorf("in the way: %s; %w", strings.Join(culprits, "; "), failure).Next("%s", strings.Join(cures, "; "))
}

func cureFor(culprit setting, settings []setting) string {
	if slices.ContainsFunc(settings, func(s setting) bool { return ours(s) && s.keyword == culprit.keyword }) {
		return includeCure
	}
	return fmt.Sprintf("Correct line %d, or move it to a block that leaves localhost out, such as: Host * !localhost", culprit.line)
}

// explainWithoutSettings tells the shell's faults from those of the service and the project.
func (c client) explainWithoutSettings(ctx context.Context, failure error) error {
	shell := cmp.Or(os.Getenv("SHELL"), "/bin/sh")
	c.env = []string{"SHELL=/bin/sh", "BASH_ENV="}
	if c.tryOnly(ctx, nil) == nil {
		return hint.Errorf("your shell, %s, is in the way; %w", shell, failure).
			Next("ssh starts its proxy with `%s -c`. Keep what your start-up files print or run to interactive shells.", shell)
	}
	user := c.user
	if c.user = sshlogin.Probe; user != c.user && c.tryOnly(ctx, nil) == nil {
		return hint.Errorf("%w", failure).Next("ssh reaches the service, so the fault is the project's. See: agentuser log %s", strings.TrimPrefix(user, layout.AccountPrefix))
	}
	return hint.Errorf("%w", failure).Next("Run: sudo agentuser setup")
}
