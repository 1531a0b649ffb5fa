package audit

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agentuser/accounts"
	"agentuser/internal/admin/drafts"
	"agentuser/internal/admin/ranges"
	"agentuser/internal/admin/setup"
	"agentuser/internal/model/record"
	"agentuser/internal/root/store"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/safetext"
)

// idRanges is what is known of the ids that sudo and containers run with.
type idRanges struct {
	known    bool // the ledger and the claims could be read
	block    accounts.Span
	reserved []accounts.Reservation
	claims   accounts.Claims // those on the block
}

func (s *survey) readRanges(ctx context.Context) {
	ledger := ranges.Ledger()
	reserved, err := ledger.Reservations()
	var claims accounts.Claims
	if len(reserved) > 0 {
		claims, err = accounts.AllClaims(ctx)
	}
	if err != nil {
		s.addError(s.opts.Project, "id-range", err)
		return
	}
	s.ranges = idRanges{known: true, block: ledger.Block, reserved: reserved, claims: claims.On(ledger.Block)}
}

// holder returns the uid of the agent in whose range id lies, or else id itself. An id that
// somebody else has too is left to them, so that no remedy or repair touches what is theirs.
func (s *survey) holder(id uint32) uint32 {
	if r := s.ranges; r.block.Contains(id) && !r.claims.Have(id) {
		for _, reserved := range r.reserved {
			if reserved.Contains(id) {
				return reserved.Holder.ID
			}
		}
	}
	return id
}

// checkRange returns a project's range, if it has one, and reports who else has a claim on it.
func (s *survey) checkRange(p *record.Project) *IDs {
	i := slices.IndexFunc(s.ranges.reserved, func(r accounts.Reservation) bool { return r.Holder == ranges.Holder(p) })
	if i < 0 {
		return nil
	}
	ids := s.ranges.reserved[i].Span
	for _, claim := range s.ranges.claims.On(ids) {
		severity := Critical
		if claim.Future {
			severity = Warning
		}
		s.add(severity, p.Name, "id-range", "it has the ids %s for sudo and containers, but %s", ids, claim).remedy("%s", claim.Remedy)
	}
	return &IDs{First: ids.First, Last: ids.First + ids.Count - 1}
}

// checkSystems looks at the folder that holds what a project has installed, and at nothing that the project can write.
func (s *survey) checkSystems(p *record.Project, ids *IDs) {
	dir := layout.Systems(p.Name)
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return
	}
	names, namesErr := drafts.Names(p.Name)
	if err := errors.Join(err, namesErr); err != nil {
		s.addError(p.Name, "unchecked", err)
		return
	}
	s.checkPlace(p.Name, setup.Place{Path: dir, Mode: fs.ModeDir | 0o700})
	if len(entries) > 0 && ids == nil && s.ranges.known {
		s.add(Warning, p.Name, "ledger", "it has used sudo or containers, but its ids are not in %s, so they could be used again", layout.Ledger).
			remedy("Restore the ledger from a backup. Or stop the project, and run: rm -rf %s", dir)
	}
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if draft, _ := strings.CutPrefix(path, layout.System(p.Name, "")); draft != path && draft != "" && !slices.Contains(names, draft) {
			s.reportLeftover(p.Name, path, "draft")
		}
	}
}

// checkLeftSystems finds what was installed for projects that are gone.
func (s *survey) checkLeftSystems() {
	entries, _ := os.ReadDir(layout.SystemsDir) // checkPlace has reported a folder that is not there
	for _, entry := range entries {
		if !store.Exists(entry.Name()) {
			s.reportLeftover("", filepath.Join(layout.SystemsDir, entry.Name()), "project")
		}
	}
}

func (s *survey) reportLeftover(project, path, of string) {
	s.add(Warning, project, "leftover", "%s holds the installs or containers of a %s that is gone", path, of).
		remedy("If nobody needs their data, run: rm -rf %s", safetext.Shell(path))
}
