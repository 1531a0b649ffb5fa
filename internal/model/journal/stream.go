package journal

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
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
	// Exec marks a project's second chain, which has the commands that ran.
	Exec bool `json:"exec,omitempty"`
}

// Commands returns the chain of the commands that ran in the stream's project.
//
// If they shared a chain with the other events, a build would push logins out. Without a
// budget for this chain, an agent could push out its own earlier commands.
func (s Stream) Commands() Stream {
	s.Exec = true
	return s
}

const execSuffix = "exec"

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
	name := s.Project + "." + strconv.FormatUint(uint64(s.UID), 10)
	if s.Exec {
		name += "." + execSuffix
	}
	return name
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

// Segment is the name of one of the stream's segments.
func (s Stream) Segment(n int) string { return fmt.Sprintf("%s.%06d.jsonl", s, n) }

// HeadFile is the name of the stream's head file.
func (s Stream) HeadFile() string { return s.String() + ".head" }

// CutStream splits a file name into its stream and what follows the next dot.
func CutStream(name string) (stream Stream, rest string, ok bool) {
	project, rest, _ := strings.Cut(name, ".")
	if project == machineName {
		return Machine(), rest, true
	}
	number, rest, _ := strings.Cut(rest, ".")
	uid, err := strconv.ParseUint(number, 10, 32)
	stream = Of(project, uint32(uid))
	rest, stream.Exec = strings.CutPrefix(rest, execSuffix+".")
	return stream, rest, err == nil && project != "" && stream.Check() == nil
}

// Names lists the files in dir of the streams for which wanted holds.
func Names(dir string, wanted func(Stream) bool) (names []string, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, entry := range entries {
		if stream, _, ok := CutStream(entry.Name()); ok && wanted(stream) {
			names = append(names, entry.Name())
		}
	}
	return names, nil
}
