package provision

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"

	"agentuser/internal/admin/writes"
	"agentuser/internal/model/discovery"
	"agentuser/internal/model/journal"
	"agentuser/internal/model/policy"
	"agentuser/internal/model/record"
	"agentuser/internal/sys/atomicfile"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/pathinfo"
)

// PolicyMode is the mode of a policy file. Owners reach it through the service.
const PolicyMode = 0o600

// newerTables are those of a policy that an older service refuses, even if they are empty.
var newerTables = []string{"git", "commands"}

// discover finds the owner's tools. Hosts that come from the project's manifests
// count only the first time: later, the agent may have written those.
func (p *plan) discover(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, discovery.TimeLimit)
	defer cancel()
	defaults := p.config.Defaults
	if !p.config.Ceiling.Containers {
		defaults.Session.Containers = nil
	}
	readOnly := p.result.New && !p.project.PolicyAdopted && !p.outdated // an older service knows no read_only
	p.found, err = discovery.Job.Run(ctx, child.As(p.owner), discovery.Request{
		Project: p.project.Dir, Others: p.writable, Defaults: defaults,
		Home: p.owner.Home, Shell: p.owner.Shell, ReadOnly: readOnly, Allow: p.request.Allow,
	}, child.Options{})
	if hosts := &p.found.Policy.Network.Allow; p.outdated { // it would refuse a policy with a name that it does not know
		*hosts = slices.DeleteFunc(slices.Clone(*hosts), func(host string) bool { return host == "@maven" || host == "@conda" })
	} else if p.config.Ceiling.FollowTools { // only a new policy gets this, as it is no offer
		p.found.Policy.Session.FollowTools = new(true)
	}
	if hosts := &p.found.Policy.Network.Allow; !p.result.New {
		p.found.Policy.Network.ReadOnly = nil
		*hosts = slices.DeleteFunc(slices.Clone(*hosts), func(host string) bool {
			name, isPreset := strings.CutPrefix(host, "@")
			isAgent := isPreset && slices.Contains(p.found.Agents, name)
			return !isAgent && !slices.Contains(p.config.Defaults.Network.Allow, host)
		})
	}
	return err
}

// planPolicy tries --allow on the policy that is there, or on an empty one.
func (p *plan) planPolicy(ctx context.Context) error {
	// An admin prepares a policy for one person by giving them the file. Its folder stays root's alone.
	if info, err := os.Stat(layout.Policy(p.project.Name)); err == nil && p.old == nil && !p.Caller.isRoot() && pathinfo.Owner(info) != p.owner.UID {
		return p.nameTaken(ctx, "an administrator has prepared a policy under it, and has not given that to you")
	}
	text, err := readPolicy(p.project.Name)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if p.old == nil {
		p.project.PolicyAdopted = err == nil
	}
	doc, err := policy.Open(layout.Policy(p.project.Name), text, p.config)
	if err != nil {
		return err
	}
	before := doc.Policy()
	if _, err := doc.Allow(p.request.Allow...); err != nil {
		return err
	}
	return policy.Admit(before, doc.Policy(), p.config)
}

func hasPolicy(name string) bool {
	_, err := os.Lstat(layout.Policy(name))
	return err == nil
}

func readPolicy(name string) ([]byte, error) {
	f, err := os.Open(layout.Policy(name))
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, policy.MaxSize+1)) // enough for the parser to refuse it
}

const envKey = "session.env"

// offer is one entry that provisioning proposes for a list of the policy or,
// under envKey, the name of a variable.
type offer struct{ key, value string }

func (o offer) String() string { return o.key + "=" + o.value }

func (p *plan) offers() []offer {
	found := p.found.Policy
	var offers []offer
	add := func(key string, values []string) {
		for _, value := range values {
			offers = append(offers, offer{key, value})
		}
	}
	add("files.read", found.Files.Read)
	add("files.hide", p.result.Tree.Keys.Paths)
	add("network.allow", found.Network.Allow)
	add("network.read_only", found.Network.ReadOnly)
	add("session.path", found.Session.Path)
	add(envKey, slices.Sorted(maps.Keys(found.Session.Env)))
	return offers
}

// take puts an offer in the policy. A variable keeps a value that it has.
func (p *plan) take(o offer, doc *policy.Document) error {
	if o.key != envKey {
		return doc.Add(o.key, o.value)
	}
	if _, isSet := doc.Policy().Session.Env[o.value]; isSet {
		return nil
	}
	return doc.Set(envKey+"."+o.value, p.found.Policy.Session.Env[o.value])
}

// composePolicy returns the policy as it should now be, and the offers that are
// new. A policy that the admin wrote beforehand takes none of the first offers.
func (p *plan) composePolicy() (doc *policy.Document, fresh []string, err error) {
	name := p.project.Name
	text, err := readPolicy(name)
	isNew := errors.Is(err, fs.ErrNotExist)
	if isNew {
		var unknown []string
		if p.outdated {
			unknown = newerTables
		}
		text, err = policy.Render(name, p.found.Policy, p.config, unknown...)
	}
	if err != nil {
		return nil, nil, err
	}
	if doc, err = policy.Open(layout.Policy(name), text, p.config); err != nil {
		return nil, nil, err
	}
	for _, o := range p.offers() {
		if !isNew && slices.Contains(p.project.Offered, o.String()) {
			continue
		}
		fresh = append(fresh, o.String())
		if !isNew && p.result.New && p.project.PolicyAdopted {
			continue
		}
		if err := p.take(o, doc); err != nil {
			p.note("%s is not in the policy's %s: %v.", o.value, o.key, err)
		}
	}
	if _, err := doc.Allow(p.request.Allow...); err != nil {
		return nil, nil, err
	}
	p.policy = doc.Policy()
	return doc, fresh, nil
}

func (p *plan) writePolicy(context.Context) error {
	fresh, err := p.replacePolicy()
	if err != nil || len(fresh) == 0 {
		return err
	}
	return p.update(func(r *record.Project) {
		r.Offered = slices.Compact(slices.Sorted(slices.Values(append(r.Offered, fresh...))))
	})
}

func (p *plan) replacePolicy() (fresh []string, err error) {
	name := p.project.Name
	unlock, err := writes.Lock(name)
	if err != nil {
		return nil, err
	}
	defer unlock()
	doc, fresh, err := p.composePolicy()
	if err != nil {
		return nil, err
	}
	if before, err := policy.Load(layout.Policy(name)); err == nil && reflect.DeepEqual(before, doc.Policy()) {
		return fresh, errors.Join(os.Chown(layout.Policy(name), 0, 0), os.Chmod(layout.Policy(name), PolicyMode))
	}
	if err := atomicfile.Write(layout.Policy(name), doc.Bytes(), PolicyMode); err != nil {
		return nil, err
	}
	if !p.result.New {
		p.log(p.project, journal.Entry{Kind: journal.Policy, Action: "provision", Items: slices.Concat(fresh, p.request.Allow)})
	}
	return fresh, nil
}
