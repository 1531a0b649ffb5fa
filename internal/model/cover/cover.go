// Package cover describes the mounts that keep an agent from reading or changing
// parts of its project.
//
// Git and the agents replace their files of settings, which fails on a mount point. That
// is why .git/config gets a Link, and .claude a Copy of the whole folder. An overlay would
// show old files, and would keep the agent's worktrees from the owner.
package cover

// Kind says what a cover takes away. Every kind also stops the sandbox
// from renaming, replacing or removing the path.
type Kind string

const (
	// Pin is for folders, and takes away nothing else. Files still move in
	// and out, as the folder does not become a mount boundary.
	Pin Kind = "pin"
	// ReadOnly stops changes to a file, a link, or all of a folder.
	ReadOnly Kind = "read-only"
	// Hide shows an empty read-only file or folder instead.
	Hide Kind = "hide"
	// Copy shows the agent's own, writable copy of a file or folder instead.
	Copy Kind = "copy"
	// Link is Copy for a file of git's settings, and shows a link to the copy. Git
	// replaces such a file when it changes it, but follows a link first.
	Link Kind = "link"
)

// Cover restricts one path, which is absolute and as the sandbox sees it.
type Cover struct {
	Path string `json:"path"`
	Kind Kind   `json:"kind"`
	// Content is what a hidden file shows instead of nothing. It must not be there
	// to keep a secret: if a sandbox has too many, the file itself is shown, read-only.
	Content string `json:"-"`
	// Source names the copy, in FileCopies or for a Link in GitCopies. Without one, the path is made ReadOnly.
	Source string `json:"-"`
	// Shared names the entries of a folder that show through its Copy.
	Shared []string `json:"-"`
}

// The folder of a project's copies is root's, and its sandboxes have it at CopiesMount.
const (
	CopiesMount = "/run/agentuser-copies"
	// GitCopies is the agent's, and holds the targets of the Link covers.
	GitCopies = "git"
	// Kept is the agent's too, but only root can enter the folder above it.
	Kept = "closed/kept"
	// FileCopies, in Kept, holds the sources of the Copy covers.
	FileCopies = "files"
)
