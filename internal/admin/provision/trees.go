package provision

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"agentuser/acl"
	"agentuser/internal/model/record"
	"agentuser/internal/root/store"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/people"
	"agentuser/internal/sys/safepath"
	"agentuser/internal/sys/task"
)

// stallTime is how long a walk may be silent. A running one reports ten times a
// second, but the owner can stop it, and others may be waiting for its locks.
const stallTime = time.Minute

// walk is the input of walkJob. The tree comes as a descriptor.
type walk struct {
	Op     walkOp      `json:"op"`
	Who    acl.Parties `json:"who"`
	Marks  []acl.ID    `json:"marks,omitempty"`
	DryRun bool        `json:"dry_run"`
}

// newWalk prepares a walk of one of p's trees, which may hold folders of other projects.
func newWalk(op walkOp, p *record.Project, root *os.File) walk {
	w := walk{Op: op, Who: Parties(p)}
	index, _ := os.ReadFile(layout.FolderIndex) // without it, their entries count like anybody's
	for listed := range record.ReadIndex(index) {
		if listed.Name == p.Name || !safepath.Within(listed.Dir, root.Name()) && !safepath.Within(listed.GitCommonDir, root.Name()) {
			continue
		}
		if other, err := store.Load(listed.Name); err == nil && other.Ownership == record.Mapped && !other.NeedsNarrowing() {
			w.Marks = append(w.Marks, Parties(other).Agent)
		}
	}
	return w
}

// walkOp names a function of package acl.
type walkOp string

const (
	granting  walkOp = "grant"
	revoking  walkOp = "revoke"
	marking   walkOp = "mark"
	unmarking walkOp = "unmark" // and then revoke, as a copy of the folder has its entry too
	narrowing walkOp = "narrow"
	looking   walkOp = "look"
)

const walkJob child.Job[walk, acl.Report] = "acl"

// do uses the credentials of this process.
func (w walk) do(ctx context.Context, root *os.File, progress func(visited int64)) (acl.Report, error) {
	opts := acl.Options{DryRun: w.DryRun, Progress: progress, Marks: w.Marks}
	switch w.Op {
	case granting:
		return acl.Grant(ctx, root, w.Who, opts)
	case marking:
		return acl.Report{}, acl.Mark(root, w.Who)
	case unmarking:
		if err := acl.Unmark(root, w.Who); err != nil {
			return acl.Report{}, err
		}
		fallthrough
	case revoking:
		return acl.Revoke(ctx, root, w.Who, opts)
	case narrowing:
		return acl.Narrow(ctx, root, w.Who, opts)
	case looking:
		return acl.Look(ctx, root, w.Who, opts)
	}
	return acl.Report{}, fmt.Errorf("unknown walk %q", w.Op)
}

func walkTree(ctx context.Context, call *task.Call, w walk) (acl.Report, error) {
	report, err := w.do(ctx, call.Files[0], func(visited int64) { call.Report(visited) })
	if errors.Is(err, acl.ErrUnsupported) { // some filesystems admit it only when one is written
		err = hint.Errorf("%w", err).Next("Use a folder on a local disk.")
	}
	return report, err
}

// run walks root in a process of owner's. progress may be nil.
func (w walk) run(ctx context.Context, owner people.User, root *os.File, progress func(visited int64)) (acl.Report, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(stallTime, func() { cancel(errors.New("the walk stalled")) })
	defer stall.Stop()
	report, err := walkJob.Run(ctx, child.As(owner), w, child.Options{Files: []*os.File{root}, Progress: func(value json.RawMessage) {
		stall.Reset(stallTime)
		var visited int64
		if progress != nil && json.Unmarshal(value, &visited) == nil {
			progress(visited)
		}
	}})
	if err != nil {
		return report, fmt.Errorf("change the ACLs of %s: %w", root.Name(), err)
	}
	if progress != nil && report.Visited > 0 {
		progress(report.Visited)
	}
	return report, nil
}

// clean is run for a walk that only takes the agent's entries away. Files of other
// users inherit entries too, and only root can take those off.
func (w walk) clean(ctx context.Context, owner people.User, root *os.File, progress func(visited int64)) (acl.Report, error) {
	report, err := w.run(ctx, owner, root, progress)
	if err == nil && report.Failed.Count == 0 {
		return report, nil
	}
	if report, err = w.do(ctx, root, progress); err != nil {
		err = fmt.Errorf("restore the ACLs of %s: %w", root.Name(), err)
	}
	return report, err
}

// Parties returns the two accounts in the grants of p.
func Parties(p *record.Project) acl.Parties {
	return acl.Parties{Agent: acl.ID{UID: p.UID, GID: p.GID}, Owner: acl.ID{UID: p.OwnerUID, GID: p.OwnerGID}}
}

// Grant gives one of the trees of p the ACL entries that its ownership needs, as
// its owner. The caller holds writes.LockTrees.
func Grant(ctx context.Context, p *record.Project, owner people.User, path string) (acl.Report, error) {
	root, err := OpenAs(owner, path)
	if err != nil {
		return acl.Report{}, err
	}
	defer root.Close()
	op := granting
	if p.Ownership == record.Mapped {
		op = marking
	}
	return newWalk(op, p, root).run(ctx, owner, root, nil)
}

// errGone means that a tree is no longer at its recorded path.
var errGone = errors.New("it was moved or deleted")

// openForCleaning opens a tree whatever has become of its owner's access to it.
// No link is followed, and the caller only takes away what the agent has.
func openForCleaning(owner people.User, path string) (*os.File, error) {
	root, err := OpenAs(owner, path)
	if errors.Is(err, os.ErrPermission) {
		root, err = safepath.OpenExact(path)
	}
	if safepath.IsGone(err) {
		return nil, errGone
	}
	return root, err
}

// restore hands the agent's files in one tree to the owner and takes the agent's
// entries off it. It returns what it could not reach.
func restore(ctx context.Context, p *record.Project, owner people.User, path string, progress func(int64)) (failed acl.Listing, err error) {
	root, err := openForCleaning(owner, path)
	if err != nil {
		return failed, err
	}
	defer root.Close()
	if errors.Is(acl.Supported(root), acl.ErrUnsupported) {
		return failed, nil
	}
	w := newWalk(revoking, p, root)
	if _, err := acl.HandBack(ctx, root, w.Who, acl.Options{Progress: progress}); err != nil {
		return failed, fmt.Errorf("hand back the agent's files in %s: %w", path, err)
	}
	if !p.Marked.IsZero() && !slices.Contains(p.Granted, path) {
		w.Op = unmarking
	}
	report, err := w.clean(ctx, owner, root, progress)
	return report.Failed, err
}
