//go:build stress

package tests

import (
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// A life is one ssh session on a terminal, which is brought to a step and held
// there by stopping a process that it needs next.
type life struct {
	t       *testing.T
	p       *project
	client  *process
	keeper  int
	stopped int // the process that holds the session, or 0
}

// A stage is how far the command has come.
type stage int

const (
	notStarted stage = iota
	started
	exited
)

// A lifeStep is a point in a session's life.
type lifeStep struct {
	name  string
	stage stage
	// victims are the kinds of process that exist there, besides those that always do.
	victims string
	reach   func(*life)
}

func lifeSteps() []lifeStep {
	return []lifeStep{
		{"planning", notStarted, "keeper log net guard plan", (*life).holdPlan},
		{"assigning", notStarted, "keeper", func(l *life) {
			l.p.dismissKeeper()
			awaitProcessEnd(l.t, l.keeper)
			l.keeper = l.find("spare")
			l.hold(l.keeper)
			l.login()
			l.find("spare") // the next one starts when this one has been taken
		}},
		{"connecting", notStarted, "keeper log net guard tty bwrap init", func(l *life) { l.holdStart("net") }},
		{"covering", notStarted, "keeper log net guard tty bwrap init", func(l *life) { l.holdStart("guard") }},
		{"running", started, "keeper log net guard tty bwrap init", func(l *life) {
			l.login()
			l.client.expect("ready")
		}},
		{"checking", exited, "keeper log net guard", func(l *life) { l.holdEnd("guard") }},
		{"reporting", exited, "keeper log net guard", func(l *life) { l.holdEnd("net") }},
		{"discarding", exited, "keeper log net guard draft-leave", func(l *life) {
			for l.stopped == 0 {
				l.client = alice.command(l.t, "agentuser", "run", l.p.name, "--rm", "--", "sh", "-c", lifeScript).start()
				l.client.expect("ready")
				l.client.send("\n")
				l.hold(spotChild(l.keeper, "draft-leave", l.client.running))
			}
		}},
		{"idle", exited, "keeper log net guard waiting-bwrap waiting-init", func(l *life) {
			l.login()
			l.client.expect("ready")
			l.client.send("\n")
			l.client.wait()
		}},
	}
}

const (
	hidingPolicy = "[files]\nhide = ['.env']\n"
	lifeScript   = "cat .env; echo ready; read -r _; exit 7"
)

func (l *life) login() { l.client = l.p.sshCommand(alice, lifeScript, "-tt").start() }

// hold stops a process, unless it has just ended.
func (l *life) hold(pid int) {
	if pid == 0 || syscall.Kill(pid, syscall.SIGSTOP) != nil {
		return
	}
	l.t.Cleanup(func() {
		if processKind(pid) != "" {
			_ = syscall.Kill(pid, syscall.SIGCONT)
		}
	})
	eventually(l.t, "the process to stop", func() bool {
		if strings.HasPrefix(processStatus(pid, "State"), "T") {
			l.stopped = pid
		}
		return l.stopped != 0 || processKind(pid) == ""
	})
}

func (l *life) holdStart(kind string) {
	l.hold(l.find(kind))
	l.login()
	l.find("init")
}

func (l *life) holdEnd(kind string) {
	l.login()
	l.client.expect("ready")
	sandbox := l.find("bwrap")
	l.hold(l.find(kind))
	l.client.send("\n")
	awaitProcessEnd(l.t, sandbox)
}

// holdPlan logs in until it has caught the helper that makes the plan, which lives for milliseconds.
func (l *life) holdPlan() {
	for {
		l.p.dismissKeeper()                                          // or the monitor would plan as soon as the policy changes
		l.p.setPolicy(hidingPolicy + "# " + unique("change") + "\n") // a plan is remembered
		l.login()
		l.hold(spotChild(runningMonitor(l.t), "plan", func() bool { return l.client.running() && l.client.stdout.String() == "" }))
		if l.stopped != 0 {
			l.keeper = l.p.keeper()
			return
		}
		l.client.send("\n")
		l.client.wait().exits(7)
	}
}

// spotChild looks for a child or a grandchild without a pause, for as long as hope holds.
func spotChild(parent int, kind string, hope func() bool) int {
	for hope() {
		for _, process := range serviceProcesses() {
			if process.kind == kind && (process.parent == parent || processStatus(process.parent, "PPid") == strconv.Itoa(parent)) {
				return process.pid
			}
		}
	}
	return 0
}

// find returns the process of that kind which serves the session.
func (l *life) find(kind string) int {
	l.t.Helper()
	monitor := runningMonitor(l.t)
	switch kind {
	case "monitor":
		return monitor
	case "keeper":
		return l.keeper
	case "spare":
		var spares []int
		eventually(l.t, "a spare keeper", func() bool {
			// The other keepers have a filter, or are held before they start one.
			spares = slices.DeleteFunc(childrenOfKind(monitor, "keep"), func(pid int) bool {
				return pid == l.stopped || len(childrenOfKind(pid, "net")) > 0
			})
			return len(spares) == 1
		})
		return spares[0]
	case "gate", "disk", "plan":
		return onlyChild(l.t, monitor, kind)
	case "waiting-init":
		return onlyChild(l.t, l.find("waiting-bwrap"), kind)
	case "init":
		return onlyChild(l.t, l.find("bwrap"), kind)
	}
	return onlyChild(l.t, l.keeper, kind)
}

// wantOutcome judges what the client saw.
func (s lifeStep) wantOutcome(victim string, r result) {
	r.t.Helper()
	r.lacks("s3cret")
	overSSH := s.name != "discarding"
	switch {
	case s.name == "idle" || victim == "spare" || victim == "disk" || victim == "gate" && !overSSH:
		r.exits(7)
	case victim == "bwrap" && s.stage == started: // it only waits for init, which follows the keeper
		r.exits(7)
	case victim == "gate":
		r.exits(255)
	case s.stage == notStarted && (r.status != 7 || victim == "init"):
		// The start may be refused, but then it says why.
		r.require(r.status != 0 && r.status != 7, "a failure")
		r.require(strings.Contains(r.stdout+r.stderr, "agentuser: ") || victim == "monitor" && r.status == 255, "a reason")
	case s.stage == notStarted:
	case victim == "keeper":
		r.require(r.status != 0 && r.status != 7, "a failure").says("agentuser: ")
	case s.stage == started && victim == "guard":
		r.exits(137).says("could not be kept covered: the helper that guards")
	case s.stage == started && victim == "tty":
		r.exits(137).says("agentuser: the helper that")
	case victim == "init":
		r.exits(137)
	case victim == "guard" && s.name == "checking":
		r.exits(7).says("were not checked")
	default:
		r.exits(7)
	}
}

// Each kind of process is killed at each step of a session's life, and another project's
// session must go on.
func TestStressEachProcessKilledAtEachStep(t *testing.T) {
	for _, s := range lifeSteps() {
		t.Run(s.name, func(t *testing.T) {
			if !alone(t) {
				return
			}
			p, other := newFolder(t, alice), newProject(t)
			p.write(".env", "s3cret\n")
			p.gitInit()
			p.provision().ok()
			p.setPolicy(hidingPolicy)
			check := watchFootprint(t, p, other)
			for victim := range strings.FieldsSeq(s.victims + " disk spare monitor gate") {
				t.Log("killing:", victim)
				bystander := alice.command(t, "agentuser", "run", other.name, "--", "sh", "-c", lifeScript).start()
				bystander.expect("ready")
				s.wantOutcome(victim, s.kill(t, p, victim))
				bystander.send("\n")
				bystander.wait().exits(7).lacks("agentuser")
				awaitLoggedEnds(t, p)
				if victim == "spare" { // it is replaced when a login needs it
					p.dismissKeeper()
				}
				check()
			}
		})
	}
}

// kill takes a session to the step, kills the victim, and lets the session end.
func (s lifeStep) kill(t *testing.T, p *project, victim string) result {
	t.Helper()
	l := &life{t: t, p: p, keeper: p.keeper()}
	s.reach(l)
	if s.stage == notStarted && strings.Contains(l.client.stdout.String(), "ready") || s.name != "idle" && !l.client.running() {
		t.Fatalf("the session was not held: %v", l.client.wait())
	}
	pid := l.find(victim)
	endProcess(t, pid, syscall.SIGKILL)
	if l.stopped != 0 && processKind(l.stopped) != "" {
		_ = syscall.Kill(l.stopped, syscall.SIGCONT) // it may be dying with its parent
	}
	if victim == "monitor" {
		startMonitor(t)
	}
	// A session that has lost what it cannot do without must end unasked.
	doomed := s.stage == started && slices.Contains([]string{"gate", "keeper", "guard", "tty", "init"}, victim)
	if !doomed {
		_, _ = l.client.stdin.Write([]byte("\n")) // fails if the client has ended
	}
	return l.client.wait()
}
