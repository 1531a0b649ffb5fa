// Package netns makes a sandbox's network namespace, and sockets inside it.
//
// The namespace has one interface, loopback, so no packet can leave it whatever
// its rules are. The rules only make that comfortable: TCP to anywhere else
// arrives at the filter's listener, DNS at the filter's resolver, and any
// other packet fails at once in the program that sent it.
package netns

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"

	"github.com/google/nftables"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/osthread"
)

const (
	// FilterPort is where redirected TCP arrives. It is unassigned, and too low for a sandbox to bind.
	FilterPort = 15
	// ResolverPort is where the resolver listens on 127.0.0.1.
	ResolverPort = 53

	loopbackIndex = 1 // in every namespace
)

// The namespace's addresses besides loopback's usual ones. Without them,
// getaddrinfo with AI_ADDRCONFIG would take the machine to be offline. The IPv6
// one is unique local, so that programs prefer IPv4 (RFC 6724, rule 5).
func own4() netip.Addr { return netip.AddrFrom4([4]byte{198, 19, 255, 254}) }
func own6() netip.Addr { return netip.MustParseAddr("fd61:6765:6e74::1") }

// Namespace is a network namespace. It lasts until it is closed and its last
// process and socket are gone. Its methods may be called concurrently.
type Namespace struct {
	file *os.File
	ipv6 bool
	// Closing this socket soon after it was used waits for an RCU grace
	// period, so it stays open, off the path of a login.
	rules *nftables.Conn
}

// New makes a namespace. It needs root.
func New() (*Namespace, error) {
	n := &Namespace{}
	err := osthread.Run(func() (err error) {
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return hint.Errorf("make a network namespace: %w", err).
				Next("It takes root with CAP_SYS_ADMIN and CAP_NET_ADMIN, and sysctl user.max_net_namespaces above the number in use.")
		}
		if n.file, err = os.Open("/proc/thread-self/ns/net"); err != nil {
			return err
		}
		if n.ipv6, err = route(); err != nil {
			return fmt.Errorf("set up a network namespace's loopback: %w", err)
		}
		if n.rules, err = redirect(); err != nil {
			return hint.Errorf("load a network namespace's nftables rules: %w", err).
				Next("The kernel needs nftables with NAT. Load it with: sudo modprobe -a nf_tables nft_chain_nat nft_redir")
		}
		return nil
	})
	if err != nil {
		_ = n.Close()
		return nil, err
	}
	return n, nil
}

// Probe reports why this machine cannot make a namespace, or nil if it can.
func Probe() error {
	n, err := New()
	if err != nil {
		return err
	}
	return n.Close()
}

// IPv6 reports whether the namespace has IPv6, which the kernel may have turned off.
func (n *Namespace) IPv6() bool { return n.ipv6 }

// Enter moves the calling thread, and so the processes that it starts, into
// the namespace. Call it only on a thread that ends afterwards.
func (n *Namespace) Enter() error {
	raw, err := n.file.SyscallConn()
	if err != nil {
		return err
	}
	var setnsErr error
	if err := raw.Control(func(fd uintptr) { setnsErr = unix.Setns(int(fd), unix.CLONE_NEWNET) }); err != nil {
		return err
	}
	return os.NewSyscallError("setns", setnsErr)
}

// Close lets go of the namespace. Right after New it may take some milliseconds.
func (n *Namespace) Close() error {
	var err error
	if n.rules != nil {
		err = n.rules.CloseLasting()
	}
	if n.file != nil {
		err = errors.Join(err, n.file.Close())
	}
	return err
}

// route brings up the calling thread's loopback and routes everything to it.
func route() (ipv6 bool, err error) {
	h, err := netlink.NewHandle(unix.NETLINK_ROUTE)
	if err != nil {
		return false, err
	}
	defer h.Close()
	lo := &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: loopbackIndex, Name: "lo"}}
	if err := h.LinkSetUp(lo); err != nil {
		return false, err
	}
	add := func(own netip.Addr, routeType int) error {
		bits := own.BitLen()
		address := &net.IPNet{IP: own.AsSlice(), Mask: net.CIDRMask(bits, bits)}
		if err := h.AddrAdd(lo, &netlink.Addr{IPNet: address, Flags: unix.IFA_F_NODAD}); err != nil {
			return err
		}
		everywhere := &net.IPNet{IP: make(net.IP, bits/8), Mask: net.CIDRMask(0, bits)}
		return h.RouteAdd(&netlink.Route{LinkIndex: loopbackIndex, Dst: everywhere, Type: routeType})
	}
	if err := add(own4(), unix.RTN_UNICAST); err != nil {
		return false, err
	}
	// The kernel turns any IPv6 route to loopback but a local one into "unreachable".
	err = add(own6(), unix.RTN_LOCAL)
	if errors.Is(err, unix.EACCES) || errors.Is(err, unix.EOPNOTSUPP) || errors.Is(err, unix.EAFNOSUPPORT) {
		return false, nil // disabled by sysctl, or absent from the kernel
	}
	return err == nil, err
}
