package sudo

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"

	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/pathinfo"
	"agentuser/internal/sys/people"
)

// command is what sudo executes.
type command struct {
	path  string
	argv  []string
	typed []string // the arguments, before any quoting for a shell
}

// commandOf finds the program. shell is the caller's.
func commandOf(o *options, shell string, target people.User) (c command, err error) {
	switch {
	case o.login:
		c.argv = []string{target.Shell}
	case o.shell:
		c.argv = []string{cmp.Or(shell, "/bin/sh")}
	default:
		c.argv, c.typed = o.command, o.command[1:]
	}
	if c.path, err = find(c.argv[0], o.dir); err != nil {
		return c, err
	}
	if o.login {
		c.argv[0] = "-" + filepath.Base(c.path)
	}
	if (o.login || o.shell) && len(o.command) > 0 {
		if c.argv[0] == "-bash" { // with -c, its name alone does not make it read the profile
			c.argv = append(c.argv, "--login")
		}
		c.argv, c.typed = append(c.argv, "-c", quote(o.command)), append([]string{"-c"}, o.command...)
	}
	return c, nil
}

// quote joins words for a shell's -c. Like the real sudo it leaves "$" alone, so the shell expands variables.
func quote(words []string) string {
	var line []byte
	for i, word := range words {
		if i > 0 {
			line = append(line, ' ')
		}
		for _, b := range []byte(word) {
			if plain := 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' || '0' <= b && b <= '9' || b == '_' || b == '-' || b == '$'; !plain {
				line = append(line, '\\')
			}
			line = append(line, b)
		}
	}
	return string(line)
}

// find looks in securePath for a name without a slash. Any other is taken from dir, unless that is "".
func find(name, dir string) (string, error) {
	if !strings.Contains(name, "/") {
		for _, folder := range filepath.SplitList(securePath) {
			if path := folder + "/" + name; pathinfo.IsProgram(path) {
				return path, nil
			}
		}
	} else if (dir == "" || filepath.IsAbs(name)) && pathinfo.IsProgram(name) || dir != "" && !filepath.IsAbs(name) && pathinfo.IsProgram(dir+"/"+name) {
		return name, nil
	}
	err := fmt.Errorf("%s: command not found", name)
	if name == "cd" {
		return "", hint.Errorf("%w", err).Next("It is built into the shell. Use sudo -s for a shell, or sudo -D for another directory.")
	}
	return "", err
}

// summary is the value of SUDO_COMMAND. Its arguments are cut short, as one variable holds less than a command line.
func (c command) summary() string {
	const limit = 4096
	if len(c.typed) == 0 {
		return c.path
	}
	args := strings.Join(c.typed, " ")
	return c.path + " " + args[:min(len(args), limit)]
}
