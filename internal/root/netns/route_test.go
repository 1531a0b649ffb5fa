package netns

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"agentuser/internal/sys/osthread"
)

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
