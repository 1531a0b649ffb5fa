package writer

import (
	"errors"
	"io"
	"os"
	"slices"

	"agentuser/internal/model/change"
	"agentuser/internal/model/draftjob"
	"agentuser/internal/sys/sparse"
	"agentuser/internal/sys/tree"
)

// carryOut writes before it deletes, so that a moved file is never in neither
// place. Only what is in the way goes early.
func (p *plan) carryOut(parts *change.Importer) error {
	f, notes, err := Begin(p.project)
	if err != nil {
		return err
	}
	f.Durable, p.outcome.Notes = true, append(p.outcome.Notes, notes...)
	replaced := change.Set{} // folders that give way to a file or link
	for _, s := range p.steps {
		if !s.skip && s.found.Kind == tree.Folder && (s.New.Kind == tree.File || s.New.Kind == tree.Link) {
			replaced[s.Path] = true
		}
	}
	removeAll := func(early bool) error {
		for _, s := range slices.Backward(p.steps) {
			if !s.skip && (s.New.Kind == tree.Absent || replaced[s.Path]) && replaced.Covers(s.Path) == early {
				if err := f.Remove(s.Path, s.found); err != nil {
					return err
				}
			}
		}
		return nil
	}
	if err = removeAll(true); err == nil {
		err = p.putAll(f, parts, replaced)
	}
	if err == nil {
		err = removeAll(false)
	}
	return errors.Join(err, f.Finish())
}

func (p *plan) putAll(f *Files, parts *change.Importer, replaced change.Set) (err error) {
	stream := new(sparse.Stream)
	for _, s := range p.steps {
		var content io.Reader
		if s.exported {
			if content, err = parts.Next(); err != nil {
				return err
			}
		}
		if replaced[s.Path] {
			s.found = tree.Info{}
		}
		switch {
		case s.skip:
			continue
		case s.New.Kind == tree.Absent:
		case s.Source != "":
			// If it cannot be moved, the draft gets a copy, which the next round brings over.
			if s.moving.Kind != tree.File || f.link(s.Path, s.found, s.Source, s.moving) != nil {
				continue
			}
		case s.Merged:
			err = f.Put(s.Path, s.found, change.Side{Kind: tree.File, Mode: s.New.Mode}, func(file *os.File) error {
				_, err := file.Write(s.Text)
				return err
			})
		default:
			err = f.Put(s.Path, s.found, s.New, func(file *os.File) error { return receive(stream, file, content, s.New.Size) })
		}
		if err != nil {
			return err
		}
		p.tally(s)
	}
	return nil
}

func receive(stream *sparse.Stream, file *os.File, content io.Reader, size int64) error {
	err := stream.Receive(file, content, size)
	if err == nil {
		_, err = io.Copy(io.Discard, content) // the part's end vouches for it
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return draftjob.ErrCutShort
	}
	return err
}

func (p *plan) tally(s step) {
	if !s.isFile() {
		p.outcome.Folders++
	} else if p.outcome.Applied++; s.Ignored {
		p.outcome.Ignored++
	}
	if s.Merged {
		p.outcome.Merged.Add(s.Change)
	}
}
