package layer

import (
	"encoding/json"
	"maps"
	"path/filepath"
	"regexp"
	"slices"

	"agentuser/internal/model/system"
	"agentuser/internal/sys/tree"
)

// Paths in a sandbox.
const (
	ownDir = "/var/lib/agentuser-layer"
	// pendingFile exists until Replay has done all that it lists.
	pendingFile = ownDir + "/pending.json"
	// debsDir holds the packages that were installed from a file. The script "installer" fills it.
	debsDir = ownDir + "/debs"
	// editedDir has a folder for each rebuild that found edited files of packages, with copies of those.
	editedDir = ownDir + "/edited"
)

const pendingVersion = 1

// pending is what has to be done again after a pruning.
type pending struct {
	Version int `json:"version"`
	// Install holds the version that the project had of each package that it asked for.
	Install map[string]string `json:"install,omitempty"`
	// Hold lists the packages to put on hold. Of one that is in Install, only that very version will do.
	Hold []string `json:"hold,omitempty"`
	// Edited lists the folders of editedDir that nobody has been told of.
	Edited []string `json:"edited,omitempty"`
	// Remove lists the machine's packages that the project had removed.
	Remove []string `json:"remove,omitempty"`
	// Architectures lists those that dpkg was told to accept.
	Architectures []string `json:"architectures,omitempty"`
	// Libraries and Certificates say that the project had its own index of those.
	Libraries    bool `json:"libraries,omitempty"`
	Certificates bool `json:"certificates,omitempty"`
}

func (p pending) isEmpty() bool {
	return len(p.Install)+len(p.Hold)+len(p.Edited)+len(p.Remove)+len(p.Architectures) == 0 && !p.Libraries && !p.Certificates
}

// add notes a project's changes. They take the place of what still waits for the same packages.
func (p *pending) add(own changes) {
	maps.Copy(p.Install, own.installed)
	p.Remove = union(p.Remove, own.removed)
	p.Hold = union(slices.DeleteFunc(p.Hold, func(name string) bool { return own.installed[name] != "" }), own.held)
	for _, name := range own.held {
		if held := own.status[name]; held.present() {
			p.Install[name] = held.version
		}
	}
}

// parsePending takes a damaged file for an empty one. It drops what apt could take for an option or a pattern.
func parsePending(text string) pending {
	var p pending
	if json.Unmarshal([]byte(text), &p) != nil {
		p = pending{}
	}
	name, version := regexp.MustCompile(`^[a-z0-9][a-z0-9+.:-]{0,200}$`), regexp.MustCompile(`^[A-Za-z0-9.+~:-]{1,200}$`)
	install := map[string]string{}
	for n, v := range p.Install {
		if name.MatchString(n) && version.MatchString(v) {
			install[n] = v
		}
	}
	invalid := func(s string) bool { return !name.MatchString(s) }
	p.Version, p.Install = pendingVersion, install
	p.Remove, p.Architectures = slices.DeleteFunc(p.Remove, invalid), slices.DeleteFunc(p.Architectures, invalid)
	p.Hold, p.Edited = slices.DeleteFunc(p.Hold, invalid), slices.DeleteFunc(p.Edited, invalid)
	return p
}

func (l layer) hasPending() bool {
	rest, err := l.openUpper(system.Rest)
	if err != nil {
		return false
	}
	defer rest.Close()
	info, _ := rest.Find(pendingFile[1:]) // what cannot be found cannot be replayed
	return info.Kind == tree.File
}

func (u upper) writePending(p pending) error {
	data, err := json.MarshalIndent(p, "", "  ")
	if err != nil {
		return err
	}
	if err := u.makeFolders(filepath.Dir(pendingFile[1:])); err != nil {
		return err
	}
	return u.replace(pendingFile[1:], append(data, '\n'))
}
