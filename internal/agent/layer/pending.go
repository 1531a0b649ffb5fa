package layer

import (
	"encoding/json"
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
)

const pendingVersion = 1

// pending is what has to be done again after a pruning.
type pending struct {
	Version int `json:"version"`
	// Install holds the version that the project had of each package that it asked for.
	Install map[string]string `json:"install,omitempty"`
	// Remove lists the machine's packages that the project had removed.
	Remove []string `json:"remove,omitempty"`
	// Architectures lists those that dpkg was told to accept.
	Architectures []string `json:"architectures,omitempty"`
	// Libraries and Certificates say that the project had its own index of those.
	Libraries    bool `json:"libraries,omitempty"`
	Certificates bool `json:"certificates,omitempty"`
}

func (p pending) isEmpty() bool {
	return len(p.Install)+len(p.Remove)+len(p.Architectures) == 0 && !p.Libraries && !p.Certificates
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
