package editor

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"agentuser/internal/model/job"
	"agentuser/internal/model/status"
	"agentuser/internal/model/system"
	"agentuser/internal/sys/safetext"
)

// The variables that lead docker's and podman's clients to an engine.
const (
	dockerHost = "DOCKER_HOST"
	podmanHost = "CONTAINER_HOST"
)

// findNext is a shell function that sets $next to the program of a name that our own commands hide, or fails.
const findNext = `find_next() {
	set -f
	IFS=:
	for dir in $PATH; do
		next=$dir/$1
		if [ -f "$next" ] && [ -x "$next" ] && ! [ "$dir" -ef /etc/` + job.CommandsDir + ` ]; then return; fi
	done
	return 1
}
`

// addCommands gives a sandbox the commands that explain a feature that is off, or lead to one that is on.
// They are scripts, so they work from any shell or program, and cost a login nothing but their writing.
// Their folder is first on PATH, so a full path such as /usr/bin/docker passes them by.
// The owner's own Docker variables, contexts and logins are never carried in.
func addCommands(plan *job.Plan, sudo, containers status.Feature) {
	add := func(name, script string) { plan.Etc[filepath.Join(job.CommandsDir, name)] = "#!/bin/sh\n" + script }
	if sudo.On {
		add("sudo", system.SudoScript) // and not one that comes earlier on the owner's PATH
	} else {
		add("sudo", refusal("sudo is", sudo))
	}

	if containers.On {
		for _, name := range []string{dockerHost, podmanHost} {
			if _, set := plan.Env[name]; !set {
				plan.Env[name] = "unix://" + system.EngineSocket
			}
		}
		if !machineHas("docker") {
			add("docker", dockerOrPodman())
		}
		return
	}
	// A client that is pointed at an engine on purpose runs as it is.
	client := func(name, variables string) {
		add(name, findNext+`chosen=`+variables+"\n"+
			`case ${1-} in -H* | --host* | -c | --context* | --url* | --connection*) chosen=yes ;; esac`+"\n"+
			`if [ -n "$chosen" ] && find_next `+name+`; then exec "$next" "$@"; fi`+"\n"+refusal("containers are", containers))
	}
	client("docker", "${"+dockerHost+"-}${DOCKER_CONTEXT-}")
	client("docker-compose", "${"+dockerHost+"-}${DOCKER_CONTEXT-}")
	if plan.Nested { // podman then needs no engine
		client("podman", "yes")
	} else {
		client("podman", "${"+podmanHost+"-}${CONTAINER_CONNECTION-}")
	}
}

// dockerOrPodman is a script that runs docker, if that has been installed since, or else podman, which takes the same arguments.
func dockerOrPodman() string {
	return findNext + `if find_next docker || find_next podman; then exec "$next" "$@"; fi` + "\n" +
		fail(127, "agentuser: this machine has neither the docker command nor podman",
			"An administrator can install one, outside the sandbox. The package is called docker.io, moby-engine or podman.")
}

func machineHas(program string) bool {
	return slices.ContainsFunc([]string{"/usr/local/bin", "/usr/bin"}, func(dir string) bool {
		_, err := os.Stat(filepath.Join(dir, program))
		return err == nil
	})
}

// refusal is a script that says why a feature is off. subject names that, with its verb.
func refusal(subject string, f status.Feature) string {
	lines := []string{"agentuser: " + subject + " off in this sandbox: " + f.Why}
	if f.Remedy != "" {
		lines = append(lines, "For new sessions, the project's owner can type outside: "+f.Remedy)
	}
	return fail(1, lines...)
}

// fail is a script that writes lines to standard error, and ends with a status.
func fail(code int, lines ...string) string {
	return fmt.Sprintf("printf '%%s\\n' %s >&2\nexit %d\n", safetext.Shell(lines...), code)
}
