package tests

import (
	"fmt"
	"testing"

	"agentuser/internal/model/settings"
	"agentuser/internal/model/status"
	"agentuser/internal/sys/layout"
	"agentuser/tests/workstation"
)

func TestSudoAndDockerExplainThemselvesWhileTheyAreOff(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	setSudo, setContainers := "agentuser set "+p.name+" session.sudo true", "agentuser set "+p.name+" session.containers true"
	for _, script := range []string{"sudo -n true", "sh -c 'sudo apt-get install x'", "env sudo true"} {
		if said := p.ssh(script).exits(1).says("sudo is off", setSudo); said.stdout != "" {
			t.Errorf("a script would read the explanation as output: %v", said)
		}
	}
	for _, script := range []string{"docker compose up", "docker-compose up", "podman ps", "docker"} {
		p.ssh(script).exits(1).says("containers are off", setContainers)
	}
	p.draft("d").ssh("sudo true").exits(1).says(setSudo)
	p.ssh("agentuser status").ok().says("Sudo       off", "Containers off", setSudo, setContainers)
	var s status.Status
	p.ssh("agentuser status --json").ok().decode(&s)
	if s.Sudo.On || s.Sudo.Remedy != setSudo || s.Containers.On || s.Containers.Remedy != setContainers {
		t.Errorf("sudo is %+v, and containers are %+v", s.Sudo, s.Containers)
	}
	p.ssh("cat /etc/claude-code/CLAUDE.md").ok().says("`sudo` is off", "Containers are off")
}

func TestAClientThatIsPointedAtAnEngineRunsAsItIs(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.ssh(`mkdir -p ~/.local/bin; cd ~/.local/bin; printf '#!/bin/sh\necho "client: $DOCKER_HOST $*"\n' >docker; chmod +x docker; cp docker podman`).ok()
	p.ssh("docker ps").exits(1).says("containers are off")
	p.ssh("docker -H tcp://localhost:2375 ps").prints("client:  -H tcp://localhost:2375 ps")
	p.here("set", "session.env.DOCKER_HOST", "tcp://localhost:2375").ok()
	p.ssh("docker ps 'a *'").prints("client: tcp://localhost:2375 ps a *")
	p.ssh("podman ps").exits(1).says("containers are off")
	p.here("set", "session.nested", "true").ok()
	p.ssh("podman ps").ok().says("client:")
}

func TestTheOwnersDockerSettingsStayOutside(t *testing.T) {
	t.Parallel()
	owner := newPerson(t)
	owner.write(t, owner.home()+"/.docker/config.json", `{"currentContext": "production", "auths": {"a.example": {"auth": "bWFkZTp1cA=="}}}`)
	owner.sh(t, `echo 'export DOCKER_HOST=ssh://production DOCKER_CONTEXT=production DOCKER_CONFIG=~/.docker CONTAINER_HOST=ssh://production' | tee -a .profile >>.bashrc`).ok()
	p := newFolder(t, owner)
	p.provision().ok()
	p.ssh("env; cat ~/.docker/* "+owner.home()+"/.docker/*; docker ps").exits(1).says("containers are off").lacks("production", "DOCKER_")
}

func TestSetTurnsSudoAndContainersOnAndNamesTheirPresets(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.here("set", "session.containers", "on").ok().says("session.containers = true", "agentuser allow "+p.name+" @containers")
	p.here("allow", "@containers").ok()
	p.here("set", "session.containers", "on").ok().lacks("agentuser allow")
	p.here("set", "session.sudo", "true").ok()
	p.here("show").ok().says("sudo, containers")
	var d settings.Details
	p.here("show", "--json").ok().decode(&d)
	if !d.Session.Sudo || !d.Session.Containers {
		t.Errorf("the session has %+v", d.Session)
	}
	p.here("log", "--kind", "policy").says("+session.sudo true", "+session.containers true")
	p.here("set", "session.sudo", "false").ok().lacks("@apt")
}

func TestSudoAndContainersNeedMappedOwnership(t *testing.T) {
	t.Parallel()
	p := newProject(t, "--ownership", "acl")
	way := "sudo agentuser provision " + p.name + " --ownership mapped"
	p.here("set", "session.sudo", "true").fails("needs mapped ownership", way)
	p.here("set", "session.containers", "true").fails("needs mapped ownership", way)
	p.ssh("sudo true").exits(1).says(way + " && agentuser set")
	p.provision("--ownership", "mapped").ok()
	p.here("set", "session.sudo", "true").ok()
}

func TestTheCeilingForbidsSudoAndContainers(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	p := newProject(t)
	p.here("set", "session.sudo", "true").ok()
	root.write(t, layout.Config, "[ceiling]\nsudo = false\ncontainers = false\n")
	p.here("set", "session.containers", "true").fails("the ceiling does not allow containers")
	p.here("show").ok().says("the ceiling does not allow sudo")
	p.ssh("sudo -n true").exits(1).says("the administrator forbids it", "ceiling.sudo").lacks("agentuser set")
	p.ssh("docker ps").exits(1).says("ceiling.containers").lacks("agentuser set")
	p.ssh("agentuser status").ok().says("ceiling.sudo", "ceiling.containers").lacks("session.sudo true", "session.containers true")
}

func TestThePresetAptFollowsTheMachinesSources(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	first, second, disabled, inner := newHost(t, nil), newHost(t, nil), newHost(t, nil), newHost(t, nil, workstation.LAN)
	root.sh(t, "rm -rf /etc/apt/sources.list*").ok()
	p := newProject(t)
	p.here("set", "session.sudo", "true").ok().says("no apt sources").lacks("agentuser allow")

	root.write(t, "/etc/apt/sources.list", fmt.Sprintf("deb https://me:hunter2@%s/debian stable main\ndeb file:/srv/debs ./\n", first.name))
	root.write(t, "/etc/apt/sources.list.d/more.sources", "Types: deb\nURIs: mirror+file:/etc/apt/mirrors.txt\nSuites: stable\n\nEnabled: no\nTypes: deb\nURIs: http://"+disabled.name+"\nSuites: stable\n")
	root.write(t, "/etc/apt/mirrors.txt", "http://"+inner.name+"/debian\n")
	root.sh(t, "chmod -R a+rX /etc/apt").ok()
	p.here("set", "session.sudo", "true").ok().says("agentuser allow "+p.name+" @apt "+workstation.LAN+"\n", "/etc/apt/sources.list:2").lacks("hunter2")
	p.here("set", "session.sudo", "false").ok()

	probe := fmt.Sprintf(`for host in %s %s %s %s; do curl -fs "http://$host" >/dev/null && printf 'yes ' || printf 'no '; done; echo .`, first.name, second.name, disabled.name, inner.name)
	p.ssh(probe).prints("no no no no .")
	p.here("allow", "@apt").ok().says("agentuser allow " + p.name + " " + workstation.LAN)
	p.ssh(probe).prints("yes no no no .")
	p.here("allow", "@apt", workstation.LAN).ok().lacks("agentuser allow")
	p.ssh(probe).prints("yes no no yes .")
	p.here("show", "--json").ok().says(first.name).lacks("hunter2")

	// The next login brings a change to a session that is running, too.
	running := p.sshCommand(alice, "bash").start()
	running.send(probe + "\n")
	running.expect("yes no no yes .")
	root.write(t, "/etc/apt/mirrors.txt", "http://"+second.name+"/debian\n")
	p.ssh(probe).prints("yes yes no no .")
	running.send(probe + "\n")
	running.expect("yes yes no no .")
}
