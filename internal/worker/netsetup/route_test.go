package netsetup

import (
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"agentuser/internal/sys/osthread"
	"agentuser/tests/workstation"
)

func TestMain(m *testing.M) { workstation.Main(m) }

func TestANamespaceWithIPv6TurnedOffDoesWithout(t *testing.T) {
	var ipv6 bool
	err := osthread.Run(func() (err error) {
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return err
		}
		// /proc/sys/net is that of the calling thread's namespace.
		if err := os.WriteFile("/proc/sys/net/ipv6/conf/lo/disable_ipv6", []byte("1"), 0); err != nil {
			return err
		}
		ipv6, err = route()
		return err
	})
	if err != nil || ipv6 {
		t.Errorf("IPv6 %v, error %v", ipv6, err)
	}
}

func TestANamespaceThatIsInUseIsLeftAlone(t *testing.T) {
	err := osthread.Run(func() error {
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			t.Error(err)
			return nil
		}
		if _, err := route(); err != nil {
			t.Errorf("while it is new: %v", err)
		}
		_, err := route()
		return err
	})
	if err == nil || !strings.Contains(err.Error(), "not new") {
		t.Errorf("got %v", err)
	}
}
