// Package cover describes the mounts that keep an agent from reading or changing
// parts of its project.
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
)

// Cover restricts one path, which is absolute and as the sandbox sees it.
type Cover struct {
	Path string `json:"path"`
	Kind Kind   `json:"kind"`
	// Content is what a hidden file shows instead of nothing. It must not be there
	// to keep a secret: if a sandbox has too many, the file itself is shown, read-only.
	Content string `json:"-"`
}
