package sandbox

import (
	"slices"
	"strings"
	"testing"

	"agentuser/internal/model/policy"
	"agentuser/internal/model/record"
)

func TestSecretsOutrankThePolicyAndThePolicyTheClient(t *testing.T) {
	session := policy.ResolvedSession{Env: map[string]string{"TZ": "policy", "KEY": "policy", "JAVA_TOOL_OPTIONS": "-Xmx1g"}}
	d := Describe(&record.Project{Name: "p"}, "", policy.Resolved{Session: session})
	env := d.Env(&Contents{path: []string{"/tools"}},
		[]string{"TZ=client", "LANG=de_DE.UTF-8", "TERM=x\x1b", "LD_PRELOAD=/x", "PATH=/x"},
		[]string{"KEY=placeholder", "JAVA_TOOL_OPTIONS=-Dtrust"})
	for _, pair := range []string{"TZ=policy", "KEY=placeholder", "LANG=de_DE.UTF-8", "JAVA_TOOL_OPTIONS=-Xmx1g -Dtrust"} {
		if !slices.Contains(env, pair) {
			t.Errorf("no %s in %q", pair, env)
		}
	}
	if all := strings.Join(env, "\n"); strings.Contains(all, "=/x") || strings.Contains(all, "TERM=") || !strings.Contains(all, "\nPATH=/tools:") {
		t.Errorf("got %q", env)
	}
}
