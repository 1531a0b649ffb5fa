package sudo

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/people"
)

func mustParse(t *testing.T, line string) *options {
	t.Helper()
	o, err := parse(strings.Fields(line))
	if err != nil {
		t.Fatalf("sudo %s: %v", line, err)
	}
	return o
}

func TestParse(t *testing.T) {
	id := []string{"id"}
	for line, want := range map[string]options{
		"id -u":                           {command: []string{"id", "-u"}},
		"-nEHupostgres id":                {user: "postgres", keepEnv: true, setHome: true, command: id},
		"-iu #5":                          {user: "#5", login: true},
		"--user a --group=b --chd /c id":  {user: "a", group: "b", dir: "/c", command: id},
		"--preserve-env id":               {keepEnv: true, command: id},
		"--preserve-env=A,B -p -s -bP id": {keep: []string{"A", "B"}, background: true, keepGroups: true, command: id},
		"A=1 -u a B==2 id C=3":            {user: "a", set: []string{"A=1", "B==2"}, command: []string{"id", "C=3"}},
		"-s A=1":                          {shell: true, set: []string{"A=1"}},
		"A=1 -- B=2 -u":                   {set: []string{"A=1"}, command: []string{"B=2", "-u"}},
		"/a=b":                            {command: []string{"/a=b"}},
		"-k":                              {reset: true},
	} {
		if diff := cmp.Diff(&want, mustParse(t, line), cmp.AllowUnexported(options{}), cmpopts.EquateEmpty()); diff != "" {
			t.Errorf("sudo %s (-want +got):\n%s", line, diff)
		}
	}
}

func TestParseRefuses(t *testing.T) {
	for line, want := range map[string]string{
		"":                      "no command",
		"A=1":                   "no command",
		"-x id":                 "unknown",
		"--pre id":              "unknown",
		"-u":                    "needs an argument",
		"--user= id":            "needs a value",
		"-is":                   "both the -i and -s",
		"-iE":                   "both the -i and -E",
		"-lv":                   "only one",
		"-K id":                 "no command",
		"-C 5 id":               "-C, --close-from is not supported",
		"--host=a id":           "option --host is not supported",
		"--preserve-env=A=1 id": "invalid environment variable name",
	} {
		if _, err := parse(strings.Fields(line)); err == nil || !strings.Contains(err.Error(), want) || hint.Of(err) != usage {
			t.Errorf("sudo %s: got %v, want %q and the usage", line, err, want)
		}
	}
}

func TestEnvironment(t *testing.T) {
	caller, target := people.User{Name: "agent", UID: 7, GID: 8}, people.User{Name: "root", Home: "/root", Shell: "/bin/bash"}
	from := variables{
		"HOME": "/home/agent", "PATH": "/mine", "TOKEN": "x", "LD_PRELOAD": "x", "LANG": "C", "LC_ALL": "../x", "TZ": ":/usr/share/zoneinfo/../x",
		"PS1": "() { :; }", "AGENTUSER_DRAFT": "d", "SSL_CERT_FILE": "/bundle", "JAVA_TOOL_OPTIONS": "-Dtrust",
	}
	const always = `AGENTUSER_DRAFT=d JAVA_TOOL_OPTIONS=-Dtrust LANG=C LOGNAME=root PATH=` + securePath + ` SHELL=/bin/bash SSL_CERT_FILE=/bundle
		SUDO_COMMAND=/bin/id SUDO_GID=8 SUDO_UID=7 SUDO_USER=agent TERM=unknown USER=root `
	for line, more := range map[string]string{
		"id":                               "HOME=/root MAIL=/var/mail/root",
		"-E id":                            "HOME=/home/agent TOKEN=x",
		"-EH id":                           "HOME=/root TOKEN=x",
		"--preserve-env=PATH,NONE A=b= id": "HOME=/root MAIL=/var/mail/root PATH=/mine A=b=",
	} {
		got := environment(mustParse(t, line), from, caller, target, command{path: "/bin/id"})
		if diff := cmp.Diff(variablesOf(strings.Fields(always+more)), got); diff != "" {
			t.Errorf("sudo %s (-want +got):\n%s", line, diff)
		}
	}
}

func TestSummaryFitsInAVariable(t *testing.T) {
	c := command{path: "/bin/rm", typed: []string{strings.Repeat("x", 1<<17), "y"}}
	if got := len(c.summary()); got != len("/bin/rm ")+4096 {
		t.Errorf("SUDO_COMMAND has %d bytes", got)
	}
}

func TestTarget(t *testing.T) {
	known := accounts{
		passwd: "root:x:0:0::/root:/bin/bash\njunk\nagent:x:7:8::/home/agent:/bin/zsh\npostgres:x:100:101::/var/lib/postgresql:\n",
		group:  "root:x:0:\nbad:x:y:postgres\nssl-cert:x:102:other,postgres\npostgres:x:101:postgres\n",
	}
	caller := people.User{Name: "agent", UID: 7, GID: 8, Groups: []uint32{8}}
	for line, want := range map[string]people.User{
		"id":             {Name: "root", Groups: []uint32{0}, Home: "/root", Shell: "/bin/bash"},
		"-P id":          {Name: "root", Groups: []uint32{8}, Home: "/root", Shell: "/bin/bash"},
		"-u #100 id":     {Name: "postgres", UID: 100, GID: 101, Groups: []uint32{101, 102}, Home: "/var/lib/postgresql", Shell: "/bin/sh"},
		"-g ssl-cert id": {Name: "agent", UID: 7, GID: 102, Groups: []uint32{8, 102}, Home: "/home/agent", Shell: "/bin/zsh"},
	} {
		got, err := known.target(mustParse(t, line), caller)
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("sudo %s: %v (-want +got):\n%s", line, err, diff)
		}
	}
	for _, line := range []string{"-u 100 id", "-u #-1 id", "-u junk id", "-g bad id"} {
		if _, err := known.target(mustParse(t, line), caller); err == nil || !strings.HasPrefix(err.Error(), "unknown") {
			t.Errorf("sudo %s: got %v", line, err)
		}
	}
}
