package drafts_test

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"

	"agentuser/internal/agent/reader"
	"agentuser/internal/model/change"
	"agentuser/internal/model/draftjob"
)

func (r *rig) digest() string {
	r.t.Helper()
	v := r.view()
	defer v.Close()
	report, err := change.ReadReport(r.read(v, reader.Query{Task: draftjob.ReadDiff, Pin: true}))
	r.must(err)
	return report.Digest
}

func TestAnApplyBringsOnlyWhatWasShown(t *testing.T) {
	const work = "echo one >new; sed -i 1s/1/x/ both; ln -s a link; head -c 3M /dev/zero >large; echo one >db.local; mv old moved; rm gone"
	for _, meanwhile := range []struct{ agent, owner string }{
		{},
		{agent: "echo two >new"},
		{agent: "echo {} >.mcp.json"},
		{agent: "chmod +x new"},
		{agent: "ln -sf b link"},
		{agent: "echo x | dd of=large conv=notrunc"},
		{agent: "echo two >db.local"},
		{agent: "rm moved/kept"},
		{agent: "git commit -q --allow-empty -m more"},
		{owner: "sed -i 9s/9/y/ both"},
	} {
		r := newRig(t)
		r.owner("git init -q; echo '*.local' >.gitignore; seq 9 >both; mkdir old; echo kept >old/kept; touch gone; git add -A; git commit -qm one")
		r.agent(work)
		shown := r.digest()
		r.agent("cat new; " + meanwhile.agent)
		r.owner(meanwhile.owner)
		before := string(r.json(r.snapshot(r.dir)))
		outcome, err := r.applyThrough(change.Choice{Shown: shown, ConfirmAll: true}, func(export *bytes.Buffer) io.Reader { return export })
		if meanwhile.agent+meanwhile.owner == "" {
			r.must(err)
			r.want("applied", r.owner("cat new moved/kept db.local"), "one\nkept\none")
			continue
		} else if !errors.Is(err, change.ErrChanged) {
			t.Fatalf("after %+v: %+v, %v", meanwhile, outcome, err)
		}
		r.want("the project", string(r.json(r.snapshot(r.dir))), before)
		r.want("branches", r.owner("git branch --list 'agent/*'"), "")
	}
}

func TestAnApplyChecksTheContentThatWasShown(t *testing.T) {
	r := newRig(t)
	r.agent("echo harmless >new")
	_, err := r.applyThrough(change.Choice{Shown: r.digest()}, func(export *bytes.Buffer) io.Reader {
		return strings.NewReader(strings.Replace(export.String(), "harmless", "swapped!", 1))
	})
	if err == nil || !strings.Contains(err.Error(), "not the one that was expected") {
		t.Errorf("got %v", err)
	}
	r.want("the project", r.owner("ls"), "")
}
