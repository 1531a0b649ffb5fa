// Package seed collects what the agents get of their owner's setup: instructions,
// skills, preferences and the MCP servers that were asked for, and never credentials
// or history. It adds the answers to what an agent asks when it first starts.
//
// The presets name what is copied. A key that the owner typed into an
// instruction is copied with it.
package seed

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agentuser/internal/model/dotfiles"
	"agentuser/internal/model/exposure"
	"agentuser/internal/model/preset"
	"agentuser/internal/owner/homedir"
	"agentuser/internal/sys/conffile"
	"agentuser/internal/sys/pathinfo"
	"agentuser/internal/sys/safetext"
)

type collector struct {
	*homedir.Home
	agent preset.Preset // the one whose turn it is
	// seen holds the places of the instructions that were looked at, and whether they were copied.
	seen map[string]bool
	// folders gives the usual name of an agent's folder, such as .claude, by its path.
	folders map[string]string
	// servers holds the names of the owner's MCP servers.
	servers map[string]bool
}

// Collect adds the agents' part to h.
func Collect(_ context.Context, h *homedir.Home) {
	c := &collector{Home: h, seen: map[string]bool{}, folders: map[string]string{}, servers: map[string]bool{}}
	c.findFolders()
	// The small files that make the agents work come first, as the skills may use up the room.
	for _, c.agent = range preset.Agents() {
		for _, name := range slices.Sorted(maps.Keys(c.agent.Home)) {
			text := preset.Brief(c.agent.Home[name], h.Sudo, h.Containers)
			c.leaveOut(name, h.AddHomeFile(dotfiles.HomeFile{File: dotfiles.File{Path: name, Data: []byte(text)}}))
		}
		c.addSettings()
		c.addVariables()
		c.noteOwnSandbox()
	}
	for _, c.agent = range preset.Agents() {
		for _, name := range c.agent.Seed {
			c.add(copying{from: c.source(name), to: name})
		}
		c.addFoldersAbove()
		for _, name := range c.agent.Omit {
			if path := c.source(name); exists(path) {
				c.leaveOut(path, errors.New("it may hold credentials, or commands for your own account"))
			}
		}
	}
	c.noteUnknownServers()
}

func (c *collector) leaveOut(what string, why error) { c.LeaveOut(c.agent.Name, what, why) }

// source returns where the owner has what the agent has at a path in its home.
func (c *collector) source(name string) string {
	top, rest, _ := strings.Cut(name, "/")
	variable, _, _ := strings.Cut(strings.TrimPrefix(c.agent.Moved[top], "$"), "/")
	if filepath.IsAbs(c.Getenv(variable)) {
		return filepath.Join(os.Expand(c.agent.Moved[top], c.Getenv), rest)
	}
	return c.Abs(name)
}

// isShown reports whether the sandbox has the owner's file anyway.
func (c *collector) isShown(path string) bool {
	return exposure.IsSystem(path) || pathinfo.WithinAny(path, slices.Concat([]string{c.Project.Dir}, c.Read, c.Write, c.Set.Read)...)
}

// command returns a line for the owner to type, such as command("allow", host).
func (c *collector) command(verb string, args ...string) string {
	return "agentuser " + verb + " " + safetext.Shell(append([]string{c.Project.Name}, args...)...)
}

func (c *collector) addVariables() {
	for _, name := range c.agent.Variables {
		if value := c.Getenv(name); value != "" {
			c.Set.Env[name] = value
		}
	}
	for _, name := range c.agent.Providers {
		if _, set := c.Env[name]; !set && c.Getenv(name) != "" {
			c.leaveOut(name, fmt.Errorf("another provider needs its own hosts and key; choose it with: %s",
				c.command("set", "session.env."+name, "VALUE")))
		}
	}
}

// noteOwnSandbox says so if the project asks for the agent's own sandbox, whose rules then do not hold.
func (c *collector) noteOwnSandbox() {
	for _, settings := range c.agent.OwnSandbox {
		data, _ := c.ReadProject(settings.File)
		table, _ := conffile.Decode(settings.File, data) // the agent reports a file that is wrong
		for _, key := range settings.Keys {
			value := take(table, c.keyPath(key))
			if value != nil && value != false && !strings.HasSuffix(fmt.Sprint(value), "danger-full-access") {
				c.leaveOut(key+" in the project's "+settings.File, errors.New("the agent's own sandbox is off inside this one"))
			}
		}
	}
}
