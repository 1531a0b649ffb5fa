// Package savejob names the work on checkpoints that runs without privilege, and its messages.
package savejob

import (
	"encoding/json"
	"time"

	"agentuser/internal/model/api"
	"agentuser/internal/model/job"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/wire"
)

const (
	// Helper has the owner's access to files. Its first file is the project's store.
	Helper child.Job[Task, Result] = "checkpoint"
	// Restorer is a process of the owner's, and does Restore. Its store is read-only.
	Restorer child.Job[Task, Result] = "undo"
)

// Op is a kind of Task.
type Op string

// The tasks, with the files that follow the first.
const (
	Save     Op = "save"      // for an apply, the list of the files that it will destroy
	SaveBase Op = "save-base" // of a run of sessions in a draft
	List     Op = "list"
	Diff     Op = "diff"    // a pipe for the change.Report
	Resolve  Op = "resolve" // a draft's inventory, and a file for the same with its bases
	// Compare has a file for the change.SinceStart of Session.
	Compare Op = "compare"
	// PrepareUndo chooses where to go back to, and saves the project.
	PrepareUndo Op = "prepare-undo"
	Restore     Op = "restore"
	// Forget removes all but the drafts' bases.
	Forget Op = "forget"
)

// Task is the input of both jobs.
type Task struct {
	Op Op
	job.Scope
	// Drafts are those that existed when they were Listed. The bases of others go.
	Drafts []string
	Listed time.Time
	// AgentFirst and AgentLast are the file times between which sessions have had the project's own folder.
	AgentFirst, AgentLast int64
	// Unfinished is where an undo was going when it was interrupted, and BeforeUnfinished holds what it began with.
	Unfinished, BeforeUnfinished string

	// For Save, and Session also for Compare.
	Occasion        api.Occasion
	Session, Detail string

	// For SaveBase and Resolve. Since names the run, and Runs the earlier ones that are still
	// needed, unless KeepRuns says that all are. Late says that the run does not wait,
	// and Afterwards that it has ended.
	Draft                      string
	Since                      int64
	Runs                       []int64
	KeepRuns, Late, Afterwards bool

	// For Diff, PrepareUndo and Restore: the client's change.CheckpointQuery.
	Args    json.RawMessage
	Manages bool
	// Again says that PrepareUndo follows a Restore which has made files readable.
	Again bool
	// For Restore: what PrepareUndo has returned.
	Saved, Target string
}

// Result is what a task has done.
type Result struct {
	// Answer is for the client.
	Answer json.RawMessage
	// Saved is the checkpoint that holds the project as it is, and Target where an undo
	// is to go. Without Saved, there is nothing to undo.
	Saved, Target string
	// Again says that Restore has only made unreadable files readable, so that they can be saved.
	Again bool
	// Differs says that Compare has found a change. Hidden has the paths that git must not read then.
	Differs bool
	Hidden  []wire.Text
	// NoBase has the runs for which Resolve has found no state.
	NoBase []int64
	// Repositories has the path of each .git that SaveBase has seen.
	Repositories []wire.Text
}
