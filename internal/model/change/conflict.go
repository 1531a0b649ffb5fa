package change

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sys/unix"

	"agentuser/internal/sys/git"
	"agentuser/internal/sys/tree"
)

// The reasons for a conflict.
const (
	edited     = "changed in the project since the draft took its copy"
	overlaps   = "changed in the project too, and the changes cannot be merged"
	created    = "made in the project too"
	removed    = "removed from the project since the draft took its copy"
	unproven   = "may have changed in the project: what the draft began with is not known"
	otherMode  = "its mode has changed in the project too"
	mounted    = "on another mount, which a draft does not show"
	unreadable = "it cannot be read in the project"
)

// MaxText is the size of the largest file that is shown or merged as text.
const MaxText = 2 << 20

// Base is what the project had at a path when the draft's work there began.
type Base struct {
	Path Path `json:"path"`
	Side
	// Unknown says that there is no telling.
	Unknown bool `json:"unknown,omitempty"`
	// Intact stands in for the SHA256 of a file whose content was not read then. It is
	// the project's file, if that is still the same one, unchanged.
	Intact Copy `json:"intact,omitzero"`
	// Text is the content, if the project's file has changed and may be merged.
	Text    []byte `json:"text,omitempty"`
	HasText bool   `json:"has_text,omitempty"`
	// Rebuildable says that it lies in a folder such as node_modules.
	Rebuildable bool `json:"rebuildable,omitempty"`
}

// Bases has them by path. Where it has none, the project had nothing.
type Bases map[Path]Base

// IndexBases indexes bases.
func IndexBases(bases []Base) Bases {
	index := make(Bases, len(bases))
	for _, base := range bases {
		index[base.Path] = base
	}
	return index
}

// Verdict says whether a change can be made to a project.
type Verdict struct {
	// Conflict says why it could destroy something that the draft has not seen.
	Conflict string
	// Found is what the project has at the path.
	Found tree.Info
	// Merged says that Text is to be written, which has the changes of both sides.
	Merged bool
	Text   []byte
}

// Judge lets a change replace or delete only what is proved to be its base. An
// interrupted apply causes no conflict: what it has finished is no change any more.
func (b Bases) Judge(ctx context.Context, project *tree.Cursor, c Change) (v Verdict, err error) {
	err = project.In(string(c.Path), func(dir *tree.Dir, name string) (err error) {
		if v.Found, err = dir.Stat(name); err != nil {
			return err
		}
		base := b[c.Path]
		switch found := v.Found; {
		case found.Kind == tree.Mount:
			v.Conflict = mounted
		case found.Kind == tree.Absent:
			// Folders are exempt, as an apply removes a file before it makes a folder
			// of that name, and the other way round.
			if (isFile(base.Kind) || base.Unknown && c.Tracked) && isFile(c.New.Kind) {
				v.Conflict = removed
			}
		case base.Unknown && (found.Kind != tree.Folder || c.New.Kind != tree.Absent):
			v.Conflict = unproven
		case found.Kind == tree.Folder:
			v.Conflict = base.judgeFolder(Mode(found.Perm()), c.New)
		case base.Kind == tree.Absent:
			v.Conflict = created
		default:
			return base.judgeFile(ctx, dir, c, &v)
		}
		return nil
	})
	switch {
	case errors.Is(err, unix.EXDEV):
		v.Conflict, err = mounted, nil
	case errors.Is(err, unix.EACCES):
		v.Conflict, err = unreadable, nil
	}
	return v, err
}

func isFile(kind tree.Kind) bool { return kind == tree.File || kind == tree.Link }

// judgeFolder leaves what the folder holds to the changes beneath it.
func (b Base) judgeFolder(found Mode, wanted Side) string {
	switch {
	case wanted.Kind != tree.Folder && b.Kind != tree.Folder && !b.Unknown:
		return created
	case wanted.Kind == tree.Folder && !slices.Contains([]Mode{b.Mode, b.Mode | 0o700, wanted.Mode, wanted.Mode | 0o700}, found):
		return otherMode // an apply keeps a folder open to its owner while it works there
	}
	return ""
}

func (b Base) judgeFile(ctx context.Context, dir *tree.Dir, c Change, v *Verdict) error {
	intact, err := b.IsAt(dir, v.Found)
	switch mode := Mode(v.Found.Perm()); {
	case err != nil:
		return err
	case v.Found.Kind == b.Kind && mode != b.Mode && mode != c.New.Mode:
		v.Conflict = otherMode
	case intact:
	case !b.HasText || !c.HasText || v.Found.Kind != tree.File || v.Found.Size > MaxText:
		v.Conflict = edited
	default:
		ours, err := ReadStart(dir, Path(b.Path.Name()), MaxText+1)
		if err != nil {
			return err
		}
		if v.Text, err = git.MergeText(ctx, ours, b.Text, c.Text); err != nil || len(ours) > MaxText {
			v.Conflict, v.Text = overlaps, nil
		}
		v.Merged = v.Conflict == ""
	}
	return nil
}

// IsAt reports whether found, which is in dir, has the base's content. It reads it.
func (b Base) IsAt(dir *tree.Dir, found tree.Info) (bool, error) {
	switch {
	case found.Kind != b.Kind:
		return false, nil
	case b.Intact != Copy{}:
		return b.Intact == CopyOf(found), nil
	case b.Kind == tree.Link:
		target, err := dir.Target(b.Path.Name())
		return Path(target) == b.Target, err
	case b.Kind != tree.File:
		return true, nil
	case b.SHA256 == "" || found.Size != b.Size:
		return false, nil
	}
	sum, err := Digest(dir, Path(b.Path.Name()))
	return sum == b.SHA256, err
}
