package tree

import "strings"

// A Cursor is Dir.In for many paths. It keeps the last folder open, so that paths
// in the order of a walk cost no lookup.
type Cursor struct {
	Top *Dir

	path string
	dir  *Dir
}

// In calls f with the folder that holds path, which may be nil, and path's last name.
func (c *Cursor) In(path string, f func(parent *Dir, name string) error) (err error) {
	cut := strings.LastIndexByte(path, '/')
	if cut < 0 {
		c.Close()
		return f(c.Top, path)
	}
	if c.dir == nil || c.path != path[:cut] {
		c.Close()
		if c.dir, err = c.Top.Enter(path[:cut]); err != nil {
			return err
		}
		c.path = path[:cut]
	}
	return f(c.dir, path[cut+1:])
}

// Find is Dir.Find.
func (c *Cursor) Find(path string) (info Info, err error) {
	err = c.In(path, func(parent *Dir, name string) error {
		info, err = parent.Stat(name)
		return err
	})
	return info, err
}

// Close forgets the folder. The Cursor can be used again.
func (c *Cursor) Close() {
	c.dir.Close()
	c.dir = nil
}
