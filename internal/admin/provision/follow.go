package provision

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agentuser/internal/admin/records"
	"agentuser/internal/model/record"
	"agentuser/internal/root/projectdir"
	"agentuser/internal/sys/aclgrant"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/osthread"
	"agentuser/internal/sys/people"
	"agentuser/internal/sys/safepath"
	"agentuser/internal/sys/safetext"
)

// This file ties a folder to its project when the request leaves out the name, or the folder has moved.

// nameAfterFolder completes a request that has only a folder. That means the caller's project
// that is there, or was moved there. Failing that, a new one is named after the folder.
func (pr Provisioner) nameAfterFolder(req *Provisioning) error {
	dir, err := findFolder(pr.Caller.User, req.Dir)
	if err != nil {
		return err
	}
	if err := checkLinks(dir); err != nil { // the plan may get the project's own path, and not see them
		return err
	}
	all, _ := records.All() // the name of a damaged record is refused later
	all = slices.DeleteFunc(all, func(p *record.Project) bool { return !p.ManagedBy(pr.Caller.User) })
	holds := func(top string) bool {
		return top == dir.path || req.Guessed && top != "" && safepath.Within(dir.path, top)
	}
	for _, p := range all {
		if !holds(p.Dir) {
			continue
		}
		if move := projectdir.Moved(p, p.Dir, pr.Caller.User); move != nil { // this is another folder, in its old place
			return move.Err(p.Name)
		}
		req.Name, req.Dir = p.Name, p.Dir
		return nil
	}
	for _, p := range all {
		if top := markedAbove(p, pr.Caller.User, dir.path); holds(top) && projectdir.Moved(p, p.Dir, pr.Caller.User) != nil {
			req.Name, req.Dir = p.Name, top
			return nil
		}
	}
	base := filepath.Base(dir.path)
	if !strings.ContainsAny(strings.ToLower(base), "abcdefghijklmnopqrstuvwxyz0123456789") {
		return hint.Errorf("no project can be named after %s", dir.path).Next("Give it a name: sudo agentuser provision NAME --dir %s", safetext.Shell(dir.path))
	}
	req.Name, req.Guessed = record.SuggestName(base), true
	return nil
}

// markedAbove returns the highest folder at or above path that has the entry of p's
// agent, unless that is one which the record explains.
func markedAbove(p *record.Project, user people.User, path string) (top string) {
	_ = osthread.AsUser(user, func() error { // without an answer, there is none
		top = aclgrant.Top(path, p.UID)
		return nil
	})
	if slices.Contains(p.Trees(), top) {
		return ""
	}
	return top
}

// hasMovedTo reports whether the existing project may take path for its folder. One that
// has the agent's entry is proof enough, once the old place lacks it. Any other must
// have been named, and the old one must have gone.
func (p *plan) hasMovedTo(ctx context.Context, path string) bool {
	owner := OwnerOf(ctx, p.old)
	if !p.request.Guessed && projectdir.Moved(p.old, p.old.Dir, owner) != nil {
		return true
	}
	old, err := OpenAs(owner, p.old.Dir)
	if err == nil {
		defer old.Close()
		if marked, err := aclgrant.Marked(old, p.old.UID); marked || err != nil {
			return false
		}
	} else if !safepath.IsGone(err) {
		return false
	}
	return markedAbove(p.old, owner, path) == path
}

func (p *plan) followCommonDir(ctx context.Context) {
	if p.old.GitCommonDir == "" {
		return
	}
	move := projectdir.Moved(p.old, p.old.GitCommonDir, p.owner)
	switch {
	case move == nil:
	case move.To != "" && safetext.Line(move.To) == move.To && checkPlace(ctx, folder{path: move.To, uid: p.owner.UID}, p.owner) == nil:
		p.project.GitCommonDir = move.To
	default:
		p.note("%s is gone, so git will not work in the sandbox. To follow it, check .git, then deprovision with --keep-home and provision again.", move.From)
		p.project.GitCommonDir = ""
	}
}

// planGitNotes says what keeps git from working in the folder.
func (p *plan) planGitNotes(context.Context) error {
	dir, common := p.project.Dir, p.project.GitCommonDir
	return osthread.AsUser(p.owner, func() error {
		moved := p.old != nil && (p.old.Dir != dir || p.old.GitCommonDir != common)
		if _, err := os.Lstat(dir + "/.git/worktrees"); moved && err == nil {
			p.note("Git knows worktrees by their paths. Tell it of the move with: git -C %s worktree repair", safetext.Shell(dir))
		} else if moved && common != "" {
			p.note("Git knows worktrees by their paths. Tell it of the move with: git -C %s worktree repair %s", safetext.Shell(common), safetext.Shell(dir))
		}
		if top := repositoryAround(dir); top != "" && top != dir {
			p.warnOfSubfolder(top)
		}
		return nil
	})
}

// repositoryAround returns the nearest folder, from dir upwards, that is the top of a work tree, or "".
func repositoryAround(dir string) string {
	for ; dir != "/"; dir = filepath.Dir(dir) {
		_, headErr := os.Lstat(dir + "/.git/HEAD")
		if info, err := os.Lstat(dir + "/.git"); headErr == nil || err == nil && info.Mode().IsRegular() {
			return dir
		}
	}
	return ""
}

func (p *plan) warnOfSubfolder(top string) {
	name := p.project.Name
	p.note("Warning: git will not work in the sandbox, as this is a subfolder of the repository %s, whose .git the agent cannot reach.", top)
	command := safetext.Shell("sudo", "agentuser", "provision", name, "--dir", top)
	if !p.request.DryRun || p.old != nil {
		command = "sudo agentuser deprovision " + name + " --keep-home && " + command
	}
	if safepath.Within(withoutLinks(p.owner.Home), top) || isSystemFolder(top, p.owner.UID) {
		p.note("Commit from outside, or give the project a repository of its own: git init %s", safetext.Shell(p.project.Dir))
	} else {
		p.note("Commit from outside, or provision the whole repository, and list what the agent must not read under files.hide: %s", command)
	}
}
