package layer

import (
	"embed"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"agentuser/internal/model/system"
	"agentuser/internal/sys/safepath"
	"agentuser/internal/sys/stamp"
)

//go:embed scripts
var scripts embed.FS

func script(name string) string {
	data, err := scripts.ReadFile("scripts/" + name)
	if err != nil {
		panic(err) // the names are constants
	}
	return string(data)
}

// A planner plans the seeds.
type planner struct {
	machine
	accounts
	usr, local, lists, rest seed
}

// planSeeds adds to sources what it reads besides them.
func planSeeds(m machine, in system.Preparation, packages status, a accounts, sources stamp.Files) map[system.Part]seed {
	p := planner{m, a, seed{}, seed{}, seed{}, seed{}}
	p.usr.link("/bin/sudo", system.Program)
	p.localFolders()
	p.standardFolders()
	p.generatedEtc(in)
	p.sharedEtc(in.Shared)
	if len(packages) > 0 {
		p.daemons()
		p.certificates()
		p.apt(sources)
		p.debianEtc(packages)
		p.packagesFolders()
	}
	if p.fallbackEtc(); len(packages) > 0 {
		p.database() // last, as it says which conffiles there are
	}
	return map[system.Part]seed{system.Usr: p.usr, system.Local: p.local, system.Lists: p.lists, system.Rest: p.rest}
}

// localFolders gives the project's root the usual folders of /usr/local. A seed's folder
// hides the mode of the machine's, so one that is not public is left alone.
func (p planner) localFolders() {
	for _, pattern := range []string{
		"bin", "etc", "games", "include", "lib", "lib64", "libexec", "sbin", "share", "src",
		"lib/cmake", "lib/node_modules", "lib/pkgconfig", "lib/python3*", "lib/python3*/*-packages", "lib/site_perl", "lib/R", "lib/R/site-library",
		"share/ca-certificates", "share/doc", "share/fonts", "share/info", "share/man", "share/man/man?", "share/sgml", "share/xml",
	} {
		for _, path := range p.glob("/usr/local/" + pattern) {
			name := path[len("/usr/local"):]
			_, parentSeeded := p.local[filepath.Dir(name)]
			if info, err := os.Lstat(p.path(path)); err == nil && isPublic(info) && (parentSeeded || filepath.Dir(name) == "/") {
				p.local.folder(name, 0o755)
			}
		}
	}
}

func (p planner) standardFolders() {
	p.rest.folder("/root", 0o700)
	p.rest.folder("/var/tmp", 0o1777)
	p.rest.link("/var/run", "/run")
	p.rest.link("/var/lock", "/run/lock")
	for _, name := range system.RestFolders() {
		p.rest.folder("/"+name, 0o755)
	}
	for _, path := range []string{"/etc/opt", "/var/cache", "/var/lib", "/var/log", "/var/mail", "/var/opt", "/var/spool"} {
		p.rest.folder(path, 0o755)
	}
	if p.isFolder(system.ListsDir) {
		p.rest.folder(system.ListsDir, 0o755)
	}
}

func (p planner) generatedEtc(in system.Preparation) {
	shadow, _ := p.groups.id("shadow")
	for name, file := range p.files() {
		e := entry{content: file.rows.String(), mode: file.mode}
		if file.mode&0o004 == 0 {
			e.gid = shadow
		}
		p.rest.add("/etc/"+name, e)
	}
	for name, content := range in.Etc {
		p.rest.file(filepath.Join("/etc", name), content, 0o644)
	}
	p.rest.link("/etc/mtab", "../proc/self/mounts")
	for _, name := range []string{"common-account", "common-auth", "common-password", "common-session"} {
		p.rest.file("/etc/pam.d/"+name, script(name), 0o644)
	}
	p.rest.file("/etc/pam.d/common-session-noninteractive", script("common-session"), 0o644)
}

// sharedEtc copies what every sandbox has. A sandbox without a layer shows what a link
// among those paths leads to, so that is copied unless this one has it too.
func (p planner) sharedEtc(shared []string) {
	for _, path := range shared {
		source := p.path(path)
		target, err := filepath.EvalSymlinks(source)
		if err != nil {
			continue
		}
		shown := func(folder string) bool { return folder != path && safepath.Within(p.own(target), folder) }
		if !shown("/usr") && !slices.ContainsFunc(shared, shown) {
			source = target
		}
		p.rest.copy(path, source)
	}
}

// fallbackEtc adds what the machine's packages did not: files that the admin
// has edited, and those that the session's own are mounted on.
func (p planner) fallbackEtc() {
	for _, name := range []string{"su", "su-l", "runuser", "runuser-l", "other"} {
		p.rest.file("/etc/pam.d/"+name, script("pam-service"), 0o644)
	}
	for _, name := range []string{"bash.bashrc", "environment", "fstab", "gitconfig", "hostname", "login.defs", "machine-id", "profile", "resolv.conf"} {
		p.rest.file("/etc/"+name, "", 0o644)
	}
}

// ownedFolder is the entry for a folder of the machine's. Its owner cannot be seen from
// here, so that is root, unless the folder is where a system account keeps its data.
func (p planner) ownedFolder(path string, info fs.FileInfo) entry {
	e := entry{kind: fs.ModeDir, mode: uint32(info.Mode().Perm())}
	if info.Mode()&fs.ModeSticky != 0 {
		e.mode |= 0o1000
	}
	if user := p.users.find(homeField, path); user != nil && slices.Contains([]string{"/var/lib", "/var/cache"}, filepath.Dir(path)) {
		if uid, ok := p.users.id(user[nameField]); ok {
			e.uid = uid
			e.gid, _ = p.groups.id(user[nameField])
		}
	}
	return e
}
