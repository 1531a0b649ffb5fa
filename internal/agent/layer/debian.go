package layer

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"agentuser/internal/model/aptsource"
	"agentuser/internal/model/system"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/safepath"
	"agentuser/internal/sys/stamp"
)

const extendedStates = "/var/lib/apt/extended_states"

// database seeds dpkg's. The project's root cannot change a file or a folder of the
// machine's there, so the seed has its own of all that dpkg writes to.
func (p planner) database() {
	p.lists.file("/status", p.seededStatus(), 0o644)
	for _, name := range []string{"alternatives", "triggers", "arch"} {
		p.lists.copy("/"+name, p.path(system.ListsDir+"/"+name))
	}
	for _, name := range []string{"lock", "lock-frontend", "triggers/Lock"} {
		p.lists.file("/"+name, "", 0o640)
	}
	for _, name := range []string{"available", "triggers/Unincorp"} {
		p.lists.file("/"+name, "", 0o644)
	}
	for _, name := range []string{"alternatives", "info", "parts", "journal"} {
		p.lists.folder("/"+name, 0o755)
	}
	// A folder of this name would also show the journal of a dpkg that is running on the machine.
	p.lists.link("/updates", "journal")
	p.lists.file("/diversions", p.diversions(), 0o644)
	var overrides strings.Builder
	for _, o := range p.overrides() {
		overrides.WriteString(o.line)
	}
	p.lists.file("/statoverride", overrides.String(), 0o644)
	p.rest.copy(extendedStates, p.path(extendedStates))
	// An upgrade would otherwise ask about conffiles that the admin or the seed has changed, and fail without a terminal.
	// On an overlay dpkg cannot start its writes early, and would wait for each file in turn. So it waits once, at its end.
	p.rest.file("/etc/dpkg/dpkg.cfg.d/agentuser", "force-confdef\nforce-confold\nforce-unsafe-io\npost-invoke=sync --file-system /usr\n", 0o644)
}

// seededStatus returns the machine's without the conffiles that the seed lacks. dpkg would
// take those for deleted on purpose. Now it brings them if their package is installed again.
func (p planner) seededStatus() string {
	var b strings.Builder
	inConffiles := false
	for line := range strings.Lines(p.text(system.ListsDir + "/status")) {
		if line[0] != ' ' {
			inConffiles = strings.HasPrefix(line, "Conffiles:")
		} else if path, _ := parseConffile(line); inConffiles {
			if _, seeded := p.rest[path]; !seeded {
				continue
			}
		}
		b.WriteString(line)
	}
	return b.String()
}

const (
	updateCertificates = "/usr/sbin/update-ca-certificates"
	divertedSuffix     = ".distrib"
)

// seededPrograms lists the paths at which a seed has a program in the place of a package's.
func seededPrograms() []string {
	return []string{"/usr/bin/sudo", "/sbin/runlevel", "/usr/sbin/runlevel", updateCertificates}
}

// wrapsCertificates reports whether the machine has that program, and has not diverted it itself.
func (p planner) wrapsCertificates() bool {
	return p.text(updateCertificates) != "" && !strings.Contains(p.text(system.ListsDir+"/diversions"), updateCertificates)
}

// certificates lets packages bring them up to date where the bundle is mounted read-only.
func (p planner) certificates() {
	if p.wrapsCertificates() {
		inside := strings.TrimPrefix(updateCertificates, "/usr")
		p.usr.file(inside, script("update-ca-certificates"), 0o755)
		p.usr.file(inside+divertedSuffix, p.text(updateCertificates), 0o755)
	}
}

// diversions returns the machine's, and those that keep packages from replacing the seed's programs.
func (p planner) diversions() string {
	text := p.text(system.ListsDir + "/diversions")
	machines := parseDiversions(text)
	for _, path := range seededPrograms() {
		if path == updateCertificates && !p.wrapsCertificates() {
			continue
		}
		to := path + divertedSuffix
		if !slices.ContainsFunc(machines, func(d diversion) bool { return d.from == path || d.to == to }) {
			text += path + "\n" + to + "\n:\n"
		}
	}
	return text
}

// An override is an owner and a mode that dpkg gives a path.
type override struct {
	line, path string
	uid, gid   int
	mode       uint32
}

// overrides returns the machine's, except those with an account that the layer lacks, at which dpkg would stop.
func (p planner) overrides() (list []override) {
	for line := range strings.Lines(p.text(system.ListsDir + "/statoverride")) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), " ", 4)
		if len(fields) != 4 {
			continue
		}
		uid, userKnown := p.users.id(fields[0])
		gid, groupKnown := p.groups.id(fields[1])
		if mode, err := strconv.ParseUint(fields[2], 8, 12); err == nil && userKnown && groupKnown {
			list = append(list, override{line, fields[3], uid, gid, uint32(mode)})
		}
	}
	return list
}

// daemons lets packages start theirs, and service find them, where no init system runs.
func (p planner) daemons() {
	if p.isFolder("/usr/sbin") {
		p.usr.file("/sbin/runlevel", script("runlevel"), 0o755)
		p.usr.file("/sbin/policy-rc.d", script("policy-rc.d"), 0o755)
	}
	if p.isFolder("/usr/lib/lsb/init-functions.d") && p.isFolder("/usr/lib/postgresql") {
		p.usr.file("/lib/lsb/init-functions.d/00-agentuser-postgresql", script("postgresql"), 0o644)
	}
	p.rest.folder("/etc/init.d", 0o755)
	for _, level := range "0123456S" {
		p.rest.folder("/etc/rc"+string(level)+".d", 0o755)
	}
}

// apt gets the machine's sources and keys, and none of its settings.
func (p planner) apt(sources stamp.Files) {
	p.rest.file("/etc/apt/apt.conf.d/00agentuser", script("apt.conf"), 0o644)
	found := aptsource.Read(string(p.machine))
	for path, was := range found.Stamps {
		if _, err := os.Stat(path); !os.IsPermission(err) {
			sources[path] = was
		}
	}
	for _, file := range found.Files {
		if isSeedable(file.Path) {
			p.rest.file(file.Path, file.Text, 0o644)
		}
	}
	for _, path := range append(found.Keyrings, "/etc/apt/trusted.gpg", "/etc/apt/trusted.gpg.d") {
		if p.stamp(sources, path); isSeedable(path) {
			source, _ := filepath.EvalSymlinks(p.path(path)) // if it is missing, there is nothing to copy
			p.rest.copy(path, source)
		}
	}
	for _, name := range []string{"keyrings", "preferences.d", "sources.list.d"} {
		p.rest.folder("/etc/apt/"+name, 0o755)
	}
	if _, err := os.Lstat(p.path("/usr/local/sbin")); os.IsNotExist(err) || p.local["/sbin"].kind == fs.ModeDir {
		for _, name := range []string{"apt", "apt-get", "dpkg"} {
			p.local.file("/sbin/"+name, script("installer"), 0o755)
		}
	}
}

// debianEtc adds the conffiles that are still as their packages ship them, and what packages generate from no choice of the admin's.
func (p planner) debianEtc(packages status) {
	for _, pkg := range packages {
		for path := range pkg.conffiles {
			if !pkg.present() || !isSeedable(path) || safepath.Within(path, "/etc/apt") {
				continue
			}
			info, err := os.Lstat(p.path(path))
			if err != nil || !info.Mode().IsRegular() {
				continue
			}
			if content, err := os.ReadFile(p.path(path)); err == nil && pkg.ships(path, content) {
				p.rest.file(path, string(content), uint32(info.Mode()&0o755))
			}
		}
	}
	// No folder can be made in a sandbox's /home.
	p.rest.folder("/var/home", 0o755)
	for path, setting := range map[string]string{"/etc/default/useradd": "HOME", "/etc/adduser.conf": "DHOME"} {
		shipped := p.rest[path].content
		delete(p.rest, path)
		p.rest.file(path, shipped+setting+"=/var/home\n", 0o644)
	}
	if packages["ca-certificates-java"].version != "" { // only root can read the machine's
		p.rest.file("/etc/default/cacerts", "cacerts_updates=yes\n", 0o600)
	}
	// The first says which of the shared certificates to keep, and the second what the shared catalog holds.
	for _, path := range []string{"/etc/ca-certificates.conf", "/var/lib/xml-core"} {
		p.rest.copy(path, p.path(path))
	}
}

// packagesFolders adds the folders that the machine's packages own, and their links in /etc that lead to /usr.
func (p planner) packagesFolders() {
	paths := map[string]bool{}
	for _, list := range p.glob(system.ListsDir + "/info/*.list") {
		for path := range strings.SplitSeq(p.text(list), "\n") {
			if !strings.HasPrefix(path, "/usr/") && isSeedable(path) {
				paths[path] = true
			}
		}
	}
	folders := seed{}
	for path := range paths {
		if info, err := os.Lstat(p.path(path)); err == nil && info.IsDir() {
			folders[path] = p.ownedFolder(path, info)
		} else if target, err := os.Readlink(p.path(path)); err == nil && safepath.Within(path, "/etc") && strings.Contains(target, "/usr/") {
			p.rest.link(path, target)
		}
	}
	for _, o := range p.overrides() {
		if _, owned := folders[o.path]; owned {
			folders[o.path] = entry{kind: fs.ModeDir, mode: o.mode, uid: o.uid, gid: o.gid}
		}
	}
	for path, e := range folders {
		if p.rest.add(path, e); p.rest[path].kind == fs.ModeDir && filepath.Dir(path) != "/" && path != "/var/tmp" {
			p.rest[path] = e // it may have been added on the way to another
		}
	}
}

// isSeedable reports whether a package's path lies in /etc or /var, and is neither dpkg's nor this service's.
func isSeedable(path string) bool {
	within := func(folder string) bool { return safepath.Within(path, folder) }
	return (within("/etc") || within("/var")) && filepath.Clean(path) == path &&
		!slices.ContainsFunc([]string{system.ListsDir, layout.EtcDir, layout.StateDir, layout.LogDir, layout.SSHDropIn}, within)
}
