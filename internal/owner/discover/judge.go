package discover

// A Judge applies discovery's rules to paths that were found some other way. It
// looks at files as the caller, and is not safe for concurrent use.
type Judge struct{ tools *toolset }

// NewJudge returns a judge for the home and the projects of req.
func NewJudge(req Request) Judge { return Judge{newToolset(req)} }

// Refusal says why a path must not be shown, as in "holds credentials", or ""
// if it may be. Of a folder it examines only the entries directly within.
func (j Judge) Refusal(path string) string { return j.tools.refusal(path) }

// Installation returns what to show for a program: its whole installation if
// that is safe, and otherwise less. It returns "" if not even the program is.
func (j Judge) Installation(program string) string {
	root, _ := j.tools.rootOf(program)
	return root
}

// IsSystem reports whether every sandbox has path anyway.
func IsSystem(path string) bool { return isSystem(path) }
