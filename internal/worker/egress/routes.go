package egress

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// routes asks the kernel where packets go, through one socket and on one goroutine. Package
// netlink reads into 64 KiB of stack, to which each connection's goroutine would otherwise grow.
type routes struct {
	work chan func(*netlink.Handle)
}

func openRoutes() (routes, error) {
	handle, err := netlink.NewHandle(unix.NETLINK_ROUTE)
	if err != nil {
		return routes{}, fmt.Errorf("open a netlink socket: %w", err)
	}
	r := routes{work: make(chan func(*netlink.Handle))}
	go func() {
		defer handle.Close()
		for ask := range r.work {
			ask(handle)
		}
	}()
	return r, nil
}

func (r routes) close() { close(r.work) }

// isOwn reports whether a packet for addr would stay on this machine.
// Nothing is cached, as addresses come and go.
func (r routes) isOwn(addr netip.Addr) (bool, error) {
	var found []netlink.Route
	done := make(chan error)
	r.work <- func(handle *netlink.Handle) {
		var err error
		found, err = handle.RouteGet(addr.AsSlice())
		done <- err
	}
	err := <-done
	// The last two are what prohibit and blackhole routes give.
	for _, noRoute := range []error{unix.ENETUNREACH, unix.EHOSTUNREACH, unix.EOPNOTSUPP, unix.EACCES, unix.EINVAL} {
		if errors.Is(err, noRoute) {
			return false, nil
		}
	}
	if err != nil {
		return false, fmt.Errorf("find the route to %s: %w", addr, err)
	}
	return slices.ContainsFunc(found, func(r netlink.Route) bool { return r.Type == unix.RTN_LOCAL || r.Type == unix.RTN_ANYCAST }), nil
}
