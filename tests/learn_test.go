package tests

import (
	"strings"
	"testing"

	"agentuser/internal/sys/layout"
)

// learnProject belongs to someone new, who has data and keys outside it.
func learnProject(t *testing.T) *project {
	t.Helper()
	p := newFolder(t, newPerson(t))
	p.owner.sh(t, `mkdir data other out .ssh; for n in a b c d; do echo $n >data/$n; done; echo o >other/o
		echo key >.ssh/id_ed25519; echo key >data.pem`).ok()
	p.provision().ok()
	return p
}

func learnCommand(p *project, who person, script string) *command {
	return who.command(p.t, "agentuser", "learn", p.name, "--", "sh", "-c", script)
}

func learnPolicy(p *project) string { return root.run(p.t, "cat", layout.Policy(p.name)).ok().stdout }

func TestLearnAppliesOnlyWhatTheOwnerConfirms(t *testing.T) {
	t.Parallel()
	p, host := learnProject(t), newHost(t, nil)
	p.setPolicy("# my comment\n")
	wanted := "cat ../data/a ../data/b ../data/c && echo new >../out/new && curl -fsS https://" + host.name
	p.ssh(wanted).fails("No such file")

	term := learnCommand(p, p.owner, strings.ReplaceAll(wanted, "&&", ";")+"; cat ../other/o ../none").terminal()
	for _, step := range [][2]string{
		{"~/out to files.write", "y"}, {"~/data to files.read", "y"}, {"~/other/o to files.read", "n"}, {host.name + " to network.allow", "y"},
	} {
		if skipped := term.expect("Add " + step[0] + "? [y/N] "); strings.Contains(skipped, "[y/N]") {
			t.Fatalf("an extra question: %s", skipped)
		}
		term.send(step[1] + "\n")
	}
	term.wait().ok().says("Changed the policy")

	p.ssh(wanted).prints("a\nb\nc\nhello from " + host.name)
	p.ssh("cat ../other/o").fails("No such file")
	p.owner.run(t, "cat", "out/new").prints("new")
	if text := learnPolicy(p); !strings.Contains(text, "# my comment") || !strings.Contains(text, "@claude") {
		t.Errorf("the comment or the default hosts are lost:\n%s", text)
	}
	p.owner.agentuser(t, "log", p.name, "--json").ok().says(`"action":"learn"`)
	learnCommand(p, p.owner, wanted).run().ok().says("status 0", "nothing to propose")
}

func TestLearnNeverProposesCredentials(t *testing.T) {
	t.Parallel()
	p := learnProject(t)
	out := learnCommand(p, p.owner, "ln -s ../.ssh docs; cat ../.ssh/id_ed25519 docs/id_ed25519 ../data.pem ../other/o; ls ../.ssh; echo >>../.bashrc").run().ok()
	proposed, withheld, _ := strings.Cut(out.stdout, "not proposed")
	out.require(strings.Count(proposed, "files.") == 1 && strings.Contains(proposed, "~/other/o"), "only the harmless file proposed")
	for _, path := range []string{"~/.ssh/id_ed25519", "~/data.pem", "~/.bashrc"} {
		out.require(strings.Contains(withheld, path), "%s withheld", path)
	}
}

func TestLearnChangesNothingUnasked(t *testing.T) {
	t.Parallel()
	p, host := learnProject(t), newHost(t, nil)
	p.owner.agentuser(t, "share", p.name, string(bob)).ok()
	before, script := learnPolicy(p), "cat ../other/o; curl -s http://"+host.name
	learnCommand(p, p.owner, script).input("y\ny\n").run().ok().says("~/other/o", "Nothing was changed")
	learnCommand(p, root, script).run().ok().says("~/other/o", "Nothing was changed")
	learnCommand(p, bob, script).terminal().wait().ok().says("network.allow", "only the owner").lacks("[y/N]", "~/other/o")
	learnCommand(p, carol, script).run().fails(p.name)

	// Input that was meant for the command answers no question.
	term := learnCommand(p, p.owner, "cat ../other/o; echo ready; read line").terminal()
	term.expect("ready")
	term.send("\ny\ny\n")
	term.expect("[y/N]")
	term.send("\n")
	term.wait().ok().says("Nothing was changed")
	if after := learnPolicy(p); after != before {
		t.Errorf("the policy became:\n%s", after)
	}
	p.ssh("ls -A /tmp").prints("")
}

func TestLearnFindsAProgramOnTheOwnersPath(t *testing.T) {
	t.Parallel()
	p := learnProject(t)
	p.owner.sh(t, `mkdir -p sdk/bin sdk/lib; echo built >sdk/lib/word
		echo 'cat "$(dirname "$0")/../lib/word"' | sed '1i#!/bin/sh' >sdk/bin/build; chmod +x sdk/bin/build`).ok()
	p.ssh("build").exits(127)
	term := p.owner.command(t, "sh", "-c", `PATH=$PATH:$HOME/sdk/bin exec agentuser learn -- build`).in(p.dir).terminal()
	for _, question := range []string{"Add ~/sdk to files.read?", "Add ~/sdk/bin to session.path?"} {
		term.expect(question)
		term.send("y\n")
	}
	term.wait().ok()
	p.ssh("build").prints("built")
}

func TestLearnReportsAfterCtrlCAndEscapesNames(t *testing.T) {
	t.Parallel()
	p := learnProject(t)
	p.owner.write(t, p.owner.home()+"/other/a\x1b[2Jb", "")
	term := learnCommand(p, p.owner, `cat "../other/$(printf 'a\033[2Jb')" 2>/dev/null; echo ready; exec sleep 600`).terminal()
	term.expect("ready")
	term.send("\x03")
	term.wait().ok().says("status 130", `a\x1b[2Jb`).lacks("\x1b[2J")
}
