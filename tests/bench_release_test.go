//go:build bench

package tests

import "testing"

// benchRelease compares logins with those of release 97d3fbf, and is skipped if git's history lacks that. Each
// side has a fresh workstation, and both services run throughout. Every login follows a pause. For the row without
// a keeper, the checkout's project is stopped before that pause, in the release's turns too.
func benchRelease(t *testing.T, r *benchTable) {
	releasedBinary(t)
	ours, theirs := startSide(t, checkoutSide), startSide(t, releaseSide)
	row := func(work string, login sideRequest, goal benchTarget, prepare func()) {
		turn := func(side *benchSide) func() float64 {
			return func() float64 {
				prepare()
				quiet() // What one side does after a login must not slow the other's.
				return side.ask(login)
			}
		}
		s := interleave(60, turn(ours), turn(theirs))
		r.compare(work, inSeconds, s[0], "97d3fbf", s[1], goal)
	}
	nothing := func() {}

	ours.ask(sideOpenSession)
	theirs.ask(sideOpenSession)
	row("`ssh agent-x@localhost true`, a session open", sideLogin, atMost(1), nothing)
	row("`ssh -tt agent-x@localhost true`, a session open", sideTerminalLogin, noTarget, nothing)
	ours.ask(sideCloseSession)
	theirs.ask(sideCloseSession)

	row("`ssh agent-x@localhost true`, only the keeper waiting", sideLogin, atMost(1), func() { ours.ask(sideWantKeeper) })
	row("`ssh agent-x@localhost true`, no keeper", sideLogin, atMost(1.3), func() { ours.ask(sideEndKeeper) })
}
