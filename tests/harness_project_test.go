package tests

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"agentuser/internal/sys/layout"
)

// A project is a folder in its owner's home, with a name of its own. Tests of
// different projects share one service, and may run in parallel.
type project struct {
	t     testing.TB
	name  string
	dir   string
	owner person
}

// newProject provisions a project of alice's, with further flags for provision.
func newProject(t testing.TB, flags ...string) *project {
	t.Helper()
	must(t, delegateCgroup())
	p := newFolder(t, alice)
	p.provision(flags...).ok()
	return p
}

// newFolder makes a project's folder, holding a README, and does not provision
// it. If it is provisioned when the test ends, it is deprovisioned.
func newFolder(t testing.TB, owner person) *project {
	t.Helper()
	name := unique("p")
	p := &project{t: t, name: name, dir: filepath.Join(owner.home(), name), owner: owner}
	p.write("README", "hello\n")
	t.Cleanup(func() {
		if t.Failed() {
			t.Log("the service's log ends:\n" + root.run(t, "tail", "-n", "15", layout.ServiceLog).stdout)
		}
		if _, err := os.Stat(layout.Policy(p.name)); err == nil {
			p.deprovision().ok()
		}
	})
	return p
}

func (p *project) provision(flags ...string) result {
	p.t.Helper()
	return root.agentuser(p.t, append([]string{"provision", p.name, "--dir", p.dir, "--owner", string(p.owner)}, flags...)...)
}

func (p *project) deprovision(flags ...string) result {
	p.t.Helper()
	return root.agentuser(p.t, append([]string{"deprovision", p.name, "--yes"}, flags...)...)
}

func (p *project) account() string { return layout.Account(p.name) }

// login is what follows ssh on the command line.
func (p *project) login() string { return p.account() + "@localhost" }

// draft is the same project, entered through the named draft.
func (p *project) draft(name string) *project {
	d := *p
	d.name += "+" + name
	return &d
}

// on is the same project, with failures reported to a subtest.
func (p *project) on(t testing.TB) *project {
	sub := *p
	sub.t = t
	return &sub
}

// ssh has the owner run a script in the sandbox, with the stock client.
func (p *project) ssh(script string) result {
	p.t.Helper()
	return p.sshCommand(p.owner, script).run()
}

// sshCommand prepares `ssh FLAGS agent-NAME@localhost SCRIPT`; an empty script asks for a shell.
func (p *project) sshCommand(who person, script string, flags ...string) *command {
	p.t.Helper()
	argv := slices.Concat([]string{"ssh"}, flags, []string{p.login()})
	if script != "" {
		argv = append(argv, script)
	}
	return who.command(p.t, argv...)
}

// sh has the owner run a script in the folder, outside the sandbox.
func (p *project) sh(script string) result {
	p.t.Helper()
	return p.owner.command(p.t, "bash", "-ec", script).in(p.dir).run()
}

// gitInit makes the folder a repository, with all that it holds committed on main.
func (p *project) gitInit() {
	p.t.Helper()
	p.sh(`git init -q -b main; git config user.name Owner; git config user.email owner@example.com; git add -A; git commit -qm first`).ok()
}

func (p *project) path(name string) string { return filepath.Join(p.dir, name) }

func (p *project) write(name, text string) {
	p.t.Helper()
	p.owner.write(p.t, p.path(name), text)
}

// setPolicy replaces the policy file, as an admin with an editor would.
func (p *project) setPolicy(toml string) {
	p.t.Helper()
	path := layout.Policy(p.name)
	must(p.t, os.WriteFile(path+"~", []byte(toml), 0o600))
	must(p.t, os.Rename(path+"~", path))
}
