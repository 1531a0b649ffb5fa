// Package distro words the step that installs a missing program, for this machine's package manager.
package distro

import (
	"cmp"
	"os"
)

// Package is a package's name on Debian.
type Package string

// The packages that agentuser may ask for.
const (
	Bubblewrap Package = "bubblewrap"
	SSHClient  Package = "openssh-client"
	Useradd    Package = "passwd"
	Strace     Package = "strace"
	UtilLinux  Package = "util-linux"
)

// Install returns a sentence for hint.Error.Next.
func Install(p Package) string {
	for _, family := range []struct {
		marker, command string
		names           map[Package]Package
	}{
		{"/etc/debian_version", "apt-get install", nil},
		{"/usr/bin/dnf", "dnf install", map[Package]Package{SSHClient: "openssh-clients", Useradd: "shadow-utils"}},
		{"/usr/bin/pacman", "pacman -S", map[Package]Package{SSHClient: "openssh", Useradd: "shadow"}},
	} {
		if _, err := os.Stat(family.marker); err == nil {
			return "Install it with: sudo " + family.command + " " + string(cmp.Or(family.names[p], p))
		}
	}
	return "Install your system's equivalent of Debian's package " + string(p) + "."
}
