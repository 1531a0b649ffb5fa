package files_test

import (
	"errors"
	"fmt"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/system"
)

// kernels runs a test on this kernel, and as on one before Linux 6.6.
func kernels(t *testing.T, test func(*rig)) {
	t.Parallel()
	t.Run("present", func(t *testing.T) { test(start(t, system.FilesConfig{})) })
	t.Run("without fchmodat2", func(t *testing.T) { test(start(t, system.FilesConfig{}, unix.SYS_FCHMODAT2)) })
}

func (r *rig) fails(what string, err, want error) {
	r.t.Helper()
	if !errors.Is(err, want) {
		r.t.Errorf("%s gave %v, want %v", what, err, want)
	}
}

// The caller is the machine's root, whom the kernel refuses nothing.
func TestNoFileGetsASetIDBit(t *testing.T) {
	kernels(t, func(r *rig) {
		r.direct(`touch f; chmod u+s,g+s f; chmod 644 f; mkdir d; mkfifo p; touch closed; chmod 0 closed`) // the agent's ids alone allow it
		for _, bit := range []uint32{unix.S_ISUID, unix.S_ISGID} {
			for _, name := range []string{"/f", "/p", "/closed"} {
				r.fails("chmod of "+name, unix.Chmod(r.served+name, 0o755|bit), unix.EPERM)
			}
			_, err := unix.Open(r.served+"/new", unix.O_CREAT|unix.O_WRONLY, 0o755|bit)
			r.fails("open", err, unix.EPERM)
			r.fails("mknod", unix.Mknod(r.served+"/new", unix.S_IFREG|0o755|bit, 0), unix.EPERM)
		}
		r.fails("chmod of a folder", unix.Chmod(r.served+"/d", 0o755|unix.S_ISUID), unix.EPERM)
		must(r.t, unix.Mkdir(r.served+"/e", 0o755|unix.S_ISUID|unix.S_ISGID))
		must(r.t, unix.Mknod(r.served+"/new", unix.S_IFREG|0o755, 0))
		r.through(root, `chmod 750 f p closed; chmod 0 d; chmod 2750 d`)
		r.equal(r.direct(`stat -c '%n %a' *`), "closed 750", "d 2750", "e 755", "f 750", "new 755", "p 750")
	})
}

func TestAWriteClearsTheSetuidBit(t *testing.T) {
	t.Parallel()
	r := start(t, system.FilesConfig{})
	r.direct(`touch f g; chmod 6755 f g`)
	r.through(root, `echo x >>f; truncate -s 1 g`)
	r.equal(r.direct(`stat -c %a f g`), "755", "755")
}

func TestAFileThatSwapsWithAFolderDoesNotGetItsSetgidBit(t *testing.T) {
	kernels(t, func(r *rig) {
		r.direct(`mkdir a; touch b`)
		file, folder := r.open(r.real+"/b", unix.O_PATH), r.open(r.real+"/a", unix.O_PATH)
		defer file.Close()
		defer folder.Close()
		done := make(chan struct{})
		go func() {
			defer close(done)
			for set := 0; set < 100; {
				if unix.Chmod(r.served+"/a", 0o2755) == nil {
					set++
				}
			}
		}()
		for swapping := true; swapping; {
			select {
			case <-done:
				swapping = false
			default:
				must(r.t, unix.Renameat2(unix.AT_FDCWD, r.real+"/a", unix.AT_FDCWD, r.real+"/b", unix.RENAME_EXCHANGE))
			}
		}
		for f, want := range map[*os.File]os.FileMode{file: 0, folder: os.ModeSetgid} {
			info, err := f.Stat()
			must(r.t, err)
			if info.Mode()&os.ModeSetgid != want {
				r.t.Errorf("%s has the mode %v", f.Name(), info.Mode())
			}
		}
	})
}

func TestDevicesPreallocationAndPrivilegedAttributesAreRefused(t *testing.T) {
	t.Parallel()
	r := start(t, system.FilesConfig{})
	r.direct(`mknod whiteout c 0 0; fallocate -l 1M f; setfacl -m u:70:r f`) // the agent's ids alone allow these
	f := r.served + "/f"
	r.fails("mknod", unix.Mknod(r.served+"/n", unix.S_IFCHR|0o600, 0), unix.EPERM)
	r.fails("rename", unix.Renameat2(unix.AT_FDCWD, f, unix.AT_FDCWD, f+"2", unix.RENAME_WHITEOUT), unix.EPERM)
	r.refused(root, `fallocate -l 2M f`, "not supported")
	r.refused(root, `setfacl -m u:71:r f`, "not supported")
	for _, name := range []string{"security.x", "trusted.x"} {
		must(t, unix.Setxattr(r.real+"/f", name, []byte("1"), 0))
		r.fails("setting "+name, unix.Setxattr(f, name, []byte("2"), 0), unix.EOPNOTSUPP)
		_, err := unix.Getxattr(f, name, nil)
		r.fails("getting "+name, err, unix.ENODATA)
	}
	must(t, unix.Setxattr(f, "user.x", []byte("mine"), 0))
	buffer := make([]byte, 100)
	n, err := unix.Listxattr(f, buffer)
	must(t, err)
	r.equal(string(buffer[:n]), "user.x\x00")
	r.through(root, `cp --preserve=xattr f g`)
	n, err = unix.Getxattr(r.real+"/g", "user.x", buffer)
	must(t, err)
	r.equal(string(buffer[:n]), "mine")
	must(t, unix.Removexattr(f, "user.x"))
	_, err = unix.Getxattr(r.real+"/f", "user.x", nil)
	r.fails("getting a removed attribute", err, unix.ENODATA)
}

func TestTheKernelsFilesAndItsOwnMountAreNotServed(t *testing.T) {
	t.Parallel()
	r := start(t, system.FilesConfig{})
	r.direct(`mkdir proc tmp`)
	r.mount("proc", r.real+"/proc", "proc", 0, "")
	r.mount("tmpfs", r.real+"/tmp", "tmpfs", 0, "")
	for _, p := range []string{"/proc", "/sys", "/dev", r.real + "/proc", r.whole, r.served} {
		r.direct(`ls ` + p)
		r.refused(root, `ls $WHOLE`+p, "not permitted")
	}
	r.through(root, `ls $WHOLE/etc tmp`)
}

func TestRootHasTheAgentsRightsAndGetsPastItsModes(t *testing.T) {
	kernels(t, func(r *rig) {
		must(r.t, os.WriteFile(r.real+"/private", []byte("secret"), 0o600))
		must(r.t, os.Mkdir(r.real+"/theirs", 0o755))
		r.refused(root, `cat private`, "Permission denied")
		r.refused(root, `chmod 644 private`, "not permitted")
		r.refused(root, `touch theirs/f`, "Permission denied")
		r.through(root, `test ! -r private; test ! -w theirs`)

		r.direct(`mkdir -p d/e/moved; echo one >d/e/f; touch d/e/old; chmod 0 d/e/f d/e/moved d/e d; echo one >g; chmod 444 g`)
		r.refused(somebody, `cat d/e/f`, "Permission denied")
		r.refused(somebody, `echo two >>g`, "Permission denied")
		r.equal(r.through(root, `echo two >>g; test -w g; test ! -x g; cd d/e; echo two >>f; cat f; touch new; rm old; mv moved ..; ls`), "one", "two", "f", "new")
		r.equal(r.through(root, `stat -c %a g d d/e d/e/f d/moved`), "444", "0", "0", "0", "0")
		r.through(root, `rm -r d`)
	})
}

func TestACoverHoldsFromWhenItIsAdded(t *testing.T) {
	t.Parallel()
	r := start(t, system.FilesConfig{})
	r.direct(`mkdir d masks; echo secret | tee d/key .env granted config >/dev/null; touch single`)
	r.mount("tmpfs", r.real+"/masks", "tmpfs", 0, "")
	r.direct(`cd masks; mkdir folder; touch file; echo renewed >other; ln -s masks/other link`)
	r.mount(r.served+"/granted", r.real+"/single", "", unix.MS_BIND, "")
	cover := func(mask, name string) {
		tree, err := unix.OpenTree(unix.AT_FDCWD, r.real+"/masks/"+mask, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_SYMLINK_NOFOLLOW)
		must(t, err)
		defer unix.Close(tree)
		must(t, unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}))
		must(t, unix.MoveMount(tree, "", unix.AT_FDCWD, r.real+"/"+name, unix.MOVE_MOUNT_F_EMPTY_PATH))
	}
	folder, open := r.open(r.served+"/d", unix.O_RDONLY), r.open(r.served+"/.env", unix.O_RDONLY)
	defer folder.Close()
	defer open.Close()
	must(t, unix.Faccessat(int(folder.Fd()), "key", unix.R_OK, 0))
	r.equal(r.through(root, `cat d/key .env config $REAL/single | uniq -c`), "4 secret")

	cover("folder", "d")
	cover("file", ".env")
	cover("file", "granted")
	cover("link", "config")
	r.fails("a name in an open folder", unix.Faccessat(int(folder.Fd()), "key", unix.R_OK, 0), unix.ENOENT)
	r.equal(r.through(root, `ls d; cat .env granted; readlink config; cat config`), "masks/other", "renewed")
	r.refused(root, `echo x >.env`, "Read-only")
	r.refused(root, `touch d/new`, "Read-only")
	r.refused(root, `rm .env`, "busy")
	r.refused(root, `mv d e`, "busy")
	r.refused(root, `ln .env copy`, "cross-device")
	kept := make([]byte, 6)
	_, err := open.Read(kept)
	must(t, err)
	r.equal(string(kept), "secret")

	cover("other", "granted")
	r.equal(r.through(root, `cat $REAL/single`), "renewed")
}

func TestAFolderThatBecomesALinkIsNotFollowed(t *testing.T) {
	t.Parallel()
	r := start(t, system.FilesConfig{})
	r.direct(`mkdir -p a/b other/b; touch other/b/f`)
	folder := r.open(r.served+"/a/b", unix.O_PATH)
	defer folder.Close()
	r.direct(`rm -r a; ln -s other a`)
	r.fails("a name in the old folder", unix.Unlinkat(int(folder.Fd()), "f", 0), unix.ESTALE)
	r.through(root, `rm a/b/f`) // the caller's kernel follows it
}

// A caller reaches an open file without a lookup through /proc, or through a mount of that one file.
func TestTruncatingAnOpenFileSparesTheOneThatTookItsName(t *testing.T) {
	t.Parallel()
	r := start(t, system.FilesConfig{})
	r.direct(`echo old >log`)
	held := r.open(r.served+"/log", unix.O_WRONLY)
	defer held.Close()
	r.direct(`mv log log.1; echo new >log`)
	_, err := unix.Open(fmt.Sprintf("/proc/self/fd/%d", held.Fd()), unix.O_WRONLY|unix.O_TRUNC|unix.O_CLOEXEC, 0)
	r.fails("opening it again", err, unix.ESTALE)
	r.equal(r.direct(`cat log.1 log`), "old", "new")

	must(t, r.open(r.served+"/log", unix.O_RDONLY|unix.O_TRUNC).Close())
	r.through(root, `chmod 444 log.1; : >log.1`)
	r.equal(r.direct(`stat -c '%s %a' log.1 log`), "0 444", "0 644")
}

func TestNoCallerMeetsAModeThatIsWidenedForRoot(t *testing.T) {
	t.Parallel()
	r := start(t, system.FilesConfig{})
	r.direct(`touch f; chmod 444 f`)
	writer := r.command(root, r.served, `for i in {1..500}; do echo >>f; done`)
	done := make(chan error, 1)
	go func() { done <- writer.Run() }()
	seen := map[string]bool{}
	for len(done) == 0 {
		info, err := os.Stat(r.served + "/f")
		must(t, err)
		seen[info.Mode().String()] = true
	}
	must(t, <-done)
	r.equal(fmt.Sprint(seen), "map[-r--r--r--:true]")
}
