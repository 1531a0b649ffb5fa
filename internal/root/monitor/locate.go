package monitor

import (
	"os"

	"agentuser/internal/model/control"
	"agentuser/internal/model/record"
	"agentuser/internal/root/store"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/safepath"
)

// locate answers control.Locate. The path is only compared with those of the records, and never opened.
func (s *Server) locate(c *call, path string) ([]control.Located, error) {
	index, err := os.ReadFile(layout.FolderIndex)
	if err != nil {
		return nil, err
	}
	found := []control.Located{}
	for indexed := range record.ReadIndex(index) {
		if !safepath.Within(path, indexed.Dir) {
			continue
		}
		if p, err := store.Load(indexed.Name); err == nil && safepath.Within(path, p.Dir) && s.admits(c, p) {
			found = append(found, control.Located{Name: p.Name, Dir: p.Dir})
		}
	}
	return found, nil
}
