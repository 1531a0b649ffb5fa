// Package writes changes the records and the keys that package store reads. Only
// commands do that: the monitor and the keepers take none of these locks.
package writes

import (
	"errors"
	"io/fs"
	"os"

	"agentuser/internal/admin/records"
	"agentuser/internal/model/keys"
	"agentuser/internal/model/record"
	"agentuser/internal/root/store"
	"agentuser/internal/sys/atomicfile"
	"agentuser/internal/sys/layout"
)

// Save writes a record. The caller holds the project's Lock.
func Save(p *record.Project) error {
	p.Version = record.Version
	return atomicfile.WriteJSON(store.Path(p.Name), p, 0o600)
}

// Remove deletes a record, if it exists. The caller holds the project's Lock.
func Remove(name string) error {
	if err := os.Remove(store.Path(name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Update applies change to the stored record under the project's Lock, and
// returns the result. If change fails, nothing is saved.
func Update(name string, change func(*record.Project) error) (*record.Project, error) {
	unlock, err := Lock(name)
	if err != nil {
		return nil, err
	}
	defer unlock()
	p, err := store.Load(name)
	if err != nil {
		return nil, err
	}
	if err := change(p); err != nil {
		return nil, err
	}
	return p, Save(p)
}

// SaveKeys replaces the registered keys. The caller holds LockKeys.
func SaveKeys(entries []keys.Entry) error {
	return atomicfile.WriteJSON(store.KeysPath, keys.File{Version: keys.Version, Keys: entries}, 0o600)
}

// IndexFolders rewrites layout.FolderIndex from the records. Call it when a project has got a folder.
func IndexFolders() error {
	unlock, err := lock("folders")
	if err != nil {
		return err
	}
	defer unlock()
	projects, damaged := records.All()
	old, _ := os.ReadFile(layout.FolderIndex) // missing after a boot
	for listed := range record.ReadIndex(old) {
		if damaged == nil {
			break
		} else if _, err := store.Load(listed.Name); err != nil && store.Exists(listed.Name) { // its folder must stay covered
			projects = append(projects, &record.Project{Name: listed.Name, Dir: listed.Dir, GitCommonDir: listed.GitCommonDir})
		}
	}
	return atomicfile.Write(layout.FolderIndex, record.Index(projects), 0o600)
}

// UpdateKeys saves what edit makes of the registered keys.
func UpdateKeys(edit func([]keys.Entry) ([]keys.Entry, error)) error {
	unlock, err := LockKeys()
	if err != nil {
		return err
	}
	defer unlock()
	entries, err := store.Keys()
	if err == nil {
		entries, err = edit(entries)
	}
	if err != nil {
		return err
	}
	return SaveKeys(entries)
}
