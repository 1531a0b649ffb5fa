package monitor

import (
	"context"
	"os"
	"slices"
	"sync"

	"agentuser/internal/model/control"
	"agentuser/internal/model/job"
	"agentuser/internal/model/journal"
	"agentuser/internal/model/record"
	"agentuser/internal/owner/discover"
	"agentuser/internal/root/draft"
	"agentuser/internal/root/mounts"
	"agentuser/internal/root/sandbox"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/osthread"
	"agentuser/internal/sys/people"
	"agentuser/internal/sys/safepath"
	"agentuser/internal/sys/wire"
)

// openContents opens all that the sandbox shows, and works out its environment.
func (s *Server) openContents(ctx context.Context, sess *session, d *sandbox.Description, r rules) (_ *sandbox.Contents, env []string, err error) {
	p := sess.project
	idmap, err := s.idmaps.For(p)
	if err != nil {
		return nil, nil, err
	}
	trees, err := openTrees(p, r.owner, idmap)
	if err != nil {
		return nil, nil, err
	}
	defer trees.Close()
	if err := makeTmp(p.Name, sess.Draft); err != nil {
		return nil, nil, err
	}
	contents, err := d.Open(sandbox.Sources{Owner: r.owner, Map: idmap, AgentControlled: agentControlled(ctx)})
	if err != nil {
		return nil, nil, err
	}
	defer func() {
		if err != nil {
			contents.Close()
		}
	}()
	sess.notify(contents.Notices...)
	if err := s.upkeep.Prepare(ctx, p, r.owner, contents.Writable); err != nil {
		sess.notify("some files may be out of the agent's reach: " + err.Error())
	}
	if err := s.addTrees(sess, contents, trees); err != nil {
		return nil, nil, err
	}

	var path []string
	_ = osthread.AsUser(r.owner, func() error { path = discover.ExpandPath(r.Path); return nil })
	client := sess.Env
	if sess.Terminal != nil && sess.Terminal.Term != "" {
		client = append(client, "TERM="+sess.Terminal.Term)
	}
	return contents, d.Env(path, client), nil
}

func layerDirs(p *record.Project) map[draft.Layer]string {
	dirs := map[draft.Layer]string{draft.Tree: p.Dir}
	if p.GitCommonDir != "" {
		dirs[draft.Git] = p.GitCommonDir
	}
	return dirs
}

// openTrees returns detached mounts of the project's own folders.
func openTrees(p *record.Project, owner people.User, idmap *mounts.IDMap) (draft.Lowers, error) {
	trees := draft.Lowers{}
	for layer, dir := range layerDirs(p) {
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
func (s *Server) addTrees(sess *session, contents *sandbox.Contents, trees draft.Lowers) (err error) {
	p := sess.project
	if sess.Draft != "" {
		if sess.draft, err = s.drafts.Mount(p.Name, sess.Draft, trees); err != nil {
			return err
		}
		if sess.draft.Created {
			s.logSession(sess, journal.Entry{Kind: journal.Draft, Action: "create"})
		} else if sess.Discard {
			return hint.Errorf("the draft %s exists, and --rm would destroy its work", sess.Draft).Next("Choose another name, or leave out --rm.")
		}
	}
	for layer, dir := range layerDirs(p) {
		var mount *os.File
		if sess.draft == nil {
			mount = trees[layer]
			delete(trees, layer)
		} else if mount, err = sess.draft.Clone(layer); err != nil {
			return err
		}
		contents.Trees = append(contents.Trees, mounts.Tree{Path: dir, Mount: mount, Guarded: true})
	}
	return nil
}

// agentControlled returns a test of whether any agent can replace what is at a
// path. Few policies lead through a link, so it finds out only when it is asked.
func agentControlled(ctx context.Context) func(string) bool {
	writable := sync.OnceValues(func() ([]wire.Text, error) {
		return job.AgentWritable.Run(ctx, child.Root(), control.None{}, child.Options{})
	})
	return func(path string) bool {
		dirs, err := writable()
		return err != nil || slices.ContainsFunc(dirs, func(dir wire.Text) bool { return path != string(dir) && safepath.Within(path, string(dir)) })
	}
}
