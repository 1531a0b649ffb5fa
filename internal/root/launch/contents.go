package launch

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"

	"agentuser/internal/model/cover"
	"agentuser/internal/model/job"
	"agentuser/internal/model/journal"
	"agentuser/internal/model/record"
	"agentuser/internal/root/covers"
	"agentuser/internal/root/draft"
	"agentuser/internal/root/mounts"
	"agentuser/internal/root/sandbox"
	"agentuser/internal/root/store"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/people"
	"agentuser/internal/sys/safepath"
	"agentuser/internal/sys/wire"
)

// openContents opens all that the sandbox shows.
func (v *view) openContents(ctx context.Context) (*sandbox.Contents, error) {
	p := v.Project
	idmap, err := v.idmaps.For(p)
	if err != nil {
		return nil, err
	}
	trees, err := v.OpenTrees(p, v.Owner)
	if err != nil {
		return nil, err
	}
	defer trees.Close()
	for _, dir := range LayerDirs(p) {
		if err := store.NoteWritable(dir); err != nil { // a draft's links get there too, when it is applied
			return nil, err
		}
	}
	if err := makeTmp(p.Name, v.Draft); err != nil {
		return nil, err
	}
	sources := sandbox.Sources{Owner: v.Owner, Map: idmap, Ahead: v.ahead}
	contents, err := v.description.Open(sources)
	if err != nil {
		return nil, err
	}
	if err := v.addSetup(ctx, contents, sources); err != nil {
		contents.Close()
		return nil, err
	}
	Notify(v.Session, contents.Notices...)
	if v.Draft == "" {
		v.leaveUpkeep = v.Upkeep.Enter(p, v.Owner)
	}
	if err := v.Upkeep.Prepare(ctx, p, v.Owner, contents.Writable); err != nil {
		Notify(v.Session, "some files may be out of the agent's reach: "+err.Error())
	}
	if err = v.addTrees(contents, trees); err == nil && v.sudo != nil {
		err = v.addLayer(ctx, contents)
	}
	if err != nil {
		contents.Close()
		return nil, err
	}
	contents.Trees = append(contents.Trees, v.Extra...)
	if v.ahead != nil {
		if err := v.description.Unbury(contents); err != nil {
			contents.Close()
			return nil, err
		}
	}
	if v.Plan.Containers { // most clients look for the engine's socket there
		contents.Links = append(contents.Links, safepath.Link{Path: "/var/run", Target: "/run"})
	}
	contents.Folders, v.mirror.paths = append(contents.Folders, v.folders...), servedPaths(p.Name, contents)
	return contents, nil
}

// addSetup adds the owner's dotfiles to the contents, the PATH and the variables.
func (v *view) addSetup(ctx context.Context, contents *sandbox.Contents, sources sandbox.Sources) error {
	set, err := v.setup.Current(ctx, v.Project, v.Owner, v.Plan.Wishes())
	if err != nil {
		Notify(v.Session, "the owner's settings for git and other tools may be missing or out of date: "+err.Error())
	}
	Notify(v.Session, set.Notices...)
	v.Plan.Path, v.ownerEnv = slices.Concat(set.PathBefore, v.Plan.Path, set.PathAfter), set.Env
	return v.description.AddSetup(contents, set, sources)
}

// LayerDirs returns the project's own folders.
func LayerDirs(p *record.Project) map[draft.Layer]string {
	dirs := map[draft.Layer]string{draft.Tree: p.Dir}
	if p.GitCommonDir != "" {
		dirs[draft.Git] = p.GitCommonDir
	}
	return dirs
}

// OpenTrees returns detached mounts of the project's own folders.
func (b *Bubblewrap) OpenTrees(p *record.Project, owner people.User) (draft.Lowers, error) {
	idmap, err := b.idmaps.For(p)
	if err != nil {
		return nil, err
	}
	trees := draft.Lowers{}
	for layer, dir := range LayerDirs(p) {
		mount, err := sandbox.OpenProject(p, dir, owner, idmap)
		if err != nil {
			trees.Close()
			return nil, err
		}
		trees[layer] = mount
	}
	return trees, nil
}

// addTrees moves the project's trees into contents or, for a draft, adds overlays of them.
func (v *view) addTrees(contents *sandbox.Contents, trees draft.Lowers) (err error) {
	if v.Draft != "" {
		if err := v.enterDraft(contents, trees); err != nil {
			return err
		}
	} else if copies, err := covers.MountCopies(v.Project); err != nil {
		Notify(v.Session, "the protected files are read-only, as the agent's copies cannot be opened: "+err.Error())
	} else {
		contents.Trees = append(contents.Trees, mounts.Tree{Path: cover.CopiesMount, Mount: copies})
	}
	for layer, dir := range LayerDirs(v.Project) {
		var mount *os.File
		if v.draft == nil {
			mount = trees[layer]
			delete(trees, layer)
		} else if mount, err = v.draft.Clone(layer); err != nil {
			return err
		}
		contents.Trees = append(contents.Trees, mounts.Tree{Path: dir, Mount: mount, Guarded: true})
		contents.Granted = append(contents.Granted, job.Tree{Path: wire.Text(dir), Writable: true, Mapped: v.Project.Ownership == record.Mapped})
	}
	return nil
}

// enterDraft mounts the draft, and adds its layer over the home.
func (v *view) enterDraft(contents *sandbox.Contents, trees draft.Lowers) (err error) {
	if trees[draft.Home], err = sandbox.OpenHome(v.Project); err != nil {
		return err
	}
	if v.draft, err = v.Drafts.Mount(job.DraftStep{Scope: v.Scope, Draft: v.Draft, Patient: v.Patient}, trees); err != nil {
		return err
	}
	Notify(v.Session, v.draft.NoBase)
	if v.draft.Made {
		v.Session.Log(journal.Entry{Kind: journal.Draft, Action: "create"})
	} else if v.Discard {
		return hint.Errorf("the draft %s exists, and --rm would destroy its work", v.Draft).Next("Choose another name, or leave out --rm.")
	}
	home, err := v.draft.Clone(draft.Home)
	if err == nil {
		contents.Trees = append(contents.Trees, mounts.Tree{Path: layout.SandboxHome(v.Project.Name), Mount: home})
	}
	return err
}

// makeTmp makes the /tmp of a project or a draft if it is missing. It is root's
// and sticky, so that the agent cannot move a mount point that we make in it.
func makeTmp(project, draft string) error {
	if err := os.MkdirAll(layout.Tmps(project), 0o700); err != nil {
		return err
	}
	tmp := layout.Tmp(project, draft)
	if err := os.Mkdir(tmp, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return os.Chmod(tmp, fs.ModeSticky|0o777)
}
