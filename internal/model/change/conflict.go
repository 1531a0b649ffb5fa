package change

import (
	"errors"
	"strings"

	"golang.org/x/sys/unix"

	"agentuser/internal/sys/tree"
)

// The reasons for a conflict.
const (
	edited      = "changed in the project since the draft took its copy"
	created     = "made in the project too"
	removed     = "removed from the project since the draft took its copy"
	folderMoved = "in a folder that was moved or replaced in the project"
	folderMode  = "the folder has changed in the project, and its mode differs"
	mounted     = "on another mount, which a draft does not show"
	closed      = "in a folder that cannot be read"
)

// Conflict says why applying c to project could undo something that the draft
// has not seen, or returns "". found is what project has at the path.
//
// It goes by change times, which no user can set back, and by inodes. So it also
// objects to a file that was merely touched. An interrupted apply causes no
// conflict: what it has finished is no change any more.
func (s Stamps) Conflict(project *tree.Dir, c Change) (reason string, found tree.Info, err error) {
	stamp, own := s.Of(c.Path)
	j := judge{stamp: stamp, own: own, since: max(stamp.Since, stamp.Agreed)}
	found, err = j.descend(s, project, c.Path)
	switch {
	case errors.Is(err, unix.EXDEV) || found.Kind == tree.Mount:
		return mounted, found, nil
	case errors.Is(err, unix.EACCES):
		return closed, found, nil
	case err != nil:
		return "", found, err
	}
	return j.verdict(c, j.adjust(found)), found, nil
}

type judge struct {
	stamp Stamp
	own   bool
	since int64

	parent tree.Info // the nearest folder above the path that exists
	moved  bool
}

// NotBefore reports whether the file time t may lie at or after since. A
// filesystem that keeps whole seconds rounds down.
func NotBefore(t, since int64) bool {
	if t%1e9 == 0 {
		since -= since % 1e9
	}
	return t >= since
}

func (j *judge) recent(t int64) bool { return NotBefore(t, j.since) }

// descend looks path up, and notes whether a folder on the way may have been
// moved into place: the files in such a folder keep their old times.
func (j *judge) descend(stamps Stamps, dir *tree.Dir, path Path) (info tree.Info, err error) {
	if j.parent, err = dir.Stat(""); err != nil {
		return info, err
	}
	var at Path
	var replaced bool // of the nearest folder that has a stamp
	for name := range strings.SplitSeq(string(path.Parent()), "/") {
		if name == "" {
			break
		}
		at = at.Join(name)
		if dir, err = dir.Enter(name); dir == nil {
			return tree.Info{}, err
		}
		defer dir.Close()
		if info, err = dir.Stat(""); err != nil {
			return info, err
		}
		info = j.adjust(info)
		// A rename moves a folder's change time, but not its modification time.
		renamed := j.recent(info.Changed) && info.Changed != info.Modified && j.recent(j.parent.Modified)
		j.moved = j.moved || (renamed && !j.recent(info.Born))
		if stamp, ok := stamps[at]; ok && stamp.Agreed == 0 {
			replaced = stamp.Inode != info.Inode && !j.recent(info.Born)
		}
		j.parent = info
	}
	j.moved = j.moved || (replaced && !j.own)
	return dir.Stat(path.Name())
}

// adjust puts the time of modification in place of a change time that means nothing.
func (j *judge) adjust(info tree.Info) tree.Info {
	if info.Changed <= j.stamp.Reowned {
		info.Changed = info.Modified
	}
	return info
}

func (j *judge) verdict(c Change, found tree.Info) string {
	knew := j.stamp.Kind // what the project had when the draft last knew
	if j.stamp.Agreed != 0 {
		knew = j.stamp.Copy.Kind
	}
	switch {
	case found.Kind == tree.Absent:
		// Folders are exempt, as an apply removes a file before it makes a folder
		// of that name, and the other way round.
		wasFile := knew == tree.File || knew == tree.Link || (c.Tracked && j.stamp.Agreed == 0 && j.recent(j.parent.Modified))
		if wasFile && (c.New.Kind == tree.File || c.New.Kind == tree.Link) {
			return removed
		}
	case found.Kind == tree.Folder && c.New.Kind == tree.Folder:
		// An apply keeps a folder open to its owner until the content is in place.
		if mode := Mode(found.Perm()); j.recent(found.Changed) && mode != c.New.Mode && mode != c.New.Mode|0o700 {
			return folderMode
		}
	case found.Kind == tree.Folder:
		if j.recent(found.Born) {
			return created
		}
	case j.recent(found.Changed) && j.own && knew == tree.Absent:
		return created
	case j.recent(found.Changed):
		return edited
	case j.moved || (j.own && j.stamp.Agreed == 0 && found.Inode != j.stamp.Inode):
		return folderMoved
	}
	return ""
}
