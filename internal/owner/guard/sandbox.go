package guard

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/cover"
	"agentuser/internal/model/job"
	"agentuser/internal/model/record"
	"agentuser/internal/owner/copies"
	"agentuser/internal/sys/mounttable"
	"agentuser/internal/sys/safepath"
	"agentuser/internal/sys/wire"
)

// A sandbox is all the guarding that one session needs: of its own project, of each
// other project that it reaches, and of what its owner is shut out of.
type sandbox struct {
	job.GuardConfig
	watcher *Watcher
	keeper  *keeper
	copies  *copies.Store // nil if the agent gets none

	routes   routes
	sessions []*Session
	withheld []string // by the neighbours
	notices  []string // for the person, at the start
	logged   sync.Map // of Notice
}

// begin applies the first covers. Whatever it returns, call end afterwards.
func (sb *sandbox) begin(index []byte) error {
	table, err := mounttable.Read()
	if err != nil {
		return err
	}
	sb.routes = findRoutes(table, sb.Trees)
	finishSurveys := sb.startSurveys(table)
	for other := range record.ReadIndex(index) {
		if err := sb.guardNeighbour(other); err != nil {
			return err
		}
	}
	own := Config{
		Project: sb.Project, Hide: sb.Hide, Protect: sb.Protect, Write: wire.Strings[string](sb.Write), HideOnly: sb.HideOnly,
		Copies: sb.copies, Withheld: sb.withheld,
	}
	if err := sb.guard(own, sb.routes); err != nil {
		return err
	}
	points, covers := leftOut(table, sb.Trees)
	for _, point := range points {
		if !slices.ContainsFunc(sb.Hide, func(rel string) bool { return safepath.Within(point, filepath.Join(sb.Project.Dir, rel)) }) {
			sb.notices = append(sb.notices, point+" is a mount point, and shows empty. To use it, add it to files.read or files.write")
		}
	}
	return errors.Join(sb.keeper.cover(covers.list()), finishSurveys())
}

// guard starts a Session, whose covers apply along the routes.
func (sb *sandbox) guard(cfg Config, along routes) error {
	cfg.Owner, cfg.SetAside, cfg.Lost = sb.Owner, sb.keeper.setAside, sb.keeper.fail
	cfg.Log = func(n Notice) {
		if _, repeated := sb.logged.LoadOrStore(n, true); !repeated && sb.concerns(n) {
			sb.keeper.log(n)
		}
	}
	session, err := sb.watcher.Begin(cfg, func(covers []cover.Cover) error {
		return sb.keeper.cover(along.carry(covers, cfg.Project.Dir, cfg.Project.GitCommonDir))
	})
	if err == nil {
		sb.sessions, sb.withheld = append(sb.sessions, session), slices.Concat(sb.withheld, session.withheld)
	}
	return err
}

// concerns leaves out changes to the parts of a neighbour that the sandbox cannot write.
func (sb *sandbox) concerns(n Notice) bool {
	return !filepath.IsAbs(n.Path) || sb.routes.writable().show(n.Path)
}

// guardNeighbour applies another project's lists, if the sandbox reaches its folder.
//
// The protected files are read-only there, and it is this owner's global git settings that are
// followed. The whole folder shows empty if the lists cannot be read or worked out. So does another
// person's project that hides anything and is reached only through /usr.
func (sb *sandbox) guardNeighbour(other record.Indexed) error {
	along, own := sb.routes.into(other.Dir), sb.Project
	var sharesGit bool
	if common := other.GitCommonDir; common != own.GitCommonDir && !safepath.Within(common, own.Dir) { // else it is this project's to guard
		toGit := sb.routes.into(common).writable()
		along, sharesGit = append(along, toGit...), len(toGit) > 0
	}
	if other.Name == own.Name || len(along) == 0 {
		return nil
	}
	unreadable := canSearch(other.Dir)
	if errors.Is(unreadable, fs.ErrNotExist) || errors.Is(unreadable, unix.ELOOP) || errors.Is(unreadable, unix.ENOTDIR) {
		return nil // its owner has moved it
	}
	n, err := sb.keeper.neighbour(other.Name)
	writable, granted := along.writable(), slices.ContainsFunc(along, func(r route) bool { return !r.system })
	switch {
	case err != nil:
	case n.Project == nil, len(n.Hide) == 0 && (len(writable) == 0 || sb.HideOnly):
		return nil
	case unreadable != nil:
		err = unreadable
	// Looking into a stranger's project unasked would let its agent end this session.
	case granted || n.Project.OwnerUID == own.OwnerUID:
		folder := *n.Project
		folder.UID = own.UID // it is this agent that can lock a folder there
		if err = sb.guard(Config{
			Project: &folder, Hide: n.Hide, Protect: n.Protect, Visitor: own.Dir,
			HideOnly: sb.HideOnly || len(writable) == 0, NoSearch: !writable.show(folder.Dir),
		}, along); err == nil {
			return nil
		}
	}
	if granted && (unreadable == nil || sharesGit || slices.ContainsFunc(along, func(r route) bool { return r.from != r.to })) {
		sb.notices = append(sb.notices, fmt.Sprintf("the project %s in %s shows empty, as it is not clear what it hides and protects: %v", other.Name, other.Dir, err))
	}
	whole := []cover.Cover{{Path: other.Dir, Kind: cover.Hide}}
	if sharesGit {
		whole = append(whole, cover.Cover{Path: other.GitCommonDir, Kind: cover.ReadOnly})
	}
	for _, c := range whole {
		sb.withheld = append(sb.withheld, c.Path)
	}
	return sb.keeper.cover(along.carry(whole, other.Dir, other.GitCommonDir))
}

// canSearch returns why the owner cannot list the folder at a path without links.
func canSearch(dir string) error {
	f, err := safepath.OpenExact(dir)
	if err != nil {
		return err
	}
	defer f.Close()
	return unix.Faccessat2(int(f.Fd()), "", unix.R_OK|unix.X_OK, unix.AT_EMPTY_PATH|unix.AT_EACCESS)
}

// startSurveys looks for what the owner is denied, while the other covers are planned. finish applies the result.
func (sb *sandbox) startSurveys(table mounttable.Table) (finish func() error) {
	ours := (&Config{Project: sb.Project, Owner: sb.Owner}).ours
	started := map[surveyed]surveys{}
	for _, tree := range sb.Trees {
		for _, top := range mountsOf(table, tree) {
			if t := (surveyed{top, tree.Writable}); mayBeDenied(sb.Owner, tree) {
				started[t] = sb.watcher.survey(t, ours)
			}
		}
	}
	return func() (err error) {
		for t, known := range started {
			if known = known.awaited(t, ours); known.last != nil {
				err = errors.Join(err, known.last.err, sb.keeper.cover(known.last.covers.list()))
			}
			if next := known.next; next != nil {
				go func() {
					<-next.done
					sb.keeper.fail(errors.Join(next.err, sb.keeper.cover(next.covers.list())))
				}()
			}
		}
		return err
	}
}

// end ends the sessions, and returns what the owner should be told, and whether a search goes on.
func (sb *sandbox) end(wait time.Duration) (notices []Notice, partial bool) {
	deadline := time.Now().Add(wait)
	for _, session := range slices.Backward(sb.sessions) { // its own project's first
		for _, n := range session.End(wait) {
			if sb.concerns(n) && !slices.Contains(notices, n) {
				notices = append(notices, n)
			}
		}
		partial, wait = partial || session.Partial(), time.Until(deadline)
	}
	return notices, partial
}
