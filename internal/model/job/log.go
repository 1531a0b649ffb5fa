package job

import (
	"encoding/json"

	"agentuser/internal/model/control"
	"agentuser/internal/sys/child"
)

// ReadLog answers a request about the log, on the client's connection, which is its file.
const ReadLog child.Job[LogQuery, control.None] = "log"

// LogQuery is a client's request, and who made it.
type LogQuery struct {
	Verify bool
	Args   json.RawMessage
	Person string
	Root   bool
}

// LogQuestion asks root for one file, or to wait for news, or else for the files' names.
type LogQuestion struct {
	Open string
	Wait bool
}
