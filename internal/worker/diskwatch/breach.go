package diskwatch

import "fmt"

// Cause says why a project must stop.
type Cause string

// The causes.
const (
	OverLimit Cause = "over-limit" // its folders take more than its limit
	TooDeep   Cause = "too-deep"   // its folders cannot be measured
	Reserve   Cause = "reserve"    // it was writing while the disk was nearly full
	DiskFull  Cause = "disk-full"  // half of the reserve went too, whoever took it
)

// Breach is the reason to end a project's sessions.
type Breach struct {
	Project string
	Cause   Cause
	// Used and Limit are the project's, for OverLimit.
	Used, Limit int64
	// Free is what the disk has left, for Reserve and DiskFull.
	Free int64
	// Place is a folder on that disk, unless it is the service's own.
	Place string
}

// String tells the user what happened and what to do.
func (b Breach) String() string {
	var why string
	switch b.Cause {
	case OverLimit:
		return fmt.Sprintf("%s was stopped: %s. Log in again and delete files, or raise `disk` under [limits]: agentuser edit %s",
			b.Project, overLimit(b.Used, b.Limit), b.Project)
	case TooDeep:
		why = tooDeep()
	case Reserve:
		why = "it kept writing while " + nearlyFull(b.Place, b.Free)
	default:
		why = nearlyFull(b.Place, b.Free) + ", and filling"
	}
	return fmt.Sprintf("%s was stopped: %s. You can log in again to delete files.", b.Project, why)
}

func overLimit(used, limit int64) string {
	return fmt.Sprintf("its home, /tmp, drafts and what it has installed take %d MiB, and its disk limit is %d MiB", (used+1<<20-1)>>20, limit>>20)
}

func tooDeep() string {
	return fmt.Sprintf("its home, /tmp, drafts or what it has installed have folders more than %d deep, so its disk limit cannot be checked", maxDepth)
}

func nearlyFull(place string, free int64) string {
	disk := "the machine's disk"
	if place != "" {
		disk = "the disk of " + place
	}
	return fmt.Sprintf("%s is nearly out of space or inodes (%d MiB free)", disk, free>>20)
}
