package accounts

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// keyFilePatterns returns OpenSSH's default places for authorized keys, and
// those that any AuthorizedKeysFile line under configDir adds, in whichever
// Match block it stands.
func keyFilePatterns(configDir string) ([]string, error) {
	patterns := []string{".ssh/authorized_keys", ".ssh/authorized_keys2"}
	files, err := filepath.Glob(filepath.Join(configDir, "sshd_config.d", "*.conf"))
	if err != nil {
		return nil, err
	}
	for _, file := range append(files, filepath.Join(configDir, "sshd_config")) {
		text, err := readIfPresent(file)
		if err != nil {
			return nil, err
		}
		for line := range strings.Lines(text) {
			words := strings.Fields(strings.NewReplacer("=", " ", `"`, "").Replace(line))
			if len(words) > 1 && strings.EqualFold(words[0], "AuthorizedKeysFile") && words[1] != "none" {
				patterns = append(patterns, words[1:]...)
			}
		}
	}
	return patterns, nil
}

func (c *Census) authorizedKeys(u User) []Deviation {
	expand := strings.NewReplacer("%%", "%", "%h", u.Home, "%u", u.Name, "%U", formatID(u.UID))
	var found []Deviation
	var seen []string
	for _, pattern := range c.keyFiles {
		path := expand.Replace(pattern)
		if !filepath.IsAbs(path) {
			path = filepath.Join(u.Home, path)
		}
		if !slices.Contains(seen, path) && mayHoldKeys(u.Home, path) {
			found = append(found, Deviation{Kind: AuthorizedKeys, Detail: "has SSH keys in " + path, Remedy: "Read the file, then remove it."})
		}
		seen = append(seen, path)
	}
	return found
}

// mayHoldKeys reports whether path is a file with content. Below home, which
// the account controls, no link is followed: a link counts as keys, since sshd
// would follow it.
func mayHoldKeys(home, path string) bool {
	var st unix.Stat_t
	rel, inHome := strings.CutPrefix(path, home+"/")
	if !inHome {
		return unix.Stat(path, &st) == nil && st.Size > 0
	}
	dir, err := unix.Open(home, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(dir)
	fd, err := unix.Openat2(dir, rel, &unix.OpenHow{
		Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS,
	})
	if err != nil {
		return errors.Is(err, unix.ELOOP)
	}
	defer unix.Close(fd)
	return unix.Fstat(fd, &st) == nil && st.Size > 0
}
