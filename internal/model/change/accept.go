package change

import (
	"crypto/sha256"
	"fmt"

	"agentuser/internal/model/control"
	"agentuser/internal/sys/hint"
)

// Accept shows the agent's changes to its copies of the protected files, and takes or drops them.
const Accept control.Op[Acceptance, Waiting] = control.AcceptOp

// Acceptance names some of those changes. Without Tokens, it only asks for them.
type Acceptance struct {
	Project string `json:"project"`
	Paths   []Path `json:"paths,omitempty"` // relative to the project; none means all
	// Tokens are those of a Waiting. If one no longer stands for a change, nothing is done.
	Tokens []string `json:"tokens,omitempty"`
	// Discard takes the copies back to the owner's files.
	Discard bool `json:"discard,omitempty"`
}

// Waiting is how the agent's copies differ from the owner's files.
type Waiting struct {
	Report
	// Tokens has one for each of the Changes, which stands for exactly its old and new content.
	Tokens []string `json:"tokens"`
}

// DigestOfTokens stands for all the Tokens together.
func (w Waiting) DigestOfTokens() string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, w.Tokens)))
}

// WaitingChanged is ErrChanged for the changes that wait.
func WaitingChanged(project string) error {
	return hint.Errorf("nothing was done: a file %w", ErrChanged).Next("Look again with: agentuser accept %s", project)
}
