package setup

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"agentuser/internal/sys/atomicfile"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/pathinfo"
)

// Place is a file or folder that belongs to root and has one right mode.
type Place struct {
	Path string
	Mode fs.FileMode // with fs.ModeDir for a folder
}

// Folders lists the folders that setup makes, parents first.
//
// The homes lie below a folder that only root may enter. Outside its sandbox an
// agent's account cannot reach its own home, so an sshd on the machine cannot
// read an authorized_keys file that the agent wrote there.
func Folders() []Place {
	const public, private = fs.ModeDir | 0o755, fs.ModeDir | 0o700
	return []Place{
		{layout.EtcDir, public},
		{layout.PoliciesDir, private},
		{layout.StateDir, private},
		{layout.RecordsDir, private},
		{layout.HomesDir, private},
		{layout.TmpsDir, private},
		{layout.DraftsDir, private},
		{layout.CopiesDir, private},
		{layout.CheckpointsDir, private},
		{layout.SecretsDir, private},
		{layout.KeysDir, private},
		{layout.DotfilesDir, private},
		{layout.SystemsDir, private},
		{layout.WritableDir, private},
		{layout.LogDir, private},
		{layout.RecordingsDir, private},
		{layout.RunDir, public},
		{layout.LocksDir, private},
	}
}

// Files lists the files that setup writes on every machine.
func Files() []Place {
	return []Place{hostKeyFile(), ed25519HostKeyFile(), knownHostsFile(), dropInFile()}
}

func hostKeyFile() Place        { return Place{layout.HostKey, 0o600} }
func ed25519HostKeyFile() Place { return Place{layout.Ed25519HostKey, 0o600} }
func knownHostsFile() Place     { return Place{layout.KnownHosts, 0o644} }
func dropInFile() Place         { return Place{layout.SSHDropIn, 0o644} }

// Check returns an error unless the place has its kind, owner and mode. It
// follows a link, as an admin may keep the state on another disk.
func (p Place) Check() error {
	if err := checkNotPlanted(p.Path); err != nil {
		return err
	}
	info, err := os.Stat(p.Path)
	switch {
	case err != nil:
		return err
	case info.Mode().Type() != p.Mode.Type():
		return fmt.Errorf("%s is not the kind of file that it should be", p.Path)
	case pathinfo.Owner(info) != 0:
		return fmt.Errorf("%s belongs to uid %d, not to root", p.Path, pathinfo.Owner(info))
	case info.Mode().Perm() != p.Mode.Perm():
		return fmt.Errorf("%s has mode %04o, not %04o", p.Path, info.Mode().Perm(), p.Mode.Perm())
	}
	return nil
}

// checkNotPlanted refuses a link that is not root's: on Ubuntu, syslog can write in /var/log.
func checkNotPlanted(path string) error {
	if info, err := os.Lstat(path); err == nil && info.Mode()&fs.ModeSymlink != 0 && pathinfo.Owner(info) != 0 {
		return fmt.Errorf("%s is a link that uid %d made", path, pathinfo.Owner(info))
	}
	return nil
}

// Repair gives the place its owner and mode. It makes a missing folder, but not
// a missing file, and changes nothing through a link.
func (p Place) Repair() error {
	if p.Mode.IsDir() {
		if err := os.Mkdir(p.Path, p.Mode.Perm()); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	if p.Check() == nil {
		return nil
	}
	f, err := os.OpenFile(p.Path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if errors.Is(err, syscall.ELOOP) {
		return hint.Errorf("%w, and it is a link", p.Check()).
			Next("Give what it points to the owner root and the mode %04o.", p.Mode.Perm())
	} else if err != nil {
		return err
	}
	if err := errors.Join(f.Chown(0, 0), f.Chmod(p.Mode.Perm()), f.Close()); err != nil {
		return err
	}
	return p.Check()
}

// write makes data the content of a file, and reports whether it had to.
func (p Place) write(data []byte) (changed bool, err error) {
	if old, err := os.ReadFile(p.Path); err == nil && bytes.Equal(old, data) && p.Check() == nil {
		return false, nil
	}
	if err := makePublicFolder(filepath.Dir(p.Path)); err != nil {
		return false, err
	}
	return true, atomicfile.Write(p.Path, data, p.Mode)
}

// makePublicFolder makes the missing folders of a path with mode 0755, whatever
// the umask. Those that exist are left as they are.
func makePublicFolder(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := makePublicFolder(filepath.Dir(path)); err != nil {
		return err
	}
	return Place{path, fs.ModeDir | 0o755}.Repair()
}
