package monitor

import (
	"context"
	"os"
	"sync"

	"agentuser/internal/admin/provision"
	"agentuser/internal/model/journal"
	"agentuser/internal/model/policy"
	"agentuser/internal/model/record"
	"agentuser/internal/model/secret"
	"agentuser/internal/root/draft"
	"agentuser/internal/root/mounts"
	"agentuser/internal/root/sandbox"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/people"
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
	contents, err := d.Open(sandbox.Sources{Owner: r.owner, Map: idmap, AgentControlled: agentControlled(ctx, r.config)})
	if err != nil {
		return nil, nil, err
	}
	defer func() {
		if err != nil {
			contents.Close()
		}
	}()
	sess.notify(contents.Notices...)
	if err := s.keeper.Prepare(ctx, p, contents.Writable); err != nil {
		sess.notify("some files may be out of the agent's reach: " + err.Error())
	}
	if err := s.addTrees(sess, contents, trees); err != nil {
		return nil, nil, err
	}

	secrets, err := secretsOf(p).Sandbox()
	if err == nil && secrets.TrustDir != "" {
		err = contents.AddOwn(secrets.TrustDir, mounts.Tree{Path: secret.TrustMount}, mounts.Options{ReadOnly: true})
	}
	if err != nil {
		return nil, nil, err
	}
	client := sess.Env
	if sess.Terminal != nil && sess.Terminal.Term != "" {
		client = append(client, "TERM="+sess.Terminal.Term)
	}
	return contents, d.Env(contents, client, secrets.Env), nil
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

// agentControlled returns a test of whether any agent can write at a path. Few
// policies lead through a link, so it reads the records only when it is asked.
func agentControlled(ctx context.Context, config policy.Config) func(string) bool {
	writable := sync.OnceValue(func() provision.Writable {
		result := make(chan provision.Writable)
		go func() { // on a thread that has root's credentials
			all, _ := record.All() // a damaged record has no sessions
			result <- provision.WritableBy(ctx, all, config)
		}()
		return <-result
	})
	return func(path string) bool { return writable().Holds(path) }
}
