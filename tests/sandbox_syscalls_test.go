package tests

import (
	"fmt"
	"testing"

	"golang.org/x/sys/unix"
)

// syscallScript makes the system call whose number and arguments it is given,
// and prints the name of the error.
const syscallScript = `
import ctypes, errno, sys
libc = ctypes.CDLL(None, use_errno=True)
failed = libc.syscall(*(ctypes.c_long(int(word)) for word in sys.argv[1:])) == -1
print(errno.errorcode[ctypes.get_errno()] if failed else "done")
`

// Each call has an argument that the kernel rejects before it checks any
// permission. So none changes the machine, and the same call by an ordinary
// user outside shows that the EPERM inside comes from the sandbox.
func TestSandboxRefusesKeyringsAndBPF(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.write("call.py", syscallScript)
	for _, call := range []struct {
		name    string
		number  int
		args    string
		outside string
	}{
		{"add_key", unix.SYS_ADD_KEY, "0 0 0 0 0", "EFAULT"},       // the key's type is NULL
		{"request_key", unix.SYS_REQUEST_KEY, "0 0 0 0", "EFAULT"}, // the key's type is NULL
		{"keyctl", unix.SYS_KEYCTL, "0 0 0", "EINVAL"},             // no keyring has the ID 0
		{"bpf", unix.SYS_BPF, "0 0 8", "EFAULT"},                   // the attributes are NULL
	} {
		t.Run(call.name, func(t *testing.T) {
			script := fmt.Sprintf("/usr/bin/python3 call.py %d %s", call.number, call.args)
			p.on(t).ssh(script).prints("EPERM")
			outside := p.on(t).sh(script)
			if call.name == "bpf" && outside.text() == "EPERM" {
				// Older kernels apply this setting before they read any argument.
				if root.run(t, "cat", "/proc/sys/kernel/unprivileged_bpf_disabled").text() != "0" {
					t.Skip("this kernel refuses every bpf call of an ordinary user, so the sandbox's refusal cannot be told apart")
				}
			}
			outside.prints(call.outside)
		})
	}
}
