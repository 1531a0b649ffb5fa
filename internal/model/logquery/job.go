package logquery

import (
	"encoding/json"

	"agentuser/internal/model/control"
	"agentuser/internal/sys/child"
)

// Job answers a request about the log, on the client's connection, which is its file.
const Job child.Job[Request, control.None] = "query"

// Request is a client's request, and who made it.
type Request struct {
	Verify bool
	Args   json.RawMessage
	Person string
	Root   bool
}

// Question asks root for one file, or to wait for news, or else for the files' names.
type Question struct {
	Open string
	Wait bool
}
