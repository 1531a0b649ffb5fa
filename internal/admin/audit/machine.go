package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"agentuser/internal/admin/doctor"
	"agentuser/internal/admin/setup"
	"agentuser/internal/root/store"
	"agentuser/internal/sys/layout"
)

// checkMachine makes the checks that belong to no one project.
func (s *survey) checkMachine(ctx context.Context) {
	s.checkOrphans()
	if _, err := os.Stat(layout.RecordsDir); errors.Is(err, fs.ErrNotExist) && !hasAnyFile(setup.Files()) {
		return // nothing is installed, so nothing of it can be wrong
	}
	s.checkLayers(ctx)
	s.checkOwnFiles()
	s.checkLeftSystems()
	s.checkQuota()
	for _, name := range layout.ServiceUsers() {
		if user, exists := s.census.User(name); exists {
			s.checkDeviations("", user)
		} else {
			s.add(Warning, "", "missing-account", "the service's account %s is missing", name).remedy("Run: agentuser setup")
		}
	}
}

func hasAnyFile(places []setup.Place) bool {
	return slices.ContainsFunc(places, func(p setup.Place) bool { return !errors.Is(p.Check(), fs.ErrNotExist) })
}

// checkOrphans finds accounts that look like agents' and have no record.
func (s *survey) checkOrphans() {
	for _, user := range s.census.Users {
		name, isAgentName := strings.CutPrefix(user.Name, layout.AccountPrefix)
		switch {
		case isAgentName && !store.Exists(name):
			s.add(Warning, name, "orphan-account", "the account %s (uid %d) has no record", user.Name, user.UID).
				remedy("If nobody needs it, run: userdel %s. Otherwise rename it, or run `agentuser setup` so that ssh treats it as any other.", user.Name)
		case s.isAgent(user.UID) && s.byUID[user.UID] == nil:
			account, _ := s.agent(user.UID)
			s.add(Warning, "", "duplicate-uid", "%s has the uid of %s, and so whatever that left behind", user.Name, account).
				remedy("Give %s another uid.", user.Name)
		}
	}
}

func (s *survey) checkLayers(ctx context.Context) {
	severities := map[doctor.Status]Severity{doctor.Failed: Warning, doctor.Weak: Warning, doctor.Absent: Info}
	for _, check := range doctor.Layers(ctx) {
		if severity, isFinding := severities[check.Status]; isFinding {
			s.add(severity, "", "layer", "%s: %s", check.Name, check.Detail).remedy("%s", cmp.Or(check.Next, "See: agentuser doctor"))
		}
	}
}

func (s *survey) checkOwnFiles() {
	for _, place := range append(setup.Folders(), setup.Files()...) {
		s.checkPlace("", place)
	}
	s.checkGuarded("", layout.Ledger, 0o600, false)
	s.checkGuarded("", layout.Config, 0o644, s.config.HoldsPassword())
	entries, _ := os.ReadDir(layout.LogDir) // checkPlace has reported a folder that is not there
	for _, entry := range entries {
		if entry.Type().IsRegular() {
			s.checkGuarded("", filepath.Join(layout.LogDir, entry.Name()), 0o600, false)
		}
	}
}

func (s *survey) checkPlace(project string, place setup.Place) {
	switch err := place.Check(); {
	case err == nil:
	case errors.Is(err, fs.ErrNotExist):
		s.add(Warning, project, "missing-file", "%s is missing", place.Path).remedy("Run: agentuser setup")
	default:
		s.reportMode(project, place, err.Error())
	}
}

// checkGuarded is for a file that may be absent, and whose exact mode is the
// admin's choice: only root may change it, and only root read it if it is secret.
func (s *survey) checkGuarded(project, path string, mode fs.FileMode, secret bool) {
	var st syscall.Stat_t
	if syscall.Stat(path, &st) != nil {
		return
	}
	forbidden, reason := uint32(0o022), "others than root can change it"
	if secret {
		mode, forbidden, reason = 0o600, 0o066, "it holds a password that is not root's alone"
	}
	if st.Uid != 0 || st.Mode&forbidden != 0 {
		s.reportMode(project, setup.Place{Path: path, Mode: mode}, fmt.Sprintf("%s has uid %d and mode %04o: %s", path, st.Uid, st.Mode&0o777, reason))
	}
}

func (s *survey) reportMode(project string, place setup.Place, message string) {
	severity := Warning
	var st syscall.Stat_t
	if syscall.Stat(place.Path, &st) == nil && (st.Uid != 0 || fs.FileMode(st.Mode&0o066)&^place.Mode != 0) {
		severity = Critical // wider than it should be, not merely different
	}
	s.add(severity, project, "file-mode", "%s", message).
		fixedBy(func(context.Context) error { return place.Repair() }).
		remedy("Run: chown root: %s && chmod %04o %[1]s", place.Path, place.Mode.Perm())
}

func (s *survey) checkQuota() {
	limit, counts := s.config.Ceiling.ProjectsPerPerson, map[string]int{}
	for _, p := range s.projects {
		counts[p.Owner]++
	}
	for owner, count := range counts {
		if limit > 0 && count > limit {
			s.add(Warning, "", "ceiling", "%s has %d projects, and the ceiling is %d", owner, count, limit).
				remedy("Deprovision some, or raise ceiling.projects_per_person.")
		}
	}
}
