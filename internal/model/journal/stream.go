package journal

import (
	"fmt"
	"strconv"
	"strings"
)

// Stream names one hash chain: a project's, or the Machine's.
//
// A project is known by its account's uid as well as its name. Uids are never
// reused, so a later project of the same name has a stream of its own.
type Stream struct {
	Project string `json:"project,omitempty"`
	UID     uint32 `json:"uid,omitempty"`
}

// Of returns the stream of the project whose agent account has the given uid.
func Of(project string, uid uint32) Stream { return Stream{Project: project, UID: uid} }

// Machine returns the stream for events that belong to no existing project.
func Machine() Stream { return Stream{} }

// machineName cannot be a project's name, which starts with a letter or digit.
const machineName = "_machine"

// String returns the prefix of the stream's file names, such as "myproj.70001".
func (s Stream) String() string {
	if s == Machine() {
		return machineName
	}
	return s.Project + "." + strconv.FormatUint(uint64(s.UID), 10)
}

// Check makes sure that the stream's name is safe as part of a file name.
func (s Stream) Check() error {
	if s == Machine() {
		return nil
	}
	if s.UID == 0 || s.Project == "" || strings.Trim(s.Project, "abcdefghijklmnopqrstuvwxyz0123456789_-") != "" {
		return fmt.Errorf("no log for project %q with uid %d", s.Project, s.UID)
	}
	return nil
}
