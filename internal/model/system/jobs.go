package system

import (
	"agentuser/internal/model/record"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/stamp"
)

// Reserve runs as the machine's root. It returns the range of the project with that
// name, from the ledger, and takes a new one at first.
const Reserve child.Job[string, Range] = "ids"

// Files is the file server. It has the agent's ids, in the mount namespace of a sandbox,
// which is its first file. It serves that sandbox's "/" on the second, a /dev/fuse that root
// has mounted for all users and without checks of the kernel's. The third is the root of that mount, as
// fsmount or O_PATH gives it. It says control.None once it serves, and ends when its parent hangs up.
const Files child.Service[FilesConfig] = "mirror"

// FilesConfig says how the file server shows ownership.
type FilesConfig struct {
	// AsCaller shows every file as belonging to whoever asks, for callers to whom the agent's id means nothing.
	// Their inotify watches then also learn of changes made outside the mount.
	AsCaller bool
}

// MakeNamespaces is started as root of a new user namespace, which becomes that of the
// project's sandboxes. It says a *hint.Failure. If that is nil, it comes with that namespace and with sudo's.
const MakeNamespaces child.Service[Account] = "userns"

// Account is the agent's.
type Account struct {
	Name     string
	UID, GID uint32
}

// AccountOf returns a project's.
func AccountOf(p *record.Project) Account { return Account{Name: p.Account(), UID: p.UID, GID: p.GID} }

// SudoGrant comes, unless it is a Failure, with the user namespace of sudo and the root folder of
// the mirror. The namespace is the agent's own, within the sandbox's and with the same ids.
type SudoGrant struct{ Failure *hint.Failure }

// ReplayRole is the first argument that makes Program finish a rebuild of the layer,
// if one is unfinished. It then executes the file that the next argument names, with the rest as its argv.
const ReplayRole = "__replay"

// Prepare makes a layer ready to be mounted: it brings the seeds up to date, and takes out
// of the upper folders what would hide a change of the machine's packages. It runs as
// root of the project's ids, where the agent's is mapped, with the machine's view of files and no right
// to them but everybody's. Its first file is the layer's folder. For a draft's new layer, the second is the project's.
const Prepare child.Job[Preparation, Prepared] = "layer"

// Preparation is what a layer's /etc is made from.
type Preparation struct {
	Agent Account
	// Shared lists the paths of the machine's /etc that every sandbox has. Some are missing.
	Shared []string
	// Etc holds the sandbox's usual content for each of Seeded.
	Etc map[string]string
}

// Seeded names the generated files of /etc that root may change. The others stay read-only.
func Seeded() []string { return []string{"passwd", "group", "hosts", "nsswitch.conf"} }

// Prepared is Prepare's answer.
type Prepared struct {
	// Sources are the machine's files that the seeds were made from.
	Sources stamp.Files
	// Replay says that commands are to start through ReplayRole.
	Replay bool
}

// Part is one overlay of a layer. The layer's folder is root's. For each part it holds
// a Seed and an Upper folder, which are the project's root's. A seed lies above the machine's files.
type Part string

// The parts.
const (
	// Usr lies over the machine's /usr, without the mounts beneath it.
	Usr Part = "usr"
	// Local lies over /usr/local, in any case. The project's root may have no rights
	// over the machine's folders there, so the seed has the usual ones.
	Local Part = "local"
	// Lists lies over ListsDir, if the machine has that.
	Lists Part = "lists"
	// Rest lies over nothing of the machine's. Its seed must have each of RestFolders.
	Rest Part = "rest"
)

// ListsDir is dpkg's database. It is one mount, as dpkg renames files from one of its folders to another.
const ListsDir = "/var/lib/dpkg"

// Parts lists them all.
func Parts() []Part { return []Part{Usr, Local, Lists, Rest} }

// RestFolders are the folders of "/" that come from the part Rest.
func RestFolders() []string { return []string{"etc", "opt", "root", "srv", "var"} }

// Seed is the name of the part's seed in a layer's folder.
func (p Part) Seed() string { return string(p) + ".seed" }

// Upper is the name of the folder that holds what the project has changed in the part.
func (p Part) Upper() string { return string(p) + ".upper" }

// Notes is the name of a folder beside those, in which Prepare keeps what it likes. No sandbox has it.
const Notes = "notes"
