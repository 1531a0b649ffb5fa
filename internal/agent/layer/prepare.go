// Package layer keeps a project's layer over the system's folders in step with the machine.
//
// Prepare runs before each mount. It writes the seeds, which make the layer look like a
// fresh install of the machine's packages, and prunes the upper folders, which hold what
// the project has changed. Replay then runs in the sandbox, and installs again what was pruned.
//
// The seeds and the notes are this package's own. All in an upper folder is the agent's.
//
// The seed of /etc has what every sandbox has, the packages' files that are still as they were
// shipped, the system's accounts, and apt's sources and public keys without logins or proxies. The
// seed of /var has dpkg's database and the packages' folders, empty. So nothing that the admin has
// configured or stored shows in a layer.
package layer

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"

	"agentuser/internal/model/api"
	"agentuser/internal/model/layerjob"
	"agentuser/internal/model/system"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/stamp"
	"agentuser/internal/sys/task"
	"agentuser/internal/sys/tree"
)

// Handlers returns the package's jobs.
func Handlers() []child.Handler {
	return []child.Handler{
		task.Handler(system.Prepare, func(_ context.Context, call *task.Call, in system.Preparation) (system.Prepared, error) {
			return prepareFiles(call.Files, in)
		}),
		task.Handler(layerjob.Survey, func(ctx context.Context, _ *task.Call, folders layerjob.Folders) (api.System, error) {
			return survey(ctx, folders)
		}),
	}
}

func prepareFiles(files []*os.File, in system.Preparation) (system.Prepared, error) {
	if len(files) == 0 {
		return system.Prepared{}, errors.New("the layer's folder is missing")
	}
	// The folders above the layer are closed to this process.
	if err := files[0].Chdir(); err != nil {
		return system.Prepared{}, err
	}
	l := layer(".")
	if len(files) > 1 {
		if err := l.startFrom(files[1]); err != nil {
			return system.Prepared{}, fmt.Errorf("copy the project's: %w", err)
		}
	}
	return l.prepare(machine("/"), in)
}

// prepare does its steps in an order that lets it start again after a kill at any point.
func (l layer) prepare(m machine, in system.Preparation) (system.Prepared, error) {
	key, err := keyOf(in)
	if err != nil {
		return system.Prepared{}, err
	}
	if err := l.removeMountPoints(); err != nil {
		return system.Prepared{}, err
	}
	var last seeded
	if _, err := l.readNote(seededNote, &last); err != nil || last.Key != key || !last.Sources.Current() {
		if last.Sources, err = l.renew(m, in); err != nil {
			return system.Prepared{}, err
		}
		if err := l.writeNote(seededNote, seeded{Key: key, Sources: last.Sources}); err != nil {
			return system.Prepared{}, err
		}
	}
	return system.Prepared{Sources: last.Sources, Replay: l.hasPending()}, nil
}

// renew brings the upper folders and the seeds up to date, and returns what it has read.
func (l layer) renew(m machine, in system.Preparation) (stamp.Files, error) {
	if err := l.removeNote(seededNote); err != nil {
		return nil, err
	}
	now := base{Version: baseVersion, Since: tree.Now()}
	sources := m.sources(in.Shared)
	status, err := m.status()
	if err != nil {
		return nil, err
	}
	now.Packages, now.Held = status.versions(), status.held()

	before, found, err := l.readBase()
	if err != nil {
		return nil, err
	}
	if found {
		if err := l.prune(m, before, !maps.Equal(before.Packages, now.Packages)); err != nil {
			return nil, err
		}
	}
	if err := l.writeNote(baseNote, now); err != nil {
		return nil, err
	}
	accounts, err := l.mergeAccounts(seedAccounts(m, in), in.Agent)
	if err != nil {
		return nil, err
	}
	for part, s := range planSeeds(m, in, status, accounts, sources) {
		if err := s.write(l.path(part.Seed())); err != nil {
			return nil, err
		}
	}
	return sources, nil
}

// keyOf sums up all that the seeds depend on besides the machine's files. The boot is
// part of it because they are not flushed to disk, so a power cut may have left them incomplete.
func keyOf(in system.Preparation) (string, error) {
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return "", err
	}
	data, err := json.Marshal([]any{in, boot, stamp.Of("/proc/self/exe")})
	return fmt.Sprintf("%x", sha256.Sum256(data)), err
}
