package render

import (
	"fmt"

	"agentuser/internal/model/change"
	"agentuser/internal/sys/tree"
)

// Facts says what a patch does not: the kind, size and mode of a change's sides. It is escaped.
func Facts(c change.Change) (facts []string) {
	if c.NoPatch == change.IsHidden {
		return nil
	}
	before, after := describeSide(c.Old), describeSide(c.New)
	switch {
	case before == "" || before == after:
		facts = append(facts, after)
	case after == "":
		facts = append(facts, before)
	default:
		facts = append(facts, before+" → "+after)
	}
	if c.Old.Kind == c.New.Kind && c.Old.Mode != c.New.Mode {
		facts = append(facts, fmt.Sprintf("mode %03o → %03o", c.Old.Mode, c.New.Mode))
	}
	if c.New.Kind != tree.Link && c.New.Mode&0o002 != 0 {
		facts = append(facts, "anybody may write to it")
	}
	if c.Binary {
		facts = append(facts, "binary")
	}
	if c.Files > 0 {
		facts = append(facts, "with "+Plural(c.Files, "file")+" unchanged")
	}
	return facts
}

func describeSide(s change.Side) string {
	switch {
	case s.Kind == tree.Absent:
		return ""
	case s.Kind == tree.Link:
		return "link to " + quote(s.Target, "", "")
	case s.Kind == tree.Folder:
		return "folder"
	case s.Kind != tree.File:
		return "special file"
	case s.Mode&0o111 != 0:
		return "executable, " + Size(s.Size)
	}
	return Size(s.Size)
}
