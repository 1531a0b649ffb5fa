// Package procstat splits the line that /proc/PID/stat holds.
package procstat

import (
	"strings"

	"golang.org/x/sys/unix"
)

// The fields have the numbers of proc_pid_stat(5).
const (
	PID                = 1
	Name               = 2
	State              = 3
	Parent             = 4
	Terminal           = 7
	Flags              = 9
	UserTime           = 14
	SystemTime         = 15
	ChildrenUserTime   = 16
	ChildrenSystemTime = 17
	StartTime          = 22
	ExitSignal         = 38
)

// Line holds the text of each field, by its number.
type Line [ExitSignal + 1]string

// Parse fails with EIO if a field is missing. A process chooses its own name, which may
// hold spaces and parentheses, but no name changes what is read for another field.
func Parse(text string) (line Line, err error) {
	pid, rest, _ := strings.Cut(text, " (")
	end := strings.LastIndexByte(rest, ')')
	if end < 0 || copy(line[State:], strings.Fields(rest[end+1:])) < len(line[State:]) {
		return Line{}, unix.EIO
	}
	line[PID], line[Name] = pid, rest[:end]
	return line, nil
}
