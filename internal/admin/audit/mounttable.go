package audit

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"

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
	mounts, err := mountinfo.GetMounts(nil)
	return newMountTable(mounts), err
}

func newMountTable(mounts []*mountinfo.Info) mountTable {
	var table mountTable
	for _, info := range mounts {
		m := mount{
			root:     location{fmt.Sprintf("%d:%d", info.Major, info.Minor), info.Root},
			point:    info.Mountpoint,
			fsType:   info.FSType,
			readOnly: slices.Contains(strings.Split(info.Options, ","), "ro"),
		}
		table = append(slices.DeleteFunc(table, func(under mount) bool { return under.point == m.point }), m)
	}
	return table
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
