package bwrap

import (
	"encoding/binary"
	"testing"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"agentuser/internal/sys/seccomp"
)

const reserve64 = 0x4030582a // FS_IOC_RESVSP64

// verdict runs the filter on one call. The tests in tests/ show that the kernel agrees.
func verdict(t *testing.T, s Seccomp, arch, call uint32, args ...uint32) unix.Errno {
	t.Helper()
	vm, err := bpf.NewVM(s.refusals().Program())
	if err != nil {
		t.Fatal(err)
	}
	data := make([]byte, 64) // struct seccomp_data in big-endian words, as this interpreter reads packets
	binary.BigEndian.PutUint32(data[0:], call)
	binary.BigEndian.PutUint32(data[4:], arch)
	for i, arg := range args {
		binary.BigEndian.PutUint32(data[16+8*i:], arg)
	}
	result, err := vm.Run(data)
	if err != nil || result != unix.SECCOMP_RET_ALLOW && result&^0xffff != unix.SECCOMP_RET_ERRNO {
		t.Fatalf("the filter returned %#x, %v", result, err)
	}
	return unix.Errno(result & 0xffff)
}

func TestSeccompVerdicts(t *testing.T) {
	plain, mapped, nested := Seccomp{}, Seccomp{RefuseSetgid: true}, Seccomp{AllowUserNamespaces: true}
	for _, c := range []struct {
		name   string
		filter Seccomp
		call   uint32
		args   []uint32
		want   unix.Errno
	}{
		{"read", mapped, unix.SYS_READ, []uint32{0o4755, 0o4755, 0o4755}, 0},
		{"chmod", mapped, unix.SYS_FCHMODAT, []uint32{0, 0, 0o1777}, 0},
		{"chmod u+s", plain, unix.SYS_FCHMODAT, []uint32{0, 0, 0o4755}, unix.EPERM},
		{"fchmodat2 u+s", plain, unix.SYS_FCHMODAT2, []uint32{0, 0, 0o4755}, unix.EPERM},
		{"chmod g+s", plain, unix.SYS_FCHMOD, []uint32{0, 0o2755}, 0},
		{"chmod g+s, mapped", mapped, unix.SYS_FCHMOD, []uint32{0, 0o2755}, unix.EPERM},
		{"create setuid", plain, unix.SYS_OPENAT, []uint32{0, 0, unix.O_CREAT, 0o4755}, unix.EPERM},
		{"tmpfile setuid", plain, unix.SYS_OPENAT, []uint32{0, 0, unix.O_TMPFILE, 0o4755}, unix.EPERM},
		{"open, with junk for a mode", plain, unix.SYS_OPENAT, []uint32{0, 0, unix.O_DIRECTORY, 0o7777}, 0},
		{"mknod setuid", plain, unix.SYS_MKNODAT, []uint32{0, 0, unix.S_IFREG | 0o4755}, unix.EPERM},
		{"openat2", nested, unix.SYS_OPENAT2, nil, unix.ENOSYS},
		{"IPv6 socket", plain, unix.SYS_SOCKET, []uint32{unix.AF_INET6}, 0},
		{"vsock", nested, unix.SYS_SOCKET, []uint32{unix.AF_VSOCK}, unix.EAFNOSUPPORT},
		{"preallocate", plain, unix.SYS_FALLOCATE, []uint32{0, unix.FALLOC_FL_KEEP_SIZE}, unix.EOPNOTSUPP},
		{"punch a hole", plain, unix.SYS_FALLOCATE, []uint32{0, unix.FALLOC_FL_KEEP_SIZE | unix.FALLOC_FL_PUNCH_HOLE}, 0},
		{"preallocate by ioctl", plain, unix.SYS_IOCTL, []uint32{0, reserve64}, unix.EOPNOTSUPP},
		{"a mount namespace", plain, unix.SYS_UNSHARE, []uint32{unix.CLONE_NEWNS}, unix.EPERM},
		{"a fork", plain, unix.SYS_CLONE, []uint32{uint32(unix.SIGCHLD)}, 0},
		{"another ioctl", plain, unix.SYS_IOCTL, []uint32{0, unix.TIOCGWINSZ}, 0},
		{"thread", plain, unix.SYS_CLONE, []uint32{unix.CLONE_VM | unix.CLONE_THREAD}, 0},
		{"user namespace", plain, unix.SYS_CLONE, []uint32{unix.CLONE_NEWUSER}, unix.EPERM},
		{"clone3", plain, unix.SYS_CLONE3, nil, unix.ENOSYS},
		{"user namespace, nested", nested, unix.SYS_UNSHARE, []uint32{unix.CLONE_NEWUSER}, 0},
		{"x32", nested, 0x40000000 | unix.SYS_READ, nil, unix.ENOSYS},
	} {
		if got := verdict(t, c.filter, seccomp.NativeArch, c.call, c.args...); got != c.want {
			t.Errorf("%s: errno %d, want %d", c.name, got, c.want)
		}
	}
	if got := verdict(t, nested, unix.AUDIT_ARCH_I386, unix.SYS_READ); got != unix.ENOSYS {
		t.Errorf("a call of another architecture: errno %d", got)
	}
}
