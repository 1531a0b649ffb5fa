package diskwatch

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// pidsByUID holds the pids on the machine, by the uid that runs them.
type pidsByUID map[uint32][]string

// of returns a project's, whatever namespaces they are in.
func (all pidsByUID) of(p Project) (pids []string) {
	for uid, some := range all {
		if uid == p.UID || p.IDs.Contains(uid) {
			pids = append(pids, some...)
		}
	}
	return pids
}

func processes() pidsByUID {
	byUID := pidsByUID{}
	for _, name := range names("/proc") {
		var stat unix.Stat_t
		if name[0] >= '1' && name[0] <= '9' && unix.Stat("/proc/"+name, &stat) == nil {
			byUID[stat.Uid] = append(byUID[stat.Uid], name)
		}
	}
	return byUID
}

// names lists a folder of /proc, which may be gone by now.
func names(path string) []string {
	dir, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer dir.Close()
	list, _ := dir.Readdirnames(-1)
	return list
}

// addDeleted counts the files that a process has open or mapped and that have
// no name left. It only ever stats them.
func (t *tally) addDeleted(pid string) {
	for _, table := range []string{"fd", "map_files"} {
		dir := filepath.Join("/proc", pid, table)
		for _, name := range names(dir) {
			path := filepath.Join(dir, name)
			if target, _ := os.Readlink(path); !strings.HasSuffix(target, " (deleted)") {
				continue
			}
			var stat unix.Statx_t
			if unix.Statx(unix.AT_FDCWD, path, unix.AT_STATX_DONT_SYNC, statxFields, &stat) != nil || stat.Nlink != 0 {
				continue
			}
			// A tmpfs is the memory limit's. A file of the project's file server counts once, as the server holds it too.
			var filesystem unix.Statfs_t
			if unix.Statfs(path, &filesystem) == nil && filesystem.Type != unix.TMPFS_MAGIC && filesystem.Type != unix.FUSE_SUPER_MAGIC {
				t.add(&stat)
			}
		}
	}
}

// written returns how many bytes these processes, and the children that they
// have waited for, have sent to any disk and not taken back.
func written(pids []string) (bytes int64) {
	for _, pid := range pids {
		counters, _ := os.ReadFile(filepath.Join("/proc", pid, "io"))
		for line := range strings.Lines(string(counters)) {
			key, value, _ := strings.Cut(strings.TrimSpace(line), ": ")
			n, _ := strconv.ParseInt(value, 10, 64)
			switch key {
			case "write_bytes":
				bytes += n
			case "cancelled_write_bytes":
				bytes -= n
			}
		}
	}
	return bytes
}

// diskState is the state of a filesystem, in bytes.
type diskState struct {
	total, free int64
	// inodes and freeInodes count entrySize for each. They are zero where the
	// filesystem has no fixed number.
	inodes, freeInodes int64
}

func statDisk(dir string) (diskState, error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(dir, &stat); err != nil {
		return diskState{}, &os.PathError{Op: "statfs", Path: dir, Err: err}
	}
	const most = 1 << 48 // some filesystems report no end of inodes
	return diskState{
		total: int64(stat.Blocks) * stat.Frsize, free: int64(stat.Bavail) * stat.Frsize,
		inodes: int64(min(stat.Files, most)) * entrySize, freeInodes: int64(min(stat.Ffree, most)) * entrySize,
	}, nil
}
