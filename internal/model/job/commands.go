package job

// Commands says what a sandbox's supervisor does about the programs that are started.
type Commands struct {
	// Log has every program recorded. Refusals are logged without it too.
	Log bool `json:"log"`
	// Forced says that the administrator demands the record.
	Forced bool `json:"forced,omitempty"`
	// Deny holds the owner's rules of package cmdrule, and Forbidden the administrator's.
	Deny      []string `json:"deny"`
	Forbidden []string `json:"forbidden,omitempty"`
}

// Refuses reports whether there is any rule.
func (c Commands) Refuses() bool { return len(c.Deny)+len(c.Forbidden) > 0 }

// Supervised reports whether the supervisor has anything to do.
func (c Commands) Supervised() bool { return c.Log || c.Refuses() }

// Supervision is what a sandbox's supervisor is told.
type Supervision struct {
	Project string
	Commands
}

// MaxStarted bounds the line of one Started, in bytes.
const MaxStarted = 64 << 10

// Started is one program that a sandbox has started, or was refused. The
// supervisor writes each to the log writer as one line of JSON.
type Started struct {
	// Number counts a session's programs from 1. Parent is the number of the one
	// that started this, or that this has replaced, and 0 for the session's own command.
	Number int `json:"n"`
	Parent int `json:"parent,omitempty"`
	PID    int `json:"pid"`
	// Time is in microseconds since 1970.
	Time int64 `json:"time"`

	Program string   `json:"program"` // an absolute path
	Args    []string `json:"args"`    // from the program's name on
	Dir     string   `json:"dir"`
	// Note says what could not be read, or was cut.
	Note string `json:"note,omitempty"`
	// Rule is the one that refused it, and Forbidden says that it is the administrator's.
	Rule      string `json:"rule,omitempty"`
	Forbidden bool   `json:"forbidden,omitempty"`
}
