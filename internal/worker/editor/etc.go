package editor

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"agentuser/internal/model/dotfiles"
	"agentuser/internal/model/record"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/pathinfo"
)

// profile stands in for the distribution's, which would reset PATH.
const profile = `if [ -n "${BASH_VERSION-}" ] && [ -n "${PS1-}" ]; then . /etc/bash.bashrc; fi
`

// bashrc reads the advice for a missing command itself, as an interactive bash passes over BASH_ENV.
const bashrc = `if [ "${BASH_ENV-}" = ` + dotfiles.Dir + `/not-found.bash ]; then . "$BASH_ENV"; fi
[ -n "${PS1-}" ] || return
shopt -s checkwinsize histappend
PS1='\[\e[1;33m\]\u${AGENTUSER_DRAFT:++$AGENTUSER_DRAFT}\[\e[0m\]:\w\$ '
alias ls='ls --color=auto' grep='grep --color=auto'
if [ -r /usr/share/bash-completion/bash_completion ]; then . /usr/share/bash-completion/bash_completion; fi
`

// generatedEtc returns the files of a sandbox's /etc that are not the machine's, by name.
func generatedEtc(p *record.Project, shell string) map[string]string {
	return map[string]string{
		"passwd": fmt.Sprintf("root:x:0:0:root:/root:/usr/sbin/nologin\n%s:x:%d:%d::%s:%s\nnobody:x:65534:65534::/nonexistent:/usr/sbin/nologin\n",
			p.Account(), p.UID, p.GID, layout.SandboxHome(p.Name), shell),
		"group":         fmt.Sprintf("root:x:0:\n%s:x:%d:\nnogroup:x:65534:\n", p.Account(), p.GID),
		"nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\nservices: files\nprotocols: files\n",
		"resolv.conf":   "nameserver 127.0.0.1\n",
		"machine-id":    fmt.Sprintf("%016x%016x\n", p.Created.UnixNano()&(1<<63-1), p.UID),
		"profile":       profile,
		"bash.bashrc":   bashrc,
		"gitconfig":     gitconfig(p),
	}
}

// shellsOf lists the shells to try: the owner's if the sandbox has it, else bash.
func shellsOf(p *record.Project, read []string) []string {
	shell := p.Shell
	system := slices.Contains([]string{"/bin", "/usr/bin", "/usr/local/bin"}, filepath.Dir(shell))
	granted := pathinfo.WithinAny(shell, read...)
	refuses := slices.Contains([]string{"nologin", "false", "true"}, filepath.Base(shell))
	if (system || granted) && !refuses && !strings.ContainsAny(shell, ":\n") {
		return []string{shell, "/bin/bash"}
	}
	return []string{"/bin/bash"}
}
