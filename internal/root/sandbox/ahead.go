package sandbox

import (
	"reflect"
	"slices"

	"agentuser/internal/root/mounts"
	"agentuser/internal/sys/safepath"
	"agentuser/internal/sys/stamp"
)

// Ahead is the part of a sandbox that was attached before its session was known: a
// Description's Files and System. Root controls all of it.
type Ahead struct {
	files  []mounts.File
	system []string
	stamps stamp.Files // of system, from before it was opened
	trees  []string    // where its mounts are
	links  []safepath.Link
}

// AddAhead attaches that part. It is not for a Description with a Layer, which must come first.
func (d *Description) AddAhead(namespace *mounts.Namespace) (*Ahead, error) {
	ahead := &Ahead{files: d.Files, system: d.System, stamps: stamp.Files{}}
	for _, path := range d.System {
		ahead.stamps.Add(path)
	}
	c, err := d.OpenSystem()
	if err != nil {
		return nil, err
	}
	defer c.Close()
	ahead.trees, ahead.links = c.system, c.Links
	return ahead, namespace.AddAhead(c.Files, c.Trees)
}

// Suits reports whether AddAhead would attach just the same for d now, given that the machine's mounts have not changed.
func (a *Ahead) Suits(d *Description) bool {
	return d.Layer == nil && reflect.DeepEqual(a.files, d.Files) && slices.Equal(a.system, d.System) && a.stamps.Current()
}

// Unbury opens the system's trees again if another tree of c would hide one that was attached
// ahead. They then lie on top, read-only, as in any sandbox. Call it when c has all its trees.
func (d *Description) Unbury(c *Contents) error {
	buries := func(tree mounts.Tree) bool {
		return slices.ContainsFunc(c.system, func(path string) bool { return path != tree.Path && safepath.Within(path, tree.Path) })
	}
	if !slices.ContainsFunc(c.Trees, buries) {
		return nil
	}
	again, err := d.OpenSystem()
	if err == nil {
		c.Trees = append(again.Trees, c.Trees...)
	}
	return err
}
