package journal

import (
	"slices"
	"strings"
	"time"
)

// Viewer is the person who reads. Root sees every line. Anyone else sees the
// streams of projects that they are a member of, and their own lines in the
// Machine stream.
type Viewer struct {
	Name string
	Root bool
	// Member must compare the stream's uid as well as its name with the
	// project that exists now. While following it is asked again and again,
	// so that lines stop when membership does.
	Member func(Stream) bool
}

// MayOpen reports whether the viewer may see the whole of a stream.
func (v Viewer) MayOpen(s Stream) bool {
	return v.Root || s != Machine() && v.Member != nil && v.Member(s)
}

// MaxLast is the greatest Query.Last.
const MaxLast = 10_000

// Query selects entries. The zero value selects all that are there now.
type Query struct {
	Project string    `json:"project,omitempty"`
	Human   string    `json:"human,omitempty"`
	Session string    `json:"session,omitempty"`
	Kinds   []Kind    `json:"kinds,omitempty"`
	Verdict Verdict   `json:"verdict,omitempty"`
	Since   time.Time `json:"since,omitzero"`
	Until   time.Time `json:"until,omitzero"`
	// Last, if positive, keeps only so many of the newest entries.
	Last int `json:"last,omitempty"`
	// Follow goes on with new entries as they are written.
	Follow bool `json:"follow,omitempty"`
}

func (q Query) matches(e Entry) bool {
	return (q.Project == "" || q.Project == e.Project) &&
		(q.Human == "" || slices.Contains(strings.Split(strings.ReplaceAll(e.Human, ", ", ","), ","), q.Human)) &&
		(q.Session == "" || q.Session == e.Session) &&
		(len(q.Kinds) == 0 || slices.Contains(q.Kinds, e.Kind)) &&
		(q.Verdict == "" || q.Verdict == e.Verdict) &&
		!e.Time.Before(q.Since) &&
		(q.Until.IsZero() || !e.Time.After(q.Until))
}
