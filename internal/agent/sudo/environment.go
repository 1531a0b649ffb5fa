package sudo

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"agentuser/internal/model/secret"
	"agentuser/internal/sys/people"
)

// These are secure_path, env_keep, env_check and env_delete, as Debian has them by default.
const (
	securePath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	kept       = "COLORS DISPLAY DPKG_COLORS HOSTNAME KRB5CCNAME LS_COLORS PS1 PS2 XAUTHORITY XAUTHORIZATION XDG_CURRENT_DESKTOP"
	checked    = "COLORTERM LANG LANGUAGE LC_* LINGUAS TERM TZ"
	deleted    = `BASHOPTS BASH_ENV CDPATH ENV FPATH GLOBIGNORE HOSTALIASES IFS JAVA_TOOL_OPTIONS LD_* LOCALDOMAIN NLSPATH NULLCMD
		PATH_LOCALE PERL5DB PERL5LIB PERL5OPT PERLIO_DEBUG PERLLIB PS4 PYTHONHOME PYTHONINSPECT PYTHONPATH PYTHONUSERBASE READNULLCMD
		RES_OPTIONS RUBYLIB RUBYOPT SHELLOPTS TERMCAP TERMINFO TERMINFO_DIRS TERMPATH TMPPREFIX ZDOTDIR _RLD*`
)

// ofSandbox is kept too, as are the variables for the project's authority: tools need them to work in a sandbox.
const ofSandbox = "AGENTUSER_* CONTAINER_HOST DOCKER_HOST OMP_NUM_THREADS PYTHON_CPU_COUNT TESTCONTAINERS_*"

// listed reports whether one of these lists has the name.
func listed(list, name string) bool {
	return slices.ContainsFunc(strings.Fields(list), func(entry string) bool {
		prefix, open := strings.CutSuffix(entry, "*")
		return name == entry || open && strings.HasPrefix(name, prefix)
	})
}

// passes reports whether the command gets a variable of the caller's without being asked for it by name.
func passes(name, value string, keepEnv bool) bool {
	_, forTrust := secret.TrustVariables()[name]
	switch {
	case strings.HasPrefix(value, "()"): // a function of bash's
		return false
	case forTrust, listed(ofSandbox, name):
		return true
	case name == "TZ":
		return isPlainZone(value)
	case listed(checked, name):
		return !strings.ContainsAny(value, "/%")
	case keepEnv:
		return !listed(deleted, name)
	}
	return listed(kept, name)
}

func isPlainZone(zone string) bool {
	zone = strings.TrimPrefix(zone, ":")
	return (!strings.HasPrefix(zone, "/") || strings.HasPrefix(zone, "/usr/share/zoneinfo/")) &&
		!slices.Contains(strings.Split(zone, "/"), "..") &&
		!strings.ContainsFunc(zone, func(r rune) bool { return r <= ' ' || r > '~' })
}

// variables holds an environment by name.
type variables map[string]string

func variablesOf(pairs []string) variables {
	v := variables{}
	for _, pair := range pairs {
		if name, value, ok := strings.Cut(pair, "="); ok {
			v[name] = value
		}
	}
	return v
}

func (v variables) pairs() (pairs []string) {
	for _, name := range slices.Sorted(maps.Keys(v)) {
		pairs = append(pairs, name+"="+v[name])
	}
	return pairs
}

// environment returns the command's, given the caller's.
func environment(o *options, from variables, caller, target people.User, c command) variables {
	env := variables{"TERM": "unknown", "SHELL": target.Shell}
	for name, value := range from {
		if passes(name, value, o.keepEnv) {
			env[name] = value
		}
	}
	if o.shell {
		env["SHELL"] = c.argv[0]
	}
	if !o.keepEnv {
		env["MAIL"] = "/var/mail/" + target.Name
	}
	if !o.keepEnv || o.setHome {
		env["HOME"] = target.Home
	}
	if prompt, ok := from["SUDO_PS1"]; ok {
		env["PS1"] = prompt
	}
	maps.Copy(env, variables{
		"PATH": securePath, "USER": target.Name, "LOGNAME": target.Name,
		"SUDO_COMMAND": c.summary(), "SUDO_USER": caller.Name,
		"SUDO_UID": strconv.Itoa(int(caller.UID)), "SUDO_GID": strconv.Itoa(int(caller.GID)),
	})
	for _, name := range o.keep {
		if value, ok := from[name]; ok {
			env[name] = value
		}
	}
	maps.Copy(env, variablesOf(o.set))
	return env
}
