// Package sudo is the sudo command of a sandbox.
//
// It has no privilege and guards nothing. The namespace in which it becomes root belongs to the
// agent, so any process of the agent's may enter it. Go cannot do that, so Main executes
// nsenter, which executes this program again for Resume, which executes the command. All
// the while it is the process that the caller started, with its terminal and its parent.
//
// That is why there is no broker, which would have to relay the terminal, signals and limits, and would
// have root parse a command.
//
// There is no password, sudoers file, PAM or log, so the options about passwords are accepted and
// do nothing. The machine's own root has no id in the namespace, so /dev and /tmp appear to be
// nobody's.
package sudo

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"agentuser/internal/model/system"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/people"
	"agentuser/internal/sys/safetext"
)

// Called reports whether a program with this argv[0] is a sandbox's sudo.
func Called(name string) bool {
	if filepath.Base(name) != "sudo" {
		return false
	}
	_, err := os.Stat(system.Program)
	return err == nil
}

// Main is sudo with these arguments. It returns an exit status, unless the command has replaced the process.
func Main(args []string, version string) int { return report(start(args, version)) }

func report(err error) int {
	if err == nil {
		return 0
	}
	fmt.Fprintln(os.Stderr, "sudo:", safetext.Line(err.Error()))
	if next := hint.Of(err); next != "" {
		fmt.Fprintln(os.Stderr, safetext.Block(next))
	}
	return 1
}

func start(args []string, version string) error {
	o, err := parse(args)
	switch {
	case err != nil:
		return err
	case o.help:
		fmt.Print(help())
		return nil
	case o.version:
		fmt.Printf("Sudo version %s (agentuser)\n", version)
		return nil
	case !o.runs() && !o.list && !o.validate: // -k or -K
		return nil
	}
	groups, err := os.Getgroups()
	if err != nil {
		return err
	}
	ids := identity{UID: uint32(os.Getuid()), GID: uint32(os.Getgid())}
	for _, gid := range groups {
		ids.Groups = append(ids.Groups, uint32(gid))
	}
	r, err := newRequest(o, ids, os.Environ())
	if err != nil {
		return err
	}
	if os.Geteuid() == 0 {
		return r.carryOut()
	}
	g, err := askForGrant()
	switch {
	case err != nil:
		return err
	case g.owner != ids.UID:
		return hint.Errorf("%s is not in the sudoers file", r.caller.Name).Next("Only the agent and root may use sudo.")
	case o.validate, r.changesNothing():
		return r.carryOut()
	case g.entered:
		return hint.Errorf("a command that sudo has started as %s cannot use sudo again", r.caller.Name).
			Next("Run that step from the agent's own shell, or as root.")
	}
	return g.enter(ids, args)
}

// identity is the caller's.
type identity struct {
	UID, GID uint32
	Groups   []uint32
}

// request is one use of sudo.
type request struct {
	*options
	caller, target people.User
	env            variables // the caller's
	signals        string    // see restoreSignals
}

func newRequest(o *options, ids identity, env []string) (*request, error) {
	known, err := readAccounts()
	if err != nil {
		return nil, err
	}
	r := &request{options: o, env: variablesOf(env)}
	r.signals = r.env.takeNotes()
	if r.caller, err = known.user(byID(ids.UID)); err != nil {
		return nil, errors.New("you do not exist in the passwd database")
	}
	r.caller.GID, r.caller.Groups = ids.GID, ids.Groups
	r.target, err = known.target(o, r.caller)
	return r, err
}

// changesNothing reports whether the caller has the target's ids already.
func (r *request) changesNothing() bool {
	return r.caller.UID == r.target.UID && r.caller.GID == r.target.GID &&
		slices.Equal(slices.Sorted(slices.Values(r.caller.Groups)), slices.Sorted(slices.Values(r.target.Groups)))
}
