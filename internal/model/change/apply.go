package change

// Choice is what the owner asks of an apply.
type Choice struct {
	// Paths limits it to these and what lies beneath them.
	Paths []Path `json:"paths,omitempty"`
	// OnlyCommits delivers the draft's branch and changes no file.
	OnlyCommits bool `json:"only_commits,omitempty"`

	SkipConflicts bool `json:"skip_conflicts,omitempty"`
	SkipIgnored   bool `json:"skip_ignored,omitempty"`
	SkipProtected bool `json:"skip_protected,omitempty"`
	// KeepIgnored deletes none of the Outcome's IgnoredDeletions.
	KeepIgnored bool `json:"keep_ignored,omitempty"`

	// Confirmed holds the Token of each protected change that the owner accepts,
	// and the DeletionsToken.
	Confirmed []string `json:"confirmed,omitempty"`
	// ConfirmAll accepts every protected change and deletion.
	ConfirmAll bool `json:"confirm_all,omitempty"`
	// Shown is the Digest of a diff of the same Paths. If the draft no longer has it, nothing is done.
	Shown string `json:"shown,omitempty"`
}

// Outcome is what an apply did. Its text comes from a sandbox.
type Outcome struct {
	// Done is false if Conflicts, Unconfirmed or IgnoredDeletions stopped it. Then no
	// file has changed, though after a conflict Branch is there to be merged.
	Done bool `json:"done"`
	// Applied counts the files and links, and Ignored those of them that git ignores.
	Applied int `json:"applied"`
	Ignored int `json:"ignored"`
	Folders int `json:"folders"`
	// Skipped counts the files and links that the Choice left in the draft.
	Skipped int `json:"skipped"`

	Conflicts   Sample   `json:"conflicts,omitzero"`
	LeftOut     Sample   `json:"left_out,omitzero"`
	Unconfirmed []Change `json:"unconfirmed,omitempty"`
	Merged      Sample   `json:"merged,omitzero"`
	// IgnoredDeletions are the git-ignored files that are deleted. AskDeletions says that they need a confirmation.
	IgnoredDeletions []Fold `json:"ignored_deletions,omitempty"`
	AskDeletions     bool   `json:"ask_deletions,omitempty"`
	// Checkpoint holds the project as it was before.
	Checkpoint string `json:"checkpoint,omitempty"`

	Commits int    `json:"commits"`
	Branch  string `json:"branch,omitempty"` // that holds them
	// Forwarded is the current branch if it moved; otherwise NotForwarded says why not.
	Forwarded    string `json:"forwarded,omitempty"`
	NotForwarded string `json:"not_forwarded,omitempty"`

	Notes []string `json:"notes,omitempty"`
}

// Sample counts changes, and keeps the first thousand.
type Sample struct {
	Count   int      `json:"count"`
	Changes []Change `json:"changes"`
}

// Add counts c.
func (s *Sample) Add(c Change) {
	if s.Count++; s.Count <= 1000 {
		c.Text, c.HasText = nil, false
		s.Changes = append(s.Changes, c)
	}
}
