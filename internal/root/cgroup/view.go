package cgroup

import (
	"path/filepath"
	"slices"

	"agentuser/bwrap"
)

const mountPoint = "/sys/fs/cgroup"

// ShownIn returns the sandbox with this group, read-only, where runtimes look for
// their limits. The group is the root of the sandbox's cgroup namespace, so it
// lies where a whole hierarchy would, and no other group can be seen.
//
// Java, .NET, Node, Go from 1.25 and Rust read it. Programs that read no cgroup get the
// limit on CPUs from the variables that package editor sets.
func (g *Group) ShownIn(sandbox bwrap.Sandbox) bwrap.Sandbox {
	show := func(dir, name string) bwrap.Mount {
		return bwrap.Mount{Kind: bwrap.ReadOnly, Path: filepath.Join(mountPoint, name), Target: dir}
	}
	mounts := append(slices.Clone(sandbox.Mounts), bwrap.Mount{Kind: bwrap.Dir, Path: mountPoint}) // or bwrap would close /sys
	hasV1 := slices.ContainsFunc(g.trees, func(t Tree) bool { return !t.V2 })
	for _, t := range g.trees {
		switch dir := t.Group(g.project); {
		case !hasV1:
			mounts = append(mounts, show(dir, ""))
		case t.V2:
			mounts = append(mounts, show(dir, "unified"))
		default:
			for _, controller := range t.Controllers {
				mounts = append(mounts, show(dir, controller))
			}
		}
	}
	if hasV1 {
		// Java ignores all of v1 unless the table of mounts has cpuset. A project has
		// no group there, so the machine's hierarchy is mounted, and covered for good.
		cpuset := show("", "cpuset")
		mounts = append(mounts, cpuset, bwrap.Mount{Kind: bwrap.Tmpfs, Path: cpuset.Path, Mode: 0o555})
	}
	sandbox.Mounts = mounts
	return sandbox
}
