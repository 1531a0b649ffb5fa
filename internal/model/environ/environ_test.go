package environ

import (
	"slices"
	"strings"
	"testing"

	"agentuser/internal/model/job"
	"agentuser/internal/model/record"
)

func TestThePlanOutranksTheClientWhoMaySetLittle(t *testing.T) {
	env := Of(&record.Project{Name: "p"}, []string{"/tools"}, job.Variables{
		Plan: map[string]string{"TZ": "plan"}, Client: []string{"TZ=client", "LANG=de_DE.UTF-8", "TERM=x\x1b", "LD_PRELOAD=/x", "PATH=/x"},
	})
	for _, pair := range []string{"TZ=plan", "LANG=de_DE.UTF-8"} {
		if !slices.Contains(env, pair) {
			t.Errorf("no %s in %q", pair, env)
		}
	}
	if all := strings.Join(env, "\n"); strings.Contains(all, "=/x") || strings.Contains(all, "TERM=") || !strings.Contains(all, "\nPATH=/etc/agentuser-bin:/tools:") {
		t.Errorf("got %q", env)
	}
}
