// Package cgroups finds and prepares the service's cgroups when it starts, and
// removes them when it ends. Package cgroup makes the projects' groups in them.
//
// A limit that the machine cannot enforce stops no session: it is a Gap.
package cgroups

import (
	"encoding/json"
	"errors"
	"log/slog"
	"os"

	"agentuser/internal/root/cgroup"
	"agentuser/internal/sys/atomicfile"
	"agentuser/internal/sys/layout"
)

// record names the trees for those who clear up after a service that has crashed.
const record = layout.LocksDir + "/cgroups.json"

// Open takes charge of the service's cgroups. On v2 it may move the service to a
// leaf, so call it before starting any child.
func Open() (usable cgroup.Trees) {
	trees, err := treesOf("self")
	if err != nil {
		slog.Warn("cannot find the service's cgroups", "error", err)
	}
	missing := gaps(trees, func(t tree) error {
		err := t.prepare()
		if err == nil {
			usable = append(usable, cgroup.Tree(t))
		}
		return err
	})
	for _, gap := range missing {
		slog.Warn("a limit is not enforced", "gap", gap.String())
	}
	if err := errors.Join(os.MkdirAll(layout.LocksDir, 0o700), atomicfile.WriteJSON(record, usable, 0o600)); err != nil {
		slog.Warn("a crash would leave the service's cgroups behind", "error", err)
	}
	return usable
}

// Close removes what Open made. Call it after the last child has ended.
func Close() error {
	var errs []error
	trees := Opened()
	trees.RemoveDelegated("*")
	for _, t := range trees {
		errs = append(errs, tree(t).restore())
	}
	return errors.Join(append(errs, os.RemoveAll(record))...)
}

// Opened returns what Open has, in whichever process, unless that has been closed.
func Opened() (trees cgroup.Trees) {
	if data, err := os.ReadFile(record); err == nil {
		_ = json.Unmarshal(data, &trees) // it is written whole, or not at all
	}
	return trees
}
