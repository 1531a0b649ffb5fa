// Package draftjob names the work on drafts that runs without privilege, and its messages.
package draftjob

import (
	"encoding/json"

	"agentuser/internal/sys/child"
	"agentuser/internal/sys/hint"
)

const (
	// DraftFiles works on what an agent has written in a draft or a /tmp. Its first
	// file is that folder, beyond which it can reach nothing. It asks root for a
	// folder's Marks, by descriptor.
	DraftFiles child.Job[DraftTask, DraftResult] = "files"
	// ApplyDraft applies the export that is its first file. The second is the inventory.
	ApplyDraft child.Job[DraftRequest, Applied] = "draft-apply"
)

// DraftOp is a kind of DraftTask.
type DraftOp string

// The tasks, with the files that follow the first.
const (
	TakeInventory DraftOp = "inventory" // the project, and a file to write the inventory to, or none
	Reconcile     DraftOp = "reconcile" // the project, and a reader's reconciliation
	Describe      DraftOp = "describe"
	CopyRenamed   DraftOp = "copy-renamed" // the mounted draft, or none to find out whether there is work
	Empty         DraftOp = "empty"
	NoteReowned   DraftOp = "note-reowned" // see change.Stamp
)

// DraftTask is the input of DraftFiles.
type DraftTask struct {
	Op DraftOp
	// InUse says that the draft has sessions.
	InUse bool
	// For Reconcile: when the reader's view was opened, and whether spent copies may go.
	Opened    int64
	DropSpent bool
}

// DraftResult is what Describe and CopyRenamed find.
type DraftResult struct {
	Size               int64
	Unapplied, Renamed bool
}

// Marks are what overlayfs has noted of a folder. Only root can read them.
type Marks struct {
	Opaque  bool // it hides the project's folder
	Renamed bool
}

// ReaderRole is the first argument that makes the binary a draft's reader, inside
// a sandbox. Its input is a DraftRequest and the inventory. If it fails, its
// standard error is a hint.Failure.
const ReaderRole = "__draft-reader"

// MaxReport bounds what a reader says of a draft, in bytes.
const MaxReport = 256 << 20

// ReaderTask is what a reader is to write.
type ReaderTask string

// The tasks, each with its output.
const (
	ReadCount          ReaderTask = "count"     // a api.DraftCount
	ReadDiff           ReaderTask = "diff"      // a change.Report, with renames and folds
	ReadExport         ReaderTask = "export"    // for a change.Importer
	ReadReconciliation ReaderTask = "reconcile" // a change.Reconciliation
)

// Trees are the absolute paths of one side. Common is a linked worktree's
// common directory, and otherwise empty.
type Trees struct{ Dir, Common string }

// DraftRequest is what a reader or a writer is told.
type DraftRequest struct {
	Task ReaderTask
	// Project must be at its usual paths, which its git settings may name.
	Project, Draft Trees
	Rules          json.RawMessage // from DraftRules
	Args           json.RawMessage // the client's, for a diff or an apply
	InUse          bool
}

// Applied is the outcome of an apply, and what root needs to know of it.
type Applied struct {
	Outcome json.RawMessage
	Done    bool
	// Summary is for the log, and empty if nothing has changed.
	Summary string
}

// ErrCutShort means that a reader stopped early; its own error says why.
var ErrCutShort = hint.Coded("cut-short", "the draft's reader stopped early")
