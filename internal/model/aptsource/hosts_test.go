package aptsource

import (
	"net/url"
	"slices"
	"strings"
	"testing"
)

func TestAptAllowsNamesAndPublicAddressesOnly(t *testing.T) {
	var sources Sources
	for text := range strings.FieldsSeq(`http://deb.debian.org/debian https://DEB.debian.org/debian-security https://a.example:8443/x http://*.b.example
		http://203.0.113.5/x http://localhost:3142/x http://127.0.0.1/x https://10.0.0.5/x http://[fd00::1]:81/x`) {
		u, err := url.Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		sources.URLs = append(sources.URLs, u)
	}
	public, others := sources.Hosts()
	if want := []string{"203.0.113.5", "a.example:8443", "cdn-fastly.deb.debian.org", "deb.debian.org"}; !slices.Equal(public, want) {
		t.Errorf("the preset allows %q", public)
	}
	if want := []string{"10.0.0.5:443", "[fd00::1]:81", "localhost:3142", "localhost:80"}; !slices.Equal(others, want) {
		t.Errorf("the preset leaves %q", others)
	}
}
