package tests

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"agentuser/internal/admin/audit"
	"agentuser/internal/admin/ranges"
	"agentuser/internal/model/system"
	"agentuser/internal/root/store"
	"agentuser/internal/sys/layout"
)

// reserveRange gives the project its range without a session, and returns the first id.
func (p *project) reserveRange() uint32 {
	p.t.Helper()
	stored, err := store.Load(p.name)
	must(p.t, err)
	ids, err := ranges.Ledger().Reserve(p.t.Context(), ranges.Holder(stored), system.RangeSize)
	must(p.t, err)
	return ids.First
}

// litter fills a folder with all that a root of the range can leave, and that is hard to remove.
func litter(t testing.TB, dir string, id uint32) {
	t.Helper()
	root.sh(t, `umask 077; mkdir -p "$1/litter"; cd "$1/litter"; mkdir -p closed sticky $(printf 'd/%.0s' $(seq 300)); echo s3cret >closed/f; touch sticky/f
		mknod whiteout c 0 0; cp /bin/true tool; ln -s /etc link; chown -hR $2:$2 .; chmod 6755 tool; chmod 1777 sticky; chmod 0 closed`, dir, fmt.Sprint(id)).ok()
}

// strayAs starts a process with that uid, outside any sandbox.
func strayAs(t testing.TB, id uint32) *process {
	t.Helper()
	stray := root.command(t, "setpriv", "--reuid", fmt.Sprint(id), "sh", "-c", "echo ready; exec sleep 600").in("/").start()
	stray.expect("ready")
	return stray
}

func TestDeprovisionRemovesAllOfARangeAndNothingOfOthers(t *testing.T) {
	t.Parallel()
	p, other := newProject(t), newProject(t)
	p.draft("d").ssh("true").ok()
	first, others := p.reserveRange(), other.reserveRange()
	for _, dir := range []string{layout.System(p.name, ""), layout.System(p.name, "d"), layout.Tmp(p.name, "d"), layout.Home(p.name)} {
		litter(t, dir, first+5)
	}
	own := []*process{strayAs(t, first), strayAs(t, first+system.RangeSize-1)}
	foreign := []*process{strayAs(t, others), strayAs(t, first+1000)}
	root.sh(t, `useradd -r -l -N -u $1 $2`, fmt.Sprint(first+1000), unique("late")).ok()

	p.deprovision("--dry-run").ok().says("installed with sudo is deleted")
	other.deprovision("--dry-run").ok().lacks("sudo is deleted")
	p.deprovision().ok()
	p.wantGone()
	for i := range own {
		own[i].wait()
		if !foreign[i].running() {
			t.Errorf("somebody else's process %d was ended", i)
		}
	}
	p.provision().ok()
	if again := p.reserveRange(); again == first {
		t.Errorf("a namesake got the ids from %d again", again)
	}
}

func TestAKeptHomeLosesTheRangesIDsAndInstallsAreNotKept(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	first := p.reserveRange()
	litter(t, layout.Home(p.name), first)
	litter(t, layout.System(p.name, ""), first)
	p.deprovision("--keep-home").ok()
	root.run(t, "test", "!", "-e", layout.Systems(p.name)).ok()
	p.provision().ok().says("was kept")
	p.ssh(`find ~/litter/tool ~/litter/link ! -user $(id -u) -o -perm -4000; echo checked`).prints("checked")
}

func TestDiscardingADraftRemovesOnlyItsOwnInstalls(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	first := p.reserveRange()
	litter(t, layout.System(p.name, ""), first)
	for _, name := range []string{"kept", "gone"} {
		p.draft(name).ssh("true").ok()
		litter(t, layout.System(p.name, name), first)
		litter(t, layout.Tmp(p.name, name), first)
	}
	alice.agentuser(t, "draft", "discard", p.name, "gone", "--yes").ok()
	root.run(t, "ls", layout.Systems(p.name)).prints("system+\nsystem+kept")
	root.agentuser(t, "audit", p.name).ok().says("No findings")
}

func TestTransferDropsInstallsAndEndsTheRangesProcesses(t *testing.T) {
	t.Parallel()
	leaver, heir := newPerson(t), newPerson(t)
	p := newFolder(t, leaver)
	p.provision().ok()
	p.draft("work").ssh("echo new >new").ok()
	p.setPolicy("[session]\nsudo = true\ncontainers = true\n")
	first := p.reserveRange()
	litter(t, layout.System(p.name, ""), first)
	litter(t, layout.System(p.name, "work"), first)
	stray := strayAs(t, first+70)

	root.agentuser(t, "transfer", p.name, string(heir), "--dry-run").ok().says("what sudo has installed", "session.sudo", "session.containers")
	root.agentuser(t, "offboard", string(leaver), "--to", string(heir), "--yes").ok()
	stray.wait()
	root.run(t, "test", "!", "-e", layout.Systems(p.name)).ok()
	report, r := auditReport(t, p.name)
	r.ok().require(!report.Inventory[0].Sudo && !report.Inventory[0].Containers, "both to be off for the new owner")
}

func TestAuditKnowsRanges(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	const critical, warning = audit.Critical, audit.Warning
	p, plain, removed := newProject(t), newProject(t), newProject(t)
	p.draft("d").ssh("true").ok()
	root.agentuser(t, "audit").ok().lacks("ROOT INSIDE")
	first, retired := p.reserveRange(), removed.reserveRange()
	removed.deprovision().ok()
	p.setPolicy("[session]\nsudo = true\ncontainers = true\n")
	for _, dir := range []string{layout.System(p.name, ""), layout.System(p.name, "d"), layout.Tmp(p.name, "d"), layout.Home(p.name), layout.Copies(p.name)} {
		litter(t, dir, first)
	}
	root.agentuser(t, "audit", "--deep").ok().says("ROOT INSIDE", "sudo,containers", fmt.Sprintf("%d-%d", first, first+system.RangeSize-1), "No findings")
	report, r := auditReport(t, p.name)
	item := report.Inventory[0]
	r.require(item.Sudo && item.Containers && item.IDs != nil && *item.IDs == audit.IDs{First: first, Last: first + system.RangeSize - 1}, "its powers and ids")
	root.agentuser(t, "audit", plain.name, "--json").ok().says(`"sudo": false`, `"containers": false`, `"ids": null`)

	variables := []string{fmt.Sprint("R=", first+33), fmt.Sprint("OLD=", retired), "S=" + layout.Systems(p.name), "OTHER=" + plain.dir}
	const start = ` sleep 600 >/dev/null 2>&1 & echo $! >/root/pid; until grep -q sleep /proc/$!/comm; do sleep 0.01; done`
	for _, d := range []drift{
		{"process", `setpriv --reuid $R` + start, "process", "in the range of " + p.account(), critical, `kill $(cat /root/pid)`},
		{"orphan", `setpriv --reuid $OLD` + start, "process", "in the range of the removed " + removed.account(), critical, `kill $(cat /root/pid)`},
		{"subuid", `usermod -v $R-$R bob; touch /srv/bobs; chown $R /srv/bobs`, "id-range", "bob has", critical, `usermod -V $R-$R bob; rm /srv/bobs`},
		{"user", `useradd -r -l -N -u $R late`, "id-range", "the user late", critical, `userdel late`},
		{"group", `groupadd -g $R late`, "id-range", "the group late", critical, `groupdel late`},
		{"login.defs", `cp /etc/login.defs /root; echo SUB_UID_MAX 4000000000 >>/etc/login.defs`, "id-range", "SUB_UID_MAX", warning, `cp /root/login.defs /etc`},
		{"open folder", `chmod 755 $S/..`, "file-mode", layout.SystemsDir, critical, ""},
		{"folder of the range", `chown $R $S`, "file-mode", layout.Systems(p.name), critical, ""},
		{"removed project", `mkdir $S/../ghost`, "leftover", "ghost", warning, `rmdir $S/../ghost`},
		{"removed draft", `mkdir $S/system+ghost`, "leftover", "system+ghost", warning, `rmdir $S/system+ghost`},
		{"lost range", `cp ` + layout.Ledger + ` /root; sed -i '/ 65536$/d' ` + layout.Ledger, "ledger", "its ids are not in", warning, `cp /root/ledger ` + layout.Ledger},
		{"file elsewhere", `touch /srv/f; chown $R /srv/f`, "stray-file", "in the range of " + p.account(), warning, `rm /srv/f`},
		{"file in a project", `touch $OTHER/f; chown $OLD $OTHER/f`, "stray-file", plain.path("f"), warning, `rm $OTHER/f`},
	} {
		t.Run(d.name, func(t *testing.T) {
			root.command(t, "bash", "-ec", d.plant).env(variables...).run().ok()
			flags := []string{"--fix"}
			if strings.Contains(d.plant, "/srv") {
				flags = append(flags, "--deep")
			}
			report, r := auditReport(t, flags...)
			all := slices.Concat(report.Findings, report.Fixed)
			r.require(len(all) == 1 && hasFinding(all, d.check, d.says) && all[0].Severity == d.severity, "only %s about %q, as %s", d.check, d.says, d.severity)
			r.require((len(report.Fixed) == 1) == (d.undo == ""), "a repair just where there is one")
			root.command(t, "bash", "-ec", d.undo).env(variables...).run().ok()
			eventually(t, "a clean audit", func() bool { report, _ = auditReport(t); return len(report.Findings) == 0 })
		})
	}

	stray := strayAs(t, first)
	root.agentuser(t, "uninstall", "--yes").ok()
	stray.wait()
	root.run(t, "test", "!", "-e", layout.SystemsDir).ok()
	root.run(t, "grep", "-c", " 65536$", layout.Ledger).prints("2")
}

func TestDiskLimitCountsWhatSudoWrites(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]string{
		"layer":                 "mkdir -m 0 /opt/closed; " + limitWriter + " >/opt/closed/big",
		"deleted in the layer":  "exec 3>/opt/big; rm /opt/big; " + limitWriter + " >&3",
		"deleted in /tmp":       "exec 3>/tmp/big; rm /tmp/big; " + limitWriter + " >&3",
		"deleted in the mirror": "exec 3>$1/big; rm $1/big; " + limitWriter + " >&3",
	} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t)
			p.setPolicy("[session]\nsudo = true\n[limits]\ndisk = \"60MiB\"\n")
			p.ssh(`sudo sh -c 'exec 3>$1/small; rm $1/small; for i in $(seq 18); do head -c 2M /dev/zero; sleep 0.1; done >&3' sh ~`).ok()
			p.ssh("exec sudo sh -c '"+script+"' sh ~").fails("was stopped", "its disk limit is 60 MiB")
		})
	}
}

func TestASessionWithSudoPassesAnAuditAndGoesWithItsProject(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	p := newProject(t)
	p.setPolicy("[session]\nsudo = true\n")
	const work = `sudo sh -ec 'touch made $1/made /opt/made /run/made; mkdir -m 0 /tmp/closed /srv/closed; rm /usr/bin/yes' sh ~ && `
	p.draft("d").ssh(work + "true").ok()
	alice.agentuser(t, "draft", "diff", p.name, "d").ok().says("made")
	running := p.sshCommand(alice, work+"sudo -u nobody sh -c 'echo ready; sleep 600'").start()
	running.expect("ready")
	root.agentuser(t, "audit", "--deep").ok().says("sudo", fmt.Sprint(system.FirstID), "No findings")
	alice.agentuser(t, "draft", "discard", p.name, "d", "--yes").ok()
	alice.agentuser(t, "run", p.name, "--rm", "--", "sudo", "touch", "/opt/once").ok()
	root.run(t, "ls", layout.Systems(p.name)).prints("system+")

	alice.agentuser(t, "stop", p.name).ok()
	running.wait().fails("stopped by")
	root.run(t, "pgrep", "-u", fmt.Sprint(system.FirstID+65534)).exits(1)
	ids := fmt.Sprintf("%d-%[1]d", system.FirstID+9)
	root.run(t, "usermod", "--add-subuids", ids, "bob").ok()
	p.ssh("sudo true").fails("bob has "+ids, "Give bob other ids")
	root.run(t, "usermod", "--del-subuids", ids, "bob").ok()
	p.ssh("sudo test -e /opt/made").ok()

	p.deprovision().ok()
	p.wantGone()
	root.agentuser(t, "audit", "--deep").ok().says("No findings")
}
