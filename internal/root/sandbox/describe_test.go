package sandbox

import (
	"testing"

	"agentuser/internal/model/job"
	"agentuser/internal/model/record"
)

func TestAPlansFilesStayInEtc(t *testing.T) {
	d := Describe(&record.Project{Name: "p"}, "", job.Plan{Etc: map[string]string{"../usr/bin/sh": ""}})
	if got := d.Files[0].Path; got != "/etc/usr/bin/sh" {
		t.Errorf("the file went to %s", got)
	}
}
