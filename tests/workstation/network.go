package workstation

import (
	"errors"
	"net"
	"os"
	"runtime"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Addresses in the outside world. There is no default route, so a connection
// to any other network fails at once.
const (
	Public   = "203.0.113.10"
	Public2  = "203.0.113.11"
	PublicV6 = "2001:db8::10"
	LAN      = "192.168.77.10"
	Resolver = "203.0.113.53" // named in resolv.conf; a test must listen there itself
)

// The workstation's own addresses on the link to the outside world.
const (
	Own    = "203.0.113.2"
	OwnV6  = "2001:db8::2"
	OwnLAN = "192.168.77.2"
)

// outsideNS is where ip-netns looks, so that `ip netns exec outside` works.
const outsideNS = "/run/netns/outside"

// Outside calls f on a thread in the outside world's network. Sockets that f
// opens and processes that it starts stay there; goroutines do not follow.
func Outside(f func() error) error {
	return onSpareThread(func() error {
		ns, err := os.Open(outsideNS)
		if err != nil {
			return err
		}
		defer ns.Close()
		if err := unix.Setns(int(ns.Fd()), unix.CLONE_NEWNET); err != nil {
			return err
		}
		return f()
	})
}

// Listen is net.Listen in the outside world.
func Listen(network, address string) (l net.Listener, err error) {
	err = Outside(func() error {
		l, err = net.Listen(network, address)
		return err
	})
	return l, err
}

// ListenPacket is net.ListenPacket in the outside world.
func ListenPacket(network, address string) (c net.PacketConn, err error) {
	err = Outside(func() error {
		c, err = net.ListenPacket(network, address)
		return err
	})
	return c, err
}

// onSpareThread lets f change its thread's network, and changes it back. The
// thread may be the main one, whose namespace is the one that /proc/self shows.
func onSpareThread(f func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		home, err := os.Open("/proc/thread-self/ns/net")
		if err != nil {
			done <- err
			return
		}
		defer home.Close()
		err = f()
		if unix.Setns(int(home.Fd()), unix.CLONE_NEWNET) == nil {
			runtime.UnlockOSThread()
		}
		done <- err
	}()
	return <-done
}

func connect() error {
	if err := errors.Join(os.MkdirAll("/run/netns", 0o755), os.WriteFile(outsideNS, nil, 0o444)); err != nil {
		return err
	}
	err := onSpareThread(func() error {
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return err
		}
		return unix.Mount("/proc/thread-self/ns/net", outsideNS, "", unix.MS_BIND, "")
	})
	if err != nil {
		return err
	}
	ns, err := os.Open(outsideNS)
	if err != nil {
		return err
	}
	defer ns.Close()
	veth := netlink.NewVeth(netlink.NewLinkAttrs())
	veth.Name, veth.PeerName, veth.PeerNamespace = "eth0", "world0", netlink.NsFd(ns.Fd())
	if err := netlink.LinkAdd(veth); err != nil {
		return err
	}
	return errors.Join(
		bringUp("lo"),
		bringUp(veth.Name, Own+"/24", OwnV6+"/32", OwnLAN+"/24"),
		Outside(func() error {
			return errors.Join(bringUp("lo"), bringUp(veth.PeerName, Public+"/24", Public2+"/24", Resolver+"/24", PublicV6+"/32", LAN+"/24"))
		}),
		awaitCarrier(veth.Name),
		Outside(func() error { return awaitCarrier(veth.PeerName) }),
	)
}

// awaitCarrier waits for the kernel, which notices a new link in its own time
// and drops packets until then.
func awaitCarrier(name string) error {
	for deadline := time.Now().Add(10 * time.Second); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		link, err := netlink.LinkByName(name)
		if err != nil || link.Attrs().OperState == netlink.OperUp {
			return err
		}
	}
	return errors.New(name + " has no carrier")
}

func bringUp(name string, prefixes ...string) error {
	link, err := netlink.LinkByName(name)
	if err != nil {
		return err
	}
	// Duplicate address detection would keep IPv6 unusable for the first second.
	if err := os.WriteFile("/proc/sys/net/ipv6/conf/"+name+"/accept_dad", []byte("0"), 0); err != nil {
		return err
	}
	for _, prefix := range prefixes {
		addr, err := netlink.ParseAddr(prefix)
		if err != nil {
			return err
		}
		if err := netlink.AddrAdd(link, addr); err != nil {
			return err
		}
	}
	return netlink.LinkSetUp(link)
}
