// Package records reads all the projects' records, which only commands need.
package records

import (
	"errors"
	"io/fs"
	"os"
	"strings"

	"agentuser/internal/model/record"
	"agentuser/internal/root/store"
	"agentuser/internal/sys/layout"
)

// All reads every record, sorted by file name. It returns those that it could
// read even with an error, which then names the others.
func All() ([]*record.Project, error) {
	entries, err := os.ReadDir(layout.RecordsDir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var projects []*record.Project
	var failures []error
	for _, entry := range entries {
		name, ok := strings.CutSuffix(entry.Name(), ".json")
		if !ok {
			continue
		}
		if p, err := store.Load(name); err == nil {
			projects = append(projects, p)
		} else if !errors.Is(err, store.ErrNotFound) {
			failures = append(failures, err)
		}
	}
	return projects, errors.Join(failures...)
}
