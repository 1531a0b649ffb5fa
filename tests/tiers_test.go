package tests

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"agentuser/internal/sys/safepath"
)

// A rule says what the packages beneath one folder may import of this module,
// directly or not, besides each other.
type rule struct {
	folder string
	may    []string
	why    string
}

func tierRules() []rule {
	const sys, model = "internal/sys", "internal/model"
	shared := []string{sys, model}
	return []rule{
		{sys, nil, "every process runs these wrappers, root too, so they know nothing of the product"},
		{model, []string{sys}, "every tier shares this data, so it must not bring one tier's code into another"},
		{"internal/root", append([]string{"bwrap"}, shared...), "all that long-lived root imports must be audited with it"},
		{"internal/admin", append([]string{"internal/root", "accounts", "acl", "bwrap"}, shared...), "it runs as root, so it must not call code that is written to read an agent's or a stranger's input"},
		{"internal/worker", append([]string{"sshgate"}, shared...), "it runs as a service account, where code that needs root or the owner would fail"},
		{"internal/owner", shared, "it runs with the owner's rights, and meets root only through a job"},
		{"internal/agent", shared, "it runs where the agent can tamper with it, so no other tier may rely on its checks"},
		{"internal/client", shared, "it runs as anybody, so it must ask the monitor for all that it wants"},
		{"accounts", []string{sys}, "other programs may use it alone"},
		{"acl", []string{sys}, "other programs may use it alone"},
		{"bwrap", []string{sys}, "other programs may use it alone"},
		{"sshgate", []string{sys}, "other programs may use it alone"},
	}
}

// notForRoot are packages of the shared tiers that long-lived root must do without.
func notForRoot() map[string]string {
	return map[string]string{
		"internal/model/policy":   "owners write policies, so a helper parses them",
		"internal/model/netrule":  "root passes a project's rules to its filter unread",
		"internal/model/change":   "a draft's paths are the agent's text",
		"internal/model/cast":     "a terminal's bytes are the agent's text",
		"internal/model/logchain": "the log's lines hold an agent's text, so a helper folds and chains them",
		"internal/sys/task":       "the monitor and the keepers give jobs, and do none",
		"internal/sys/tree":       "root walks nothing that an agent wrote",
		"internal/sys/git":        "root runs no git",
	}
}

// violations takes each package's dependencies, all by their paths in the module.
func violations(deps map[string][]string) (found []string) {
	within := func(path string) func(string) bool {
		return func(folder string) bool { return safepath.Within(path, folder) }
	}
	for path, imported := range deps {
		if slices.ContainsFunc([]string{"cmd", "tests"}, within(path)) {
			continue // these join the tiers
		}
		i := slices.IndexFunc(tierRules(), func(r rule) bool { return safepath.Within(path, r.folder) })
		if i < 0 {
			found = append(found, path+" is in no tier: a folder must say who runs its code")
			continue
		}
		r := tierRules()[i]
		for _, other := range imported {
			if !slices.ContainsFunc(append(r.may, r.folder), within(other)) {
				found = append(found, fmt.Sprintf("%s imports %s, but %s", path, other, r.why))
			} else if why := notForRoot()[other]; why != "" && r.folder == "internal/root" {
				found = append(found, fmt.Sprintf("%s imports %s, but %s", path, other, why))
			}
		}
	}
	slices.Sort(found)
	return found
}

func TestEachTierImportsOnlyWhatItMay(t *testing.T) {
	t.Parallel()
	list := exec.Command("go", "list", "-deps", "-f", `{{if and .Module .Module.Main}}{{.ImportPath}} {{join .Deps " "}}{{end}}`, "./cmd/agentuser", "./internal/...")
	list.Dir, list.Stderr = os.Getenv("CHECKOUT"), os.Stderr
	out, err := list.Output()
	must(t, err)
	deps := map[string][]string{}
	for line := range strings.Lines(string(out)) {
		var own []string
		for path := range strings.FieldsSeq(line) {
			if inside, ok := strings.CutPrefix(path, "agentuser/"); ok {
				own = append(own, inside)
			}
		}
		if len(own) > 0 {
			deps[own[0]] = own[1:]
		}
	}
	if !slices.Contains(deps["internal/root/monitor"], "internal/root/keeper") {
		t.Fatalf("go list said:\n%s", out)
	}
	for _, violation := range violations(deps) {
		t.Error(violation)
	}
}

func TestTheTiersCheckCanFail(t *testing.T) {
	t.Parallel()
	for want, deps := range map[string]map[string][]string{
		"must be audited":  {"internal/root/monitor": {"internal/admin/provision"}},
		"a helper parses":  {"internal/root/keeper": {"internal/model/policy"}},
		"may use it alone": {"acl": {"accounts"}},
		"is in no tier":    {"internal/misc": nil},
	} {
		if got := violations(deps); len(got) != 1 || !strings.Contains(got[0], want) {
			t.Errorf("%v: got %q", deps, got)
		}
	}
}
