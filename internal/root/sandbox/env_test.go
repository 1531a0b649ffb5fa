package sandbox

import (
	"slices"
	"strings"
	"testing"

	"agentuser/internal/model/job"
	"agentuser/internal/model/record"
)

func TestThePlanOutranksTheClientWhoMaySetLittle(t *testing.T) {
	d := Describe(&record.Project{Name: "p"}, "", job.Plan{Env: map[string]string{"TZ": "plan"}})
	env := d.Env([]string{"/tools"}, []string{"TZ=client", "LANG=de_DE.UTF-8", "TERM=x\x1b", "LD_PRELOAD=/x", "PATH=/x"})
	for _, pair := range []string{"TZ=plan", "LANG=de_DE.UTF-8"} {
		if !slices.Contains(env, pair) {
			t.Errorf("no %s in %q", pair, env)
		}
	}
	if all := strings.Join(env, "\n"); strings.Contains(all, "=/x") || strings.Contains(all, "TERM=") || !strings.Contains(all, "\nPATH=/tools:") {
		t.Errorf("got %q", env)
	}
}

func TestAPlansFilesStayInEtc(t *testing.T) {
	d := Describe(&record.Project{Name: "p"}, "", job.Plan{Etc: map[string]string{"../usr/bin/sh": ""}})
	if got := d.Files[0].Path; got != "/etc/usr/bin/sh" {
		t.Errorf("the file went to %s", got)
	}
}
