package reader

import (
	"crypto/sha256"
	"fmt"

	"agentuser/internal/model/change"
	"agentuser/internal/sys/tree"
)

// pin gives the report its digest. A file that a diff shows as text counts by its
// checksum, which both the patch and the writer check. An ignored or a larger file is
// shown only by name and size, so it counts by its inode and change time, and is not read.
func (c *comparison) pin() {
	project, draft := &tree.Cursor{Top: c.project}, &tree.Cursor{Top: c.draft}
	defer project.Close()
	defer draft.Close()
	for i := range c.report.Changes {
		found := &c.report.Changes[i]
		if found.LeftOut != "" {
			continue
		}
		var err error
		switch {
		case found.New.Kind != tree.File || found.Ignored || found.New.Size > change.MaxText:
		case found.HasText:
			found.New.SHA256 = fmt.Sprintf("%x", sha256.Sum256(found.Text))
		default:
			found.New.SHA256, err = change.Digest(c.draft, found.Path)
		}
		if err != nil {
			found.New.SHA256, found.NoPatch = "", change.Unstable
		}
		if found.Version = version(project, found.Path); found.New.SHA256 == "" {
			found.Version += version(draft, found.Path)
		}
	}
	c.report.Digest = c.report.DigestOfDraft()
	c.report.Count.Digest = c.report.Digest
}

func version(side *tree.Cursor, path change.Path) string {
	info, _ := side.Find(string(path)) // what cannot be found has the version of nothing
	return fmt.Sprint(change.CopyOf(info))
}
