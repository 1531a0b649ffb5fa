package job

import (
	"agentuser/internal/model/system"
	"agentuser/internal/sys/child"
)

// Disk watches the space that all projects take. It is told the reserve, and its
// file is a listener. A keeper connects for each session, sends a DiskProject,
// again whenever the limit changes, and gets DiskReports. When its parent hangs
// up, it watches the sessions that it has until they end.
const Disk child.Service[int64] = "disk"

// DiskProject is what to watch for one project.
type DiskProject struct {
	Name string
	UID  uint32 // of its processes
	// IDs are the further uids that those have, if the session has sudo or containers.
	IDs system.Range
	// Dirs need not exist. Only root may control the folders above them.
	Dirs  []string
	Limit int64 // bytes; zero is none
	// Places are the other folders that the session can write. The reserve holds on their filesystems too.
	Places []string
}

// DefaultReserve is the free space that is kept on a filesystem of that size, unless the admin says otherwise.
func DefaultReserve(total int64) int64 { return min(1<<30, total/10) }

// DiskReport is first a notice for the person, or none. Any later one has a
// Cause, and says why the session must end.
type DiskReport struct{ Cause, Message string }
