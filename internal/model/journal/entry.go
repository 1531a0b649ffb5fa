// Package journal describes the log of what people and their agents did: one
// JSON line for each event, in one hash chain for each project. Package
// logfile has its form on disk.
package journal

import (
	"time"
)

// Kind says what sort of event an Entry records.
type Kind string

// The kinds of event, each with the Actions that go with it.
const (
	Provision  Kind = "provision"  // provision, deprovision, transfer, offboard, fix
	Policy     Kind = "policy"     // allow, allow-read-only, revoke, edit, learn, provision
	Share      Kind = "share"      // share, unshare
	Key        Kind = "key"        // add, remove
	Secret     Kind = "secret"     // set, remove
	Login      Kind = "login"      // ssh, tcp, run; with a Verdict
	Session    Kind = "session"    // start, end, attach, stop, forward
	Exec       Kind = "exec"       // no action: a program that a sandbox has started, or with a Verdict was refused
	Network    Kind = "network"    // connect, request, push, lookup, ask, each with a Verdict; traffic
	Guard      Kind = "guard"      // changed, set-aside, more, unsearched, failed, waiting, accept, discard: files that can run on the owner's side
	Limit      Kind = "limit"      // memory, processes, disk, recording, filter, commands
	Draft      Kind = "draft"      // create, apply, discard
	Checkpoint Kind = "checkpoint" // save, undo, failed
	System     Kind = "system"     // reset
	Service    Kind = "service"    // setup, start, stop, restart, uninstall
	Log        Kind = "log"        // the log's notes on itself: skipped, lost, repaired, expired
)

// Verdict is the outcome of a login, a connection or a request.
type Verdict string

// The verdicts. An event that nobody had to decide on has none.
const (
	Allowed Verdict = "allowed"
	Refused Verdict = "refused"
)

// The reasons for which a command is refused. Detail then has the rule.
const (
	DeniedCommand = "denied"
	DeniedByAdmin = "denied-by-admin"
)

// Entry is one event, and one line of the log. Any text in it may come from a
// sandbox: escape it before showing it, as logquery.Summary does.
type Entry struct {
	// Version, Seq, Prev and Hash are set by the journal, and so is Time if it is zero.
	Version int       `json:"v"`
	Seq     uint64    `json:"seq"`
	Time    time.Time `json:"time"`

	Kind   Kind   `json:"kind"`
	Action string `json:"action,omitempty"`
	// Human is the login name of the person responsible. A project's sessions
	// share a network, so a Network entry names all who have one open, joined
	// by commas. It is empty only if nobody is known, as for an unknown key.
	Human string `json:"human"`
	// Project is set by the journal in a project's stream. In the Machine
	// stream it is the name that the person asked for, if any.
	Project string `json:"project,omitempty"`
	Draft   string `json:"draft,omitempty"`
	Session string `json:"session,omitempty"`

	Verdict Verdict `json:"verdict,omitempty"`
	Reason  string  `json:"reason,omitempty"`

	Host    string `json:"host,omitempty"`
	Port    uint16 `json:"port,omitempty"`
	Address string `json:"address,omitempty"` // what Host resolved to

	// Sent and Received are the bytes that passed to and from Host. Those of TLS count,
	// and the headers of TCP and IP do not.
	Sent     int64 `json:"sent,omitempty"`
	Received int64 `json:"received,omitempty"`

	// Number counts a session's programs from 1. Parent is the number of the one
	// that started this, or that this has replaced.
	Number  int      `json:"number,omitempty"`
	Parent  int      `json:"parent,omitempty"`
	PID     int      `json:"pid,omitempty"` // inside the sandbox
	Program string   `json:"program,omitempty"`
	Args    []string `json:"args,omitempty"` // from the program's name on
	Dir     string   `json:"dir,omitempty"`

	Command string  `json:"command,omitempty"`
	Status  *int    `json:"status,omitempty"`  // exit status, at a session's end
	Seconds float64 `json:"seconds,omitempty"` // duration, at a session's end
	// CPUSeconds and PeakMemory, the bytes of its largest process, are what a session has used.
	CPUSeconds float64 `json:"cpu_seconds,omitempty"`
	PeakMemory int64   `json:"peak_memory,omitempty"`

	// Items are what the action was applied to: rules, paths, people, a key's
	// fingerprint, a secret's name and hosts. Never a secret's value. For a
	// refused connection or command, it is the command that would permit it.
	Items  []string `json:"items,omitempty"`
	Detail string   `json:"detail,omitempty"`

	// Count is the number of events that this line stands for, if the journal
	// folded or skipped them. A caller that folds events itself may set it.
	Count int `json:"count,omitempty"`

	Prev string `json:"prev,omitempty"`
	Hash string `json:"hash,omitempty"`
}

// MaxLine exceeds the longest line that a clipped Entry can make.
const MaxLine = 128 << 10
