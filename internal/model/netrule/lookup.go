package netrule

import (
	"context"
	"net"
)

// PrivateGrants looks up the name in a rule. It returns the further rules that the host needs if it
// is on a company's network. Where the lookup fails, as off a VPN, a refusal names them later.
func (r Rule) PrivateGrants(ctx context.Context) (grants []string) {
	if r.name == "" || r.subdomains {
		return nil
	}
	addresses, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", r.name)
	for _, address := range addresses {
		if class := Classify(address); class == Private || class == CGNAT {
			grants = append(grants, joinPort(plain(address).String(), r.port))
		}
	}
	return grants
}
