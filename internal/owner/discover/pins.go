package discover

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"agentuser/internal/owner/homedir"
	"agentuser/internal/sys/safepath"
)

const (
	mostPins       = 100
	mostPinNotices = 5
	mostPinsListed = 20 // so that they do not crowd out the rest of what is left out
)

// pinning applies the pins of one project.
type pinning struct {
	*homedir.Home
	decided map[string]bool // by toolKey
	read    map[string]bool // the files that a manager has looked for
	count   int
	notices int
}

// addPins puts the versions that the project pins first on PATH. It reads the pins
// itself, since a manager that the owner ran in the project would run what an agent
// has put in its configuration.
//
// The default version stays on PATH behind the pinned one, so an agent that was installed
// under the default is still found.
func addPins(h *homedir.Home) {
	p := pinning{Home: h, decided: map[string]bool{}, read: map[string]bool{}}
	for _, m := range inUse(h.Dir, h.Login.Env) {
		p.prepare(&m)
		for _, folder := range upFrom(h.Project.Dir) {
			if m.name == "rustup" && p.isOverridden(m, folder) {
				break
			}
			for name := range strings.FieldsSeq(m.files) {
				p.applyFile(m, filepath.Join(folder, name))
			}
		}
	}
	for name := range strings.FieldsSeq(".nvmrc .node-version .ruby-version .tool-versions .sdkmanrc mise.toml .mise.toml") {
		if !p.read[filepath.Join(h.Project.Dir, name)] {
			if _, err := h.ReadProject(name); err == nil {
				h.LeaveOut("versions", name, errors.New("you use no version manager that is known to read it, so the default version runs"))
			}
		}
	}
}

// upFrom lists a folder and those above it, except the root.
func upFrom(folder string) (folders []string) {
	for ; folder != "/"; folder = filepath.Dir(folder) {
		folders = append(folders, folder)
	}
	return folders
}

// prepare takes in a manager's own settings.
func (p *pinning) prepare(m *manager) {
	switch m.name {
	case "asdf": // it looks for these in HOME
		copySetting(p.Home, ".asdfrc")
		copySetting(p.Home, ".tool-versions")
		if text, _ := p.ReadFile(".asdfrc", homedir.MaxFile); regexp.MustCompile(`(?m)^\s*legacy_version_file\s*=\s*yes`).Match(text) {
			m.files += " .nvmrc .node-version .python-version .ruby-version"
		}
	case "mise":
		global, _ := p.parse(miseConfig(p.Home))
		tools := global.idiomatic
		for name := range strings.FieldsSeq(miseFiles) {
			local, _ := p.parse(filepath.Join(p.Project.Dir, name))
			tools = append(tools, local.idiomatic...)
		}
		for name := range strings.FieldsSeq(".nvmrc .node-version .python-version .ruby-version .java-version .go-version") {
			if slices.Contains(tools, toolOfFile(name)) {
				m.files += " " + name
			}
		}
		if isShown(p.Home, m.store()) { // for `mise run`, which would download them all again
			p.Set.Env["MISE_SHARED_INSTALL_DIRS"] = m.store()
		}
	case "rustup":
		if isShown(p.Home, m.root) { // it would fail half way, on a read-only folder
			p.Set.Env["RUSTUP_AUTO_INSTALL"] = "0"
		}
	}
}

func miseConfig(h *homedir.Home) string {
	folder := h.Place("MISE_CONFIG_DIR", filepath.Join(h.Place("XDG_CONFIG_HOME", ".config"), "mise"))
	return h.Place("MISE_GLOBAL_CONFIG_FILE", filepath.Join(folder, "config.toml"))
}

// isOverridden reports whether the owner has chosen a folder's toolchain, which outranks
// its file. rustup finds that choice in the sandbox too, as the paths are the same.
func (p *pinning) isOverridden(m manager, folder string) bool {
	var settings struct{ Overrides map[string]string }
	data, _ := p.ReadFile(filepath.Join(m.root, "settings.toml"), homedir.MaxFile)
	return p.Getenv("RUSTUP_TOOLCHAIN") != "" || toml.Unmarshal(data, &settings) == nil && settings.Overrides[folder] != ""
}

func (p *pinning) parse(path string) (file pinFile, err error) {
	var data []byte
	if name, inProject := strings.CutPrefix(path, p.Project.Dir+"/"); inProject {
		data, err = p.readInProject(name)
	} else {
		data, err = p.ReadFile(path, homedir.MaxFile)
	}
	if err != nil {
		return file, err
	}
	return parsePins(path, data)
}

// readInProject follows a link to another pin of the project's, such as one from .nvmrc to .node-version.
// Any other file may be hidden from the agent, and a notice would quote it.
func (p *pinning) readInProject(name string) ([]byte, error) {
	data, err := p.ReadProject(name)
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		return data, err
	}
	target, inProject := strings.CutPrefix(realOf(filepath.Join(p.Project.Dir, name)), p.Project.Dir+"/")
	if base := filepath.Base(target); inProject && (base == filepath.Base(name) || toolOfFile(base) != "") {
		return p.ReadProject(target)
	}
	return nil, err
}

func (p *pinning) applyFile(m manager, path string) {
	p.read[path] = true
	if !safepath.Within(path, p.Project.Dir) {
		if err := p.CheckAbove(path); err != nil {
			p.LeaveOut(m.name, path, err)
			return
		}
	}
	file, err := p.parse(path)
	if err != nil {
		p.LeaveOut(m.name, path, err)
		return
	}
	if file.hasEnv && safepath.Within(path, p.Project.Dir) {
		p.LeaveOut(m.name, path, errors.New("its [env] applies only under `mise exec` and `mise run`"))
	}
	if m.shims && len(file.pins) > 0 && !safepath.Within(path, p.Project.Dir) && m.name != "volta" {
		p.LeaveOut(m.name, path, p.Show(path))
	}
	var locked pinFile
	if m.name == "mise" && len(file.pins) > 0 {
		locked, _ = p.parse(filepath.Join(filepath.Dir(path), "mise.lock")) // few projects have one
	}
	for _, wish := range file.pins {
		if p.decided[toolKey(wish.tool)] {
			continue
		}
		p.decided[toolKey(wish.tool)] = true
		if i := slices.IndexFunc(locked.pins, func(other pin) bool { return other.tool == wish.tool }); i >= 0 {
			wish = locked.pins[i]
		}
		p.apply(m, wish, path)
	}
}

func (p *pinning) apply(m manager, wish pin, path string) {
	for i, version := range wish.versions {
		if p.count++; p.count > mostPins {
			p.LeaveOut(m.name, path, fmt.Errorf("the most is %d pins", mostPins))
			return
		}
		if m.shims && (version == "system" || strings.HasPrefix(version, "path:")) {
			continue
		}
		asked := fmt.Sprintf("%s asks for %s %s", strings.TrimPrefix(path, p.Project.Dir+"/"), plainWord(wish.tool), plainWord(version))
		installation := m.installation(p.Home, wish.tool, version)
		switch {
		case installation == "" && m.shims:
			p.announce(m, asked, fmt.Sprintf("%s does not have it; the owner can install it outside the sandbox", m.name))
		case installation == "":
			p.announce(m, asked, fmt.Sprintf("%s does not have it, so another version may run; the owner can install it outside the sandbox", m.name))
		case !isShown(p.Home, installation):
			p.announce(m, asked, fmt.Sprintf("the policy does not show %s; the owner can add that to files.read with: agentuser edit %s", m.store(), p.Project.Name))
		case !m.shims:
			if folder := programFolder(installation); folder != "" && isShown(p.Home, folder) {
				p.Set.PathBefore = append(p.Set.PathBefore, folder)
			}
			if i == 0 {
				p.setHome(m, installation, asked)
			}
		}
	}
}

// setHome sets the variable through which other programs find a tool.
func (p *pinning) setHome(m manager, installation, asked string) {
	tool, value := filepath.Base(filepath.Dir(installation)), installation
	name := map[string]string{"java": "JAVA_HOME", "go": "GOROOT", "rust": "RUSTUP_TOOLCHAIN"}[tool]
	if tool == "rust" {
		value = filepath.Base(installation)
	} else if m.name == "sdkman" {
		name = strings.ToUpper(tool) + "_HOME"
	}
	if name == "" {
		return
	}
	p.Set.Env[name] = value
	if fixed, isFixed := p.Env[name]; isFixed && realOf(fixed) != realOf(value) {
		p.announce(m, asked, fmt.Sprintf("the policy sets %s; the owner can take that out with: agentuser edit %s", name, p.Project.Name))
	}
}

func (p *pinning) announce(m manager, asked, obstacle string) {
	if p.notices++; p.notices <= mostPinsListed {
		p.LeaveOut(m.name, asked, errors.New(obstacle))
	}
	switch {
	case p.notices <= mostPinNotices:
		p.Set.Notices = append(p.Set.Notices, asked+", but "+obstacle)
	case p.notices == mostPinNotices+1:
		p.Set.Notices = append(p.Set.Notices, "more pinned versions are missing; see: agentuser show "+p.Project.Name)
	}
}

// plainWord keeps an agent from putting words of its own in a notice.
func plainWord(word string) string {
	if regexp.MustCompile(`^[\w.+*/:@-]{1,48}$`).MatchString(word) {
		return word
	}
	return "(unreadable)"
}
