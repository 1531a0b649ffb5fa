package seed

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"agentuser/internal/model/exposure"
	"agentuser/internal/model/preset"
	"agentuser/internal/model/seeding"
	"agentuser/internal/owner/discover"
	"agentuser/internal/sys/pathinfo"
)

// Bounds on a bundle.
const (
	maxFile    = 1 << 20
	maxTotal   = 16 << 20
	maxEntries = 5000
	maxDepth   = 10
	// maxSettings is larger, as ~/.claude.json also holds history. Little of it is kept.
	maxSettings = 32 << 20
)

type collector struct {
	home     string
	projects []string
	bundle   seeding.Bundle
	entries  int
	size     int
}

// Collect reads a home with the caller's credentials. It follows links, as people
// keep these files in a dotfiles repository, but none that leads to credentials or
// through one of the projects' folders, where an agent could redirect it.
func Collect(home string, projects []string) seeding.Bundle {
	c := collector{home: home, projects: projects}
	var done []string
	for _, agent := range preset.Agents() {
		for _, settings := range agent.Settings {
			c.addSettings(settings)
		}
		for _, name := range agent.Seed {
			if !slices.Contains(done, name) {
				done = append(done, name)
				c.note(name, c.add(name))
			}
		}
	}
	if lines := discover.ScopedRegistries(home); lines != nil {
		c.bundle.Files = append(c.bundle.Files, seeding.File{Path: ".npmrc", Data: []byte(strings.Join(lines, "\n") + "\n")})
	}
	return c.bundle
}

func (c *collector) note(name string, err error) {
	if err != nil && !errors.Is(err, fs.ErrNotExist) && len(c.bundle.Notes) < seeding.MostNotes {
		c.bundle.Notes = append(c.bundle.Notes, fmt.Sprintf("Did not copy ~/%s to the agent's home: %v.", name, err))
	}
}

func (c *collector) add(name string) error {
	if c.entries++; c.entries > maxEntries || strings.Count(name, "/") > maxDepth {
		return fmt.Errorf("the most is %d files, %d folders deep", maxEntries, maxDepth)
	}
	resolved, err := c.follow(name)
	if err != nil {
		return err
	}
	info, err := os.Stat(resolved)
	switch {
	case err != nil:
		return err
	case exposure.IsCredential(name) || exposure.IsCredential(resolved):
		return errors.New("it looks like credentials")
	case info.IsDir():
		return c.addFolder(name, resolved)
	}
	data, err := read(resolved, maxFile)
	switch {
	case err != nil:
		return err
	case bytes.Contains(data, []byte("PRIVATE KEY-----")):
		return errors.New("it holds a private key")
	case c.size+len(data) > maxTotal:
		return fmt.Errorf("the most is %d MiB in all", maxTotal>>20)
	}
	c.size += len(data)
	c.bundle.Files = append(c.bundle.Files, seeding.File{Path: name, Data: data, Executable: info.Mode()&0o100 != 0})
	return nil
}

func (c *collector) addFolder(name, resolved string) error {
	if home, _ := pathinfo.Follow(c.home, nil); strings.HasPrefix(home+"/", strings.TrimSuffix(resolved, "/")+"/") {
		return errors.New("it leads to the whole home")
	}
	entries, err := os.ReadDir(resolved)
	for _, entry := range entries {
		if base := entry.Name(); base[0] != '.' && base != "node_modules" && base != "__pycache__" && c.entries <= maxEntries {
			c.note(name+"/"+base, c.add(name+"/"+base))
		}
	}
	return err
}

func (c *collector) addSettings(settings preset.Settings) {
	resolved, err := c.follow(settings.File)
	var data []byte
	if err == nil {
		data, err = read(resolved, maxSettings)
	}
	if err == nil {
		data, err = keepOnly(settings, data)
	}
	if c.note(settings.File, err); err == nil && data != nil {
		c.bundle.Files = append(c.bundle.Files, seeding.File{Path: settings.File, Data: data})
	}
}

func (c *collector) follow(name string) (string, error) {
	resolved, safe := pathinfo.Follow(filepath.Join(c.home, name), c.projects)
	if !safe {
		return "", errors.New("it leads into a project")
	}
	return resolved, nil
}

func read(path string, limit int64) ([]byte, error) {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, errors.New("it is not a regular file")
	case info.Size() > limit:
		return nil, fmt.Errorf("it is larger than %d MiB", limit>>20)
	}
	return io.ReadAll(io.LimitReader(f, limit))
}
