package system

// SudoScript is the sudo on a session's PATH, for sh. Before any of Program runs, Go's runtime acts on some variables,
// handles signals that were ignored and unblocks others. So the script notes the signals and holds back the variables.
// A child reads them, as bash ignores SIGQUIT for itself.
const SudoScript = SudoSignals + `=$(LD_PRELOAD= exec /bin/grep '^Sig[BI]' /proc/self/status)
export ` + SudoSignals + `
[ -z "${GODEBUG+set}" ] || export ` + SudoHeld + `GODEBUG="$GODEBUG"
[ -z "${GOMEMLIMIT+set}" ] || export ` + SudoHeld + `GOMEMLIMIT="$GOMEMLIMIT"
unset GODEBUG GOMEMLIMIT
exec /usr/bin/sudo "$@"
`

const (
	// SudoSignals is a variable with the lines SigBlk and SigIgn of a status file in /proc.
	SudoSignals = "AGENTUSER_SIGNALS"
	// SudoHeld starts the name of a variable that SudoScript has held back.
	SudoHeld = "AGENTUSER_HELD_"
)
