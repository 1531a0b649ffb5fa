package aptsource

import (
	"cmp"
	"net"
	"net/netip"
	"slices"

	"agentuser/internal/model/netrule"
	"agentuser/internal/model/preset"
)

// Hosts returns what @apt allows on a machine with these sources, and the sources
// that it does not allow. Those are written as addresses that are not public, and so need a
// rule that names them: a package cache on the machine, for one, fetches from any host.
func (s Sources) Hosts() (public, others []string) {
	apt, _ := preset.Lookup(preset.Apt)
	for _, u := range s.URLs {
		rule, err := netrule.Parse(u.Scheme + "://" + u.Host)
		if err != nil || rule.IsWildcard() {
			continue
		}
		if address, err := netip.ParseAddr(rule.Host()); rule.Name() == netrule.Localhost || err == nil && netrule.Classify(address) != netrule.Internet {
			port := cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
			others = append(others, net.JoinHostPort(rule.Host(), port))
		} else {
			public = append(append(public, rule.String()), apt.Redirects[rule.Name()]...)
		}
	}
	slices.Sort(public)
	slices.Sort(others)
	return slices.Compact(public), slices.Compact(others)
}
