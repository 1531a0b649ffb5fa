package change

import "agentuser/internal/sys/tree"

// Touch is a path for which a draft has an entry of its own. Everywhere else the
// draft shows the project itself.
type Touch struct {
	Path Path `json:"path"`
	// Whole is false for a folder that only holds other touches, and true for
	// whatever stands in for the project's entry and all beneath it.
	Whole bool `json:"whole,omitempty"`
}

// Stamp says how old a draft's knowledge of a path may be. Times are the
// filesystem's, in nanoseconds since 1970.
type Stamp struct {
	Path Path `json:"path"`
	// Since is when the draft was entered for the run of sessions that first
	// touched the path. The time of the copy itself would be too late: an agent
	// reads a file long before it saves, and each save may make a new file.
	Since int64 `json:"since"`

	// Reowned, if set, is a time up to which the project's change times mean
	// nothing, as all its files were given to a new owner.
	Reowned int64 `json:"reowned,omitempty"`

	// What the project had there when the touch was noticed.
	Kind  tree.Kind `json:"kind,omitempty"`
	Inode uint64    `json:"inode,omitempty"`
	Mode  uint32    `json:"mode,omitempty"`

	// Agreed is the last time at which an apply left both sides equal, and Copy
	// is what the draft had then. They say nothing of the paths beneath.
	Agreed int64 `json:"agreed,omitempty"`
	Copy   Copy  `json:"copy,omitzero"`
}

// Copy identifies the state of an entry in a draft without reading it.
type Copy struct {
	Kind    tree.Kind `json:"kind,omitempty"`
	Mode    uint32    `json:"mode,omitempty"`
	Inode   uint64    `json:"inode,omitempty"`
	Changed int64     `json:"changed,omitempty"`
}

// CopyOf leaves out a folder's times, which change with its content.
func CopyOf(info tree.Info) Copy {
	if info.Kind == tree.Folder {
		return Copy{Kind: info.Kind, Mode: info.Perm()}
	}
	return Copy{Kind: info.Kind, Mode: info.Perm(), Inode: info.Inode, Changed: info.Changed}
}

// Inventory lists what a draft has touched, and since when. No sandbox can alter it.
type Inventory struct {
	Touched []Touch `json:"touched"` // a folder comes before its content
	Stamps  []Stamp `json:"stamps"`
}

// Stamps indexes stamps by their paths.
type Stamps map[Path]Stamp

// Index indexes stamps.
func Index(stamps []Stamp) Stamps {
	index := make(Stamps, len(stamps))
	for _, stamp := range stamps {
		index[stamp.Path] = stamp
	}
	return index
}

// Of returns the stamp of p. A path without one inherits the time of the nearest
// folder above; failing that the time is 0, and any real file conflicts.
func (s Stamps) Of(p Path) (stamp Stamp, own bool) {
	if stamp, own = s[p]; own {
		return stamp, true
	}
	for above := p.Parent(); above != ""; above = above.Parent() {
		if stamp, ok := s[above]; ok {
			return Stamp{Path: p, Since: stamp.Since, Reowned: stamp.Reowned}, false
		}
	}
	return Stamp{Path: p}, false
}

// Agreement is a path at which a draft and its project are equal.
type Agreement struct {
	Path Path `json:"path"`
	Copy Copy `json:"copy"`
}

// Reconciliation is what a comparison found after an apply.
type Reconciliation struct {
	Equal []Agreement `json:"equal"`
	// Spent lists the touches that hold nothing which the project lacks.
	Spent []Path `json:"spent"`
	// SpentGit is the same for a linked worktree's common directory.
	SpentGit []Path `json:"spent_git"`
}
