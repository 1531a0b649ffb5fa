package netrule_test

import (
	"strings"
	"testing"

	"agentuser/internal/model/netrule"
	"agentuser/internal/sys/hint"
)

var spellings = map[string][]string{
	"example.com": {
		"EXAMPLE.Com", "example.com.", "  example.com\t", "\ufeffexample.com\r\n", "\u00a0example.com\u200b", "ｅｘａｍｐｌｅ。com",
		"https://example.com", "HTTP://Example.com./a/b?c=d#e", "https://user:p@ss@example.com/x", "example.com/docs/index.html",
		"wss://example.com/socket", "sparse+https://example.com/index/", "https://example.com?next=https://other.test",
		"example.com/?next=https://other.test", `https://example.com\@other.test`,
	},
	"xn--bcher-kva.example": {"bücher.example", "BÜCHER.example.", "https://bu\u0308cher.example/ü", "XN--BCHER-KVA.example"},
	"*.example.com":         {"*.EXAMPLE.com.", "https://*.example.com/"},
	"*.github.io":           nil,
	"github.com:22":         {"git@github.com:owner/repo.git", "ssh://git@github.com/owner/repo", "git+ssh://github.com", "GitHub.com.:022", "git@github.com:22"},
	"example.com:8443":      {"https://example.com:8443/x"},
	"localhost:5432":        {"LOCALHOST.:5432", "127.0.0.1:5432", "[::1]:5432", "postgres://me:pw@localhost:5432/db", "[::ffff:127.0.0.1]:5432"},
	"localhost:80":          {"http://localhost/"},
	"192.168.1.20":          {"192.168.1.20/32", "::ffff:192.168.1.20", "http://192.168.1.20/24"},
	"10.0.0.0/24:5432":      {"10.0.0.77/24:5432", "[::ffff:10.0.0.0/120]:5432"},
	"2001:db8::1":           {"[2001:DB8:0::1]", "https://[2001:db8::1]/"},
	"[2001:db8::1]:22":      {"ssh://[2001:db8::1]"},
	"[fd00::/8]:22":         nil,
	"fc00::/7":              nil,
	"build_cache":           nil,
}

func TestHostsAsPeopleTypeThemGiveTheSameRule(t *testing.T) {
	for canonical, typed := range spellings {
		for _, text := range append(typed, canonical) {
			if got, err := netrule.Parse(text); err != nil || got.String() != canonical || got != rule(canonical) {
				t.Errorf("Parse(%q) = %v, %v; want %s", text, got, err, canonical)
			}
		}
	}
}

var nonsense = map[string]string{
	"*": "everything", "*:443": "everything", "*.com": "too broad", "*.co.uk": "too broad", "*.corp": "too broad",
	"0.0.0.0/0": "too broad", "::/0": "too broad", "2000::/3": "too broad", "::ffff:0:0/96": "too broad",
	"api.*.com": "wildcard", "*example.com": "wildcard", "*.*.example.com": "wildcard", "*.": "empty",
	"": "empty", "https://": "empty", ":443": "empty",
	"two words": "cannot contain ' '", "a.test,b.test": "cannot contain ','", "@npm": "cannot contain '@'", "a\x1b[2J.test": `'\x1b'`,
	"a..test": "each part", ".example.com": "each part", "--help": "hyphen", strings.Repeat("a", 64) + ".test": "each part",
	strings.Repeat("abc.", 64) + "test": "at most 253", strings.Repeat("a", 1<<20): "too long",
	"example.com:0": "port", "example.com:65536": "port", "example.com:": "port", "example.com:https": "port",
	"localhost": "needs a port", "127.0.0.1": "needs a port", "postgres://db.example.com/x": "needs its port",
	"127.1": "complete address", "2130706433": "complete address", "0x7f000001": "complete address", "1.2.3.256": "complete address",
	"010.0.0.1": "complete address", "10.0.0.0/33": "range", "10.0.0.1/path": "range", "fe80::1%eth0": "interface",
	"0.0.0.0": "not the address", "224.0.0.1": "not the address", "\xff.example": "international", "a\u202eb.example": "international",
}

func TestNonsenseIsRefusedWithTheReason(t *testing.T) {
	for text, reason := range nonsense {
		got, err := netrule.Parse(text)
		if err == nil || !strings.Contains(err.Error(), reason) || hint.Of(err) == "" || len(err.Error()) > 300 {
			t.Errorf("Parse(%.80q) = %v, %v; want a short error with %q and a next step", text, got, err, reason)
		}
	}
}

func TestErrorsDoNotRepeatAURLsSecrets(t *testing.T) {
	for _, text := range []string{"https://me:hunter2@bad host/x", "ftp://me:hunter2@example.com", "https://*/?token=hunter2", "https://me:hunter2/x@example.com"} {
		if _, err := netrule.Parse(text); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("Parse(%q): %v", text, err)
		}
	}
}

func TestCovers(t *testing.T) {
	for pair, want := range map[string]bool{
		"a.test a.test": true, "a.test a.test:443": true, "a.test a.test:22": false, "a.test:443 a.test": false,
		"*.a.test b.a.test": true, "*.a.test *.b.a.test": true, "*.a.test *.a.test": true,
		"*.a.test a.test": false, "*.a.test ba.test": false, "a.test *.a.test": false,
		"10.0.0.0/8 10.1.0.0/16": true, "10.0.0.0/16 10.0.0.0/8": false, "10.0.0.0/8 a.test": false, "a.test 10.0.0.1": false,
	} {
		if both := rules(pair); both[0].Covers(both[1]) != want {
			t.Errorf("%s: want %v", pair, want)
		}
	}
}

func TestProxy(t *testing.T) {
	proxy := netrule.Proxy{URL: "http://me:hunter2@proxy.test:3128", NoProxy: []string{".corp.test", "203.0.113.0/24"}}
	if proxy.String() != "http://proxy.test:3128" {
		t.Errorf("shown as %s", proxy)
	}
	for host, proxied := range map[string]bool{"example.com": true, "git.corp.test": false, "203.0.113.9": false, "2001:db8::1": true} {
		if via, err := proxy.For(netrule.Dest{Host: host, Port: 443}); err != nil || (via != nil) != proxied {
			t.Errorf("%s goes through %v, %v", host, via, err)
		}
	}
	for _, url := range []string{"proxy.test:3128", "socks5://me:hunter2@proxy.test", "http://me:hunter2#@proxy.test", "http://me:12/hunter2@proxy.test"} {
		bad := netrule.Proxy{URL: url}
		if _, err := bad.For(netrule.Dest{Host: "example.com", Port: 443}); err == nil || strings.Contains(err.Error()+bad.String(), "hunter2") {
			t.Errorf("%s: %v", url, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, typed := range spellings {
		for _, text := range typed {
			f.Add(text)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		if r, err := netrule.Parse(text); err == nil {
			if again, err := netrule.Parse(r.String()); err != nil || again != r || !r.Covers(r) {
				t.Errorf("%q gives %s, which gives %s, %v", text, r, again, err)
			}
		}
		if host, err := netrule.CanonicalHost(text); err == nil {
			if again, err := netrule.CanonicalHost(host); err != nil || again != host {
				t.Errorf("%q gives the host %q, which gives %q, %v", text, host, again, err)
			}
		}
	})
}
