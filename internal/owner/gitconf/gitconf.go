// Package gitconf carries the owner's git settings into a sandbox: the system's and
// the global ones, with the files that they name, but for credentials and what cannot
// work there.
//
// The owner's own git parses each file. read.go follows the includes, rules.go decides
// on each setting, and what is left is written to dotfiles.GitConfig, which the
// sandbox's /etc/gitconfig includes.
//
// Files that a setting names become read-only copies, at their own paths if they lie in the owner's
// home. A file that this project's agent can write is read by the sandbox's git as it is, and
// nothing that it names outside the project is brought in. A file that another project's agent can
// write gives only the owner's name and address, as that agent would otherwise choose what is read.
package gitconf

import (
	"context"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"agentuser/internal/model/dotfiles"
	"agentuser/internal/owner/homedir"
	"agentuser/internal/sys/safetext"
)

// collector is one call of Collect.
type collector struct {
	*homedir.Home
	git string // the owner's program
	// secretHosts are the "name:port" of all secrets.
	secretHosts []string
	// sshHosts lists the aliases in the owner's ssh configuration.
	sshHosts []sshHost
	// here lists the settings that the owner's git may have in the project, in its order.
	here []setting
	// These count the files that have been read.
	includes, untrustedFiles int
}

// Collect adds the owner's git settings to h. Call it when h has the owner's tools.
func Collect(ctx context.Context, h *homedir.Home) {
	c := &collector{Home: h, secretHosts: slices.Concat(slices.Collect(maps.Values(h.Secrets))...)}
	if c.git = c.trustedProgram("git"); c.git == "" {
		return
	}
	if len(c.secretHosts) > 0 {
		c.readSSHConfig(ctx, ".ssh/config", []string{"*"}, 0)
	}
	settings := c.defaultFiles(ctx)
	for _, path := range c.topFiles(ctx) {
		settings = append(settings, c.read(ctx, path, 0)...)
	}
	here := slices.Concat(c.here, c.repositorySettings(ctx))
	settings = append(settings, c.rewrites(ctx, here)...)
	c.leaveOut("your settings", h.AddFile(dotfiles.File{Path: dotfiles.GitConfig, Data: render(settings)}))
	c.shareIgnoreList(settings)
	c.checkRepository(here)
	c.variables(ctx)
	if outranking := slices.Concat(c.variableSettings(ctx), c.stopSigning(here)); len(outranking) > 0 {
		// Not GIT_CONFIG_KEY_0: agents keep variables with KEY in their name from their commands.
		h.Set.Env["GIT_CONFIG_PARAMETERS"] = parameters(outranking)
	}
}

func (c *collector) leaveOut(what string, why error) { c.LeaveOut("git", safetext.Line(what), why) }

// topFiles lists the files that the owner's git reads before a repository's, in its order.
func (c *collector) topFiles(ctx context.Context) (paths []string) {
	system := c.systemFile(ctx)
	if system != "/etc/gitconfig" { // a build with a prefix of its own would miss the sandbox's
		c.Set.Env["GIT_CONFIG_SYSTEM"] = "/etc/gitconfig"
	}
	if named, set := c.Login.Env["GIT_CONFIG_SYSTEM"]; set {
		system = named
	}
	if !isTrue(c.Getenv("GIT_CONFIG_NOSYSTEM")) {
		paths = append(paths, system)
	}
	if named, set := c.Login.Env["GIT_CONFIG_GLOBAL"]; set {
		paths = append(paths, named)
	} else {
		paths = append(paths, c.inConfigFolder("config"), c.Abs(".gitconfig"))
	}
	return slices.DeleteFunc(paths, func(path string) bool { return !filepath.IsAbs(path) })
}

func (c *collector) inConfigFolder(name string) string {
	return filepath.Join(c.Place("XDG_CONFIG_HOME", ".config"), "git", name)
}

// systemFile asks git which file it would edit: before 2.42 it has no other way to tell.
func (c *collector) systemFile(ctx context.Context) string {
	out, _ := c.run(ctx, nil, append(withoutSettings(), "GIT_EDITOR=echo"), "config", "--system", "--edit")
	return strings.TrimSuffix(out, "\n")
}

var errUnsigned = errors.New("your signing key stays outside, so the agent's commits, tags and pushes are unsigned")

// stopSigning tells the owner if signatures are demanded in the project. It returns
// the settings that outrank the demands in files that the sandbox's git reads itself.
//
// In a project of root's the repository is not read, so a demand there stays in force.
func (c *collector) stopSigning(here []setting) (outranking []setting) {
	last := map[string]setting{}
	for _, s := range here {
		last[s.key()] = s
	}
	var unsigned []string
	for _, demand := range []struct{ key, what string }{
		{"commit.gpgsign", "commits"}, {"tag.gpgsign", "tags"}, {"tag.forcesignannotated", "tags"}, {"push.gpgsign", "pushes"},
	} {
		s, set := last[demand.key]
		if !set || s.isOff() {
			continue
		}
		unsigned = append(unsigned, demand.what)
		c.leaveOut(demand.key, errUnsigned)
		if !s.carried {
			outranking = append(outranking, newSetting(demand.key, "false"))
		}
	}
	if len(unsigned) > 0 {
		c.Set.Notices = append(c.Set.Notices, "git: "+strings.Join(slices.Compact(unsigned), " and ")+" made here are unsigned, as the owner's signing key stays outside")
	}
	return outranking
}
