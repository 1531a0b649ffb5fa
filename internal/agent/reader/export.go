package reader

import (
	"context"
	"io"

	"agentuser/internal/model/change"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/sparse"
	"agentuser/internal/sys/tree"
)

// export writes what a change.Importer reads.
func (c *comparison) export(ctx context.Context, history *history, out io.Writer) error {
	for i := range c.report.Changes {
		if found := &c.report.Changes[i]; found.Runs && found.LeftOut == "" && found.New.Kind == tree.File && found.New.SHA256 == "" {
			var err error
			if found.New.SHA256, err = change.Digest(c.draft, found.Path); err != nil {
				return err
			}
		}
	}
	e, err := change.NewExporter(out, c.report)
	if err != nil {
		return err
	}
	if c.report.Commits.Tip != "" {
		part, err := e.Next()
		if err == nil {
			err = history.pack(ctx, part)
		}
		if err == nil {
			part, err = e.Next()
		}
		if err == nil {
			err = history.sendLFS(&c.stream, part)
		}
		if err != nil {
			return err
		}
	}
	draft := &tree.Cursor{Top: c.draft}
	defer draft.Close()
	for _, found := range c.report.Changes {
		if !change.HasContent(found) {
			continue
		}
		part, err := e.Next()
		if err == nil {
			err = draft.In(string(found.Path), func(dir *tree.Dir, _ string) error { return send(&c.stream, part, dir, found) })
		}
		if err != nil {
			return err
		}
	}
	return e.Close()
}

// send copies a file of the draft, and fails if a session writes it meanwhile.
func send(stream *sparse.Stream, out io.Writer, dir *tree.Dir, found change.Change) error {
	busy := func() error {
		return hint.Errorf("%q is changing in the draft", found.Path).Next("Wait until the draft is quiet, then apply it again.")
	}
	f, err := dir.Read(found.Path.Name())
	if err != nil {
		return busy()
	}
	defer f.Close()
	before, err := tree.StatFile(f)
	if err != nil {
		return err
	}
	sendErr := stream.Send(out, f, found.New.Size)
	if after, err := tree.StatFile(f); err != nil || after.Changed != before.Changed || after.Size != found.New.Size {
		return busy()
	}
	return sendErr
}
