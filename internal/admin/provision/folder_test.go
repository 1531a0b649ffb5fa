package provision

import "testing"

func TestSystemFolders(t *testing.T) {
	const root, person = 0, 1000
	for _, c := range []struct {
		path   string
		owner  uint32
		system bool
	}{
		{"/", root, true},
		{"/etc/nginx", person, true},
		{"/usr/local/bin", person, true},
		{"/usr/src", root, true},
		{"/usr/src/app", root, false},
		{"/tmp", root, true},
		{"/tmp/try", person, false},
		{"/opt/app", root, false},
		{"/etcetera", root, false},
		{"/var/www/site", root, false},
		{"/var/lib/dpkg", root, true},
		{"/var/lib/jenkins/workspace/job", person, false},
		{"/var/lib/agentuser/homes/x", 70000, true},
		{"/run/user/1000", person, true},
		{"/run/media/alice/disk/app", person, false},
	} {
		if got := isSystemFolder(c.path, c.owner); got != c.system {
			t.Errorf("isSystemFolder(%s, %d) = %v", c.path, c.owner, got)
		}
	}
}
