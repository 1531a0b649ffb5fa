package editor

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"agentuser/internal/model/job"
	"agentuser/internal/model/record"
)

func planOf(t *testing.T, ownership record.Ownership, config, policy string) job.Plan {
	t.Helper()
	plan, err := MakePlan(job.Stored{Project: &record.Project{Name: "p", Dir: "/p", Ownership: ownership}, Home: "/home/ann", Config: []byte(config), Policy: []byte(policy)})
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func TestTheAdminsDefaultsTurnNothingOnUnderACLOwnership(t *testing.T) {
	const config = "defaults.session = { sudo = true, containers = true }"
	if plan := planOf(t, record.Mapped, config, ""); !plan.Sudo || !plan.Containers {
		t.Error("the defaults do not apply under mapped ownership")
	}
	if plan := planOf(t, record.ACL, config, ""); plan.Sudo || plan.Containers {
		t.Error("the defaults keep every session from starting")
	}
}

func TestClientsAreLedToTheProjectsEngineUnlessThePolicyNamesAnother(t *testing.T) {
	if env := planOf(t, record.Mapped, "", "").Env; env[dockerHost]+env[podmanHost] != "" {
		t.Errorf("without containers, the variables are %q", env)
	}
	plan := planOf(t, record.Mapped, "", "session.containers = true\nsession.env.DOCKER_HOST = 'tcp://localhost:2375'")
	if plan.Env[dockerHost] != "tcp://localhost:2375" || plan.Env[podmanHost] != "unix:///run/docker.sock" || len(plan.Warnings) != 1 {
		t.Errorf("the variables are %q, with the warnings %q", plan.Env, plan.Warnings)
	}
}

func TestGrantsThatAreInAFeaturesWayAreNamed(t *testing.T) {
	const grants = "files = { read = ['/usr/local', '/opt/node'], write = ['/var/run/docker.sock'] }\n"
	if plan := planOf(t, record.Mapped, "", grants); len(plan.Warnings) != 0 || len(plan.Write) != 1 {
		t.Errorf("with both off, the grants are %q, with the warnings %q", plan.Write, plan.Warnings)
	}
	plan := planOf(t, record.Mapped, "", grants+"session = { sudo = true, containers = true }")
	if len(plan.Write) != 0 || len(plan.Warnings) != 2 || !strings.Contains(plan.Warnings[0], "/usr/local") || !strings.Contains(plan.Warnings[1], "docker.sock") {
		t.Errorf("with both on, the grants are %q, with the warnings %q", plan.Write, plan.Warnings)
	}
}

func TestOnlyAPlanWithAptDependsOnTheMachinesSources(t *testing.T) {
	if sources := planOf(t, record.Mapped, "", "").Sources; len(sources) != 0 {
		t.Errorf("a plan without the preset depends on %q", sources)
	}
	if _, noted := planOf(t, record.Mapped, "defaults.network.allow = ['@APT']", "").Sources["/etc/apt/sources.list"]; !noted {
		t.Error("a plan with the preset does not depend on the sources")
	}
}

func TestDockerStandsForPodmanWhereThereIsNoOther(t *testing.T) {
	script, dir := dockerOrPodman(), t.TempDir()
	for _, c := range []struct{ installed, want string }{{"other", "neither"}, {"podman", "podman ps -a"}, {"docker", "docker ps -a"}} {
		if err := os.WriteFile(filepath.Join(dir, c.installed), []byte("#!/bin/sh\necho "+c.installed+` "$@"`), 0o700); err != nil {
			t.Fatal(err)
		}
		cmd := exec.Command("/bin/sh", "-c", script, "docker", "ps", "-a")
		cmd.Env = []string{"PATH=" + dir}
		if out, err := cmd.CombinedOutput(); !strings.Contains(string(out), c.want) || (err == nil) == (c.installed == "other") {
			t.Errorf("with %s: %v: %s", c.installed, err, out)
		}
	}
}
