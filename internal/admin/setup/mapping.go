package setup

import (
	"fmt"
	"os"

	"agentuser/internal/sys/detached"
)

// CanMap returns nil if this kernel can make an ID-mapped mount of dir, and
// otherwise the reason. It changes nothing.
func CanMap(dir *os.File, swap detached.Swap) error {
	idmap, err := detached.NewIDMap(swap)
	if err != nil {
		return err
	}
	defer idmap.Close()
	tree, err := detached.Clone(dir, detached.Options{Map: idmap})
	if err != nil {
		return fmt.Errorf("the filesystem or kernel lacks ID-mapped mounts: %w", err)
	}
	return tree.Close()
}
