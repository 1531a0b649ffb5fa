package cgroup

import (
	"path/filepath"
	"slices"
)

// Tree is the service's part of one mounted hierarchy.
type Tree struct {
	// Own is the service's group, Folder holds the projects' groups, and Service the keepers and workers.
	Own, Folder, Service string
	V2                   bool
	Controllers          []string // those that this package uses
	// Unified is, for a v1 tree, the service's group in the v2 hierarchy, if that is mounted beside it.
	Unified string
}

// Prefix keeps a group from being named just like a project, which may be called "tasks".
const Prefix = "agent-"

// Group is the folder of a project's group.
func (t Tree) Group(project string) string { return filepath.Join(t.Folder, Prefix+project) }

func (t Tree) has(controller string) bool { return slices.Contains(t.Controllers, controller) }
