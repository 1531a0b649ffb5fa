package discover

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"agentuser/internal/model/exposure"
	"agentuser/internal/sys/pathinfo"
	"agentuser/internal/sys/stamp"
)

// startup is what can be told of a shell's start-up files without running them.
type startup struct {
	home, shell string
	writable    []string
	variables   map[string]string // as far as they are known

	sources stamp.Files
	text    strings.Builder // of the owner's own files, less comments
	exposed string          // a file that an agent can write
}

const (
	mostStartupFiles = 300
	startupFileLimit = 256 << 10
)

// startupFiles lists the system's and the owner's files of each shell, in the order that it reads them.
func startupFiles(shell string) string {
	switch filepath.Base(shell) {
	case "zsh":
		return `/etc/zshenv /etc/zprofile /etc/zshrc /etc/zsh/z* /etc/profile.d/*.sh
			~/.zshenv $ZDOTDIR/.zshenv $ZDOTDIR/.zprofile $ZDOTDIR/.zshrc $ZDOTDIR/.zlogin ~/.oh-my-zsh/custom/*.zsh`
	case "fish":
		return `/etc/fish/config.fish /etc/fish/conf.d/*.fish $XDG_CONFIG_HOME/fish/conf.d/*.fish
			$XDG_CONFIG_HOME/fish/config.fish $XDG_CONFIG_HOME/fish/fish_variables`
	case "csh", "tcsh":
		return `/etc/csh.cshrc /etc/csh.login ~/.tcshrc ~/.cshrc ~/.login`
	case "bash":
		return `/etc/profile /etc/profile.d/*.sh /etc/bash.bashrc /etc/bashrc ~/.bash_profile ~/.bash_login ~/.profile ~/.bashrc`
	}
	return `/etc/profile /etc/profile.d/*.sh ~/.profile ~/.kshrc ~/.mkshrc`
}

// miseStartupFiles choose what mise puts on PATH, and can have it run programs.
const miseStartupFiles = `$MISE_GLOBAL_CONFIG_FILE $XDG_CONFIG_HOME/mise/config.toml $XDG_CONFIG_HOME/mise/conf.d/*.toml ~/mise.toml ~/.mise.toml ~/.tool-versions`

// readStartup finds a shell's start-up files and those that they seem to source.
// known holds the variables of an earlier answer, if there was one.
//
// It runs nothing, so it misses a file whose name a command computes, and any program
// that a start-up file runs. Neither is watched, or checked against writable.
func readStartup(home, shell string, known map[string]string, writable []string) *startup {
	s := &startup{home: home, shell: shell, writable: writable, sources: stamp.Files{}}
	s.variables = map[string]string{"HOME": home, "ZDOTDIR": home, "XDG_CONFIG_HOME": filepath.Join(home, ".config")}
	maps.Copy(s.variables, known)
	for _, file := range sessionFiles() {
		s.sources.Add(file)
	}
	s.addAll(startupFiles(shell))
	for _, other := range []string{"zsh", "fish"} {
		if s.mentions(`exec +\S*` + other) {
			s.addAll(startupFiles(other))
		}
	}
	if s.mentions(`\bmise\b`) {
		s.addAll(miseStartupFiles)
	}
	return s
}

func (s *startup) mentions(pattern string) bool {
	return regexp.MustCompile(pattern).MatchString(s.text.String())
}

// addAll takes in each word that is a full path, or a pattern for such, once it is expanded.
func (s *startup) addAll(words string) {
	for word := range strings.FieldsSeq(words) {
		path := s.expand(word)
		if !filepath.IsAbs(path) {
			continue
		}
		folder, pattern := filepath.Split(filepath.Clean(path))
		if !strings.Contains(pattern, "*") {
			s.add(folder + pattern)
			continue
		}
		if folder = filepath.Clean(folder); folder != s.home && s.watch(folder) {
			for _, entry := range pathinfo.ReadDir(folder) {
				if matches, _ := filepath.Match(pattern, entry.Name()); matches {
					s.add(filepath.Join(folder, entry.Name()))
				}
			}
		}
	}
}

func (s *startup) add(file string) {
	if _, seen := s.sources[file]; seen || pathinfo.IsFolder(file) || !s.watch(file) || pathinfo.WithinAny(file, "/etc", "/usr") {
		return
	}
	if filepath.Base(file) == ".p10k.zsh" { // a prompt's theme, which names every manager there is
		return
	}
	for line := range strings.Lines(readStart(file, startupFileLimit)) {
		if line = strings.TrimSpace(line); strings.HasPrefix(line, "#") {
			continue
		}
		s.text.WriteString(line + "\n")
		for _, command := range strings.FieldsFunc(line, func(r rune) bool { return strings.ContainsRune(";&|", r) }) {
			s.follow(strings.Fields(command))
		}
	}
}

// follow notes what a command assigns, and takes in what it sources or loops over.
func (s *startup) follow(words []string) {
	for i, word := range words {
		switch word {
		case "then", "else", "do", "{", "and", "or", "export", "builtin":
			continue
		case ".", `\.`, "source", "for":
			s.addAll(strings.Join(words[i+1:], " "))
		case "if", "[", "[[", "test":
			s.awaitAll(words[i+1:])
		}
		if name, value, assigns := strings.Cut(word, "="); assigns && name != "HOME" {
			if value = s.expand(value); filepath.IsAbs(value) {
				s.variables[name] = value
			}
		}
		return
	}
}

// awaitAll notes the missing paths that a condition names. ~/.profile puts ~/.local/bin on PATH once it exists.
func (s *startup) awaitAll(words []string) {
	for _, word := range words {
		path := filepath.Clean(s.expand(word))
		if _, safe := pathinfo.Follow(path, s.writable); safe && filepath.IsAbs(path) && !pathinfo.HoldsAny(path, "") {
			s.watch(path)
		}
	}
}

// expand returns a word as a shell would, or "" if it has a variable that is not known.
func (s *startup) expand(word string) string {
	word = strings.NewReplacer(`"`, "", "'", "").Replace(word)
	if strings.HasPrefix(word, "~/") {
		word = "$HOME" + word[1:]
	}
	known := true
	word = os.Expand(word, func(name string) string {
		name, fallback, _ := strings.Cut(name, ":-")
		value := cmp.Or(s.variables[name], s.expand(fallback))
		known = known && value != ""
		return value
	})
	if !known {
		return ""
	}
	return word
}

// watch notes a path, and reports whether it may be read. It passes over the
// places of files that each new shell writes, such as that of its ssh-agent.
func (s *startup) watch(path string) bool {
	if _, safe := pathinfo.Follow(path, s.writable); !safe {
		s.exposed = path
		return false
	}
	inHome := pathinfo.WithinAny(path, s.home)
	if len(s.sources) >= mostStartupFiles || !inHome && !pathinfo.WithinAny(path, "/etc", "/opt") && !exposure.IsSystem(path) ||
		pathinfo.WithinAny(path, filepath.Join(s.home, ".cache"), filepath.Join(s.home, ".ssh"), filepath.Join(s.home, ".keychain")) {
		return false
	}
	s.sources.Add(path)
	return true
}

// restamp accepts the files as the shell has left them. One that it rewrites at
// each start would otherwise have it asked again at each login.
func (s *startup) restamp() {
	for path := range s.sources {
		s.sources[path] = stamp.Of(path)
	}
}
