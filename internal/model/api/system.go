package api

import "agentuser/internal/model/control"

// Requests about what a project or a draft has installed with sudo, and its containers.
const (
	ListSystem control.Op[SystemName, System] = control.ListSystemOp
	// ResetSystem reports whether there was anything to drop.
	ResetSystem control.Op[SystemReset, bool] = control.ResetSystemOp
)

// SystemName names a project and, unless it is about the project itself, one of its drafts.
type SystemName struct {
	Project string `json:"project"`
	Draft   string `json:"draft,omitempty"`
}

// SystemReset drops the layer, or else the containers with their images and volumes.
type SystemReset struct {
	SystemName
	Containers bool `json:"containers,omitempty"`
}

// System is what `system list` shows. All of its text is the agent's, and is not escaped.
type System struct {
	// Packages are those that differ from the machine's, by name.
	Packages []SystemPackage `json:"packages"`
	// Files sums up those that belong to no package, by folder.
	Files []SystemFolder `json:"files"`
	// Incomplete says that a list was cut short, or that folders lie too deep to be counted.
	Incomplete bool `json:"incomplete,omitempty"`
	// Size and ContainersSize are bytes on disk.
	Size           int64 `json:"size"`
	ContainersSize int64 `json:"containers_size"`
}

// PackageState is what a project has done with a package.
type PackageState string

// The states.
const (
	Installed  PackageState = "installed"
	Dependency PackageState = "dependency" // installed because another needs it
	Removed    PackageState = "removed"    // the machine has it
	// After an upgrade of the machine, the next session installs or removes these again.
	ToInstall PackageState = "to-install"
	ToRemove  PackageState = "to-remove"
)

// SystemPackage is one package.
type SystemPackage struct {
	Name    string       `json:"name"`
	Version string       `json:"version"`
	State   PackageState `json:"state"`
}

// SystemFolder counts the files in and beneath a folder.
type SystemFolder struct {
	Path  string `json:"path"`
	Files int    `json:"files"`
	Size  int64  `json:"size"`
}
