package standin

import (
	"context"
	"errors"
	"net"
	"strings"
	"time"

	"golang.org/x/net/dns/dnsmessage"
)

// lookupTimeout leaves the machine's resolver time to try a second server.
const lookupTimeout = 12 * time.Second

// A lookup asks for one type of record. Neither the client's message nor the server's is passed
// on, so only the name goes out, and no address comes in with the records.
type lookup func(ctx context.Context, outside *net.Resolver, name string) ([]dnsmessage.ResourceBody, error)

// lookupFor returns nil for a type that is never asked for outside.
func lookupFor(kind dnsmessage.Type) lookup {
	switch kind {
	case dnsmessage.TypeSRV:
		return lookupSRV
	case dnsmessage.TypeTXT:
		return lookupTXT
	case dnsmessage.TypeMX:
		return lookupMX
	case dnsmessage.TypeNS:
		return lookupNS
	case dnsmessage.TypeCNAME:
		return lookupCNAME
	default:
		return nil
	}
}

// lookUp asks the machine's resolver. It never says that a name does not exist, as each has a stand-in.
// The upstream proxy is not used.
func lookUp(ctx context.Context, name string, kind dnsmessage.Type) ([]dnsmessage.ResourceBody, dnsmessage.RCode) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	outside := &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		if err == nil { // or else a network that closes would wait for a silent server
			context.AfterFunc(ctx, func() { _ = conn.Close() })
		}
		return conn, err
	}}
	records, err := lookupFor(kind)(ctx, outside, name+".") // the dot keeps the machine's search domains out
	if failure, ok := errors.AsType[*net.DNSError](err); err != nil && len(records) == 0 && (!ok || !failure.IsNotFound) {
		return nil, dnsmessage.RCodeServerFailure
	}
	return records, dnsmessage.RCodeSuccess
}

func lookupSRV(ctx context.Context, outside *net.Resolver, name string) (records []dnsmessage.ResourceBody, err error) {
	_, found, err := outside.LookupSRV(ctx, "", "", name)
	for _, r := range found {
		records = append(records, &dnsmessage.SRVResource{Priority: r.Priority, Weight: r.Weight, Port: r.Port, Target: nameOf(r.Target)})
	}
	return records, err
}

func lookupTXT(ctx context.Context, outside *net.Resolver, name string) (records []dnsmessage.ResourceBody, err error) {
	const maxString = 255 // package net has joined each record's strings
	found, err := outside.LookupTXT(ctx, name)
	for _, text := range found {
		var parts []string
		for ; len(text) > maxString; text = text[maxString:] {
			parts = append(parts, text[:maxString])
		}
		records = append(records, &dnsmessage.TXTResource{TXT: append(parts, text)})
	}
	return records, err
}

func lookupMX(ctx context.Context, outside *net.Resolver, name string) (records []dnsmessage.ResourceBody, err error) {
	found, err := outside.LookupMX(ctx, name)
	for _, r := range found {
		records = append(records, &dnsmessage.MXResource{Pref: r.Pref, MX: nameOf(r.Host)})
	}
	return records, err
}

func lookupNS(ctx context.Context, outside *net.Resolver, name string) (records []dnsmessage.ResourceBody, err error) {
	found, err := outside.LookupNS(ctx, name)
	for _, r := range found {
		records = append(records, &dnsmessage.NSResource{NS: nameOf(r.Host)})
	}
	return records, err
}

func lookupCNAME(ctx context.Context, outside *net.Resolver, name string) ([]dnsmessage.ResourceBody, error) {
	target, err := outside.LookupCNAME(ctx, name)
	if err != nil || strings.EqualFold(target, name) {
		return nil, err
	}
	return []dnsmessage.ResourceBody{&dnsmessage.CNAMEResource{CNAME: nameOf(target)}}, nil
}

func nameOf(text string) dnsmessage.Name {
	name, _ := dnsmessage.NewName(text) // one that is too long stays empty, and the reply then fails
	return name
}
