package control

// The names of the requests in package logquery.
const (
	ReadLogOp   = "read-log"
	VerifyLogOp = "verify-log"
)

// Recording takes a session's id, and returns a descriptor to read it from.
const Recording Op[string, None] = "recording"
