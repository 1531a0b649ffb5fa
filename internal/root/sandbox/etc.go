package sandbox

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"agentuser/internal/model/record"
	"agentuser/internal/model/secret"
	"agentuser/internal/owner/guard"
	"agentuser/internal/root/mounts"
	"agentuser/internal/sys/safepath"
)

// profile stands in for the distribution's, which would reset PATH.
const profile = `if [ -n "${BASH_VERSION-}" ] && [ -n "${PS1-}" ]; then . /etc/bash.bashrc; fi
`

const bashrc = `[ -n "${PS1-}" ] || return
shopt -s checkwinsize histappend
PS1='\[\e[1;33m\]\u${AGENTUSER_DRAFT:++$AGENTUSER_DRAFT}\[\e[0m\]:\w\$ '
alias ls='ls --color=auto' grep='grep --color=auto'
if [ -r /usr/share/bash-completion/bash_completion ]; then . /usr/share/bash-completion/bash_completion; fi
`

func (d *Description) generatedEtc() []mounts.File {
	p := d.Project
	etc := map[string]string{
		"passwd": fmt.Sprintf("root:x:0:0:root:/root:/usr/sbin/nologin\n%s:x:%d:%d::%s:%s\nnobody:x:65534:65534::/nonexistent:/usr/sbin/nologin\n",
			p.Account(), p.UID, p.GID, d.home(), d.Shells()[0]),
		"group":         fmt.Sprintf("root:x:0:\n%s:x:%d:\nnogroup:x:65534:\n", p.Account(), p.GID),
		"nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\nservices: files\nprotocols: files\n",
		"hostname":      d.hostname() + "\n",
		"hosts":         fmt.Sprintf("127.0.0.1 localhost %s\n::1 localhost ip6-localhost\n", d.hostname()),
		"resolv.conf":   "nameserver 127.0.0.1\n",
		"machine-id":    fmt.Sprintf("%016x%016x\n", p.Created.UnixNano()&(1<<63-1), p.UID),
		"profile":       profile,
		"bash.bashrc":   bashrc,
		"gitconfig":     d.gitconfig(),
	}
	maps.Copy(etc, d.session.Etc)
	var files []mounts.File
	for _, name := range slices.Sorted(maps.Keys(etc)) {
		files = append(files, mounts.File{Path: filepath.Join("/etc", name), Content: []byte(etc[name])})
	}
	return files
}

// Shells lists the shells to try: the owner's if the sandbox has it, else bash.
func (d *Description) Shells() []string {
	shell := d.Project.Shell
	system := slices.Contains([]string{"/bin", "/usr/bin", "/usr/local/bin"}, filepath.Dir(shell))
	granted := slices.ContainsFunc(d.Read, func(dir string) bool { return safepath.Within(shell, dir) })
	refuses := slices.Contains([]string{"nologin", "false", "true"}, filepath.Base(shell))
	if (system || granted) && !refuses && !strings.ContainsAny(shell, ":\n") {
		return []string{shell, "/bin/bash"}
	}
	return []string{"/bin/bash"}
}

func (d *Description) gitconfig() string {
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", " ", "\x00", "")
	config := "[user]\n"
	if d.Project.GitName != "" {
		config += fmt.Sprintf("\tname = \"%s\"\n", quote.Replace(d.Project.GitName))
	}
	if d.Project.GitEmail != "" {
		config += fmt.Sprintf("\temail = \"%s\"\n", quote.Replace(d.Project.GitEmail))
	}
	if d.Project.Ownership == record.Mapped {
		// The index holds each file's owner, which differs between the two sides. Each
		// side's git would read the whole tree again after the other's had run.
		config += "[core]\n\tcheckStat = minimal\n"
	}
	return config + guard.SandboxGitConfig + "[include]\n\tpath = " + secret.GitConfig + "\n"
}
