package audit

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"agentuser/internal/sys/safepath"
)

// location names a file by its filesystem and its path there, so that it is the
// same through every bind mount.
type location struct{ device, path string }

func (l location) join(rel string) location { return location{l.device, filepath.Join(l.path, rel)} }

func (l location) within(dir location) bool {
	return l.device == dir.device && safepath.Within(l.path, dir.path)
}

type mount struct {
	root     location
	point    string
	fsType   string
	readOnly bool
}

// isSearched holds for local filesystems. Read-only mounts are left out: they
// are snapshots, which hold old copies of projects, or second views of a writable one.
func (m mount) isSearched() bool {
	return !m.readOnly && slices.Contains([]string{
		"bcachefs", "btrfs", "ext2", "ext3", "ext4", "f2fs", "jfs", "nilfs2", "ntfs3", "overlay", "reiserfs", "tmpfs", "xfs", "zfs",
	}, m.fsType)
}

// mountTable holds the mounts that no later one covers.
type mountTable []mount

func readMountTable() (mountTable, error) {
	text, err := os.ReadFile("/proc/self/mountinfo")
	return parseMountTable(string(text)), err
}

// parseMountTable reads the format of proc_pid_mountinfo(5).
func parseMountTable(text string) mountTable {
	var table mountTable
	for line := range strings.Lines(text) {
		fields := strings.Fields(line)
		dash := slices.Index(fields, "-")
		if dash < 6 || dash == len(fields)-1 {
			continue
		}
		m := mount{root: location{fields[2], unescape(fields[3])}, point: unescape(fields[4]), fsType: fields[dash+1]}
		m.readOnly = slices.Contains(strings.Split(fields[5], ","), "ro")
		table = append(slices.DeleteFunc(table, func(under mount) bool { return under.point == m.point }), m)
	}
	return table
}

// unescape undoes the octal escapes of spaces, tabs, line feeds and backslashes.
func unescape(field string) string {
	parts := strings.Split(field, `\`)
	for i, part := range parts[1:] {
		if code, err := strconv.ParseUint(part[:min(3, len(part))], 8, 8); err == nil {
			parts[i+1] = string([]byte{byte(code)}) + part[min(3, len(part)):]
		}
	}
	return strings.Join(parts, "")
}

// locate finds an absolute path that holds no link.
func (t mountTable) locate(path string) location {
	var nearest mount
	for _, m := range t {
		if safepath.Within(path, m.point) && len(m.point) > len(nearest.point) {
			nearest = m
		}
	}
	return nearest.root.join(strings.TrimPrefix(path, nearest.point))
}
