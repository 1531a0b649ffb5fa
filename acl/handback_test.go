package acl_test

import (
	"testing"

	"agentuser/acl"
)

func TestHandBackLeavesBothAbleToWork(t *testing.T) {
	tr := newTree(t, "setfacl -dm u:bob:rwx .")
	tr.asOwner("grant")
	tr.sh(agent, `mkdir -m 700 dir; touch dir/secret stripped; chmod 600 dir/secret; setfacl -b stripped
		ln -s dir link; mkfifo pipe; touch one; ln one dir/two`)
	tr.denied(alice, "cat dir/secret")

	tr.asRoot(acl.HandBack)
	same(t, "not alice's", tr.sh(0, "find . ! -user alice -o ! -group alice"), "")
	for _, uid := range []uint32{alice, agent} {
		tr.sh(uid, "for f in dir/secret stripped one; do echo x >>$f; done; touch dir/new$(id -u)")
	}
	tr.denied(bob, "ls dir")
	same(t, "bob on the secret", tr.sh(0, "getfacl -c dir/secret | grep bob"), "user:bob:---")
}

func TestHandBackLeavesNoSetID(t *testing.T) {
	tr := newTree(t, "mkdir shared")
	tr.asOwner("grant")
	tr.sh(0, "chgrp bob shared; chmod g+s shared")
	tr.sh(agent, "touch u g lock; mkdir d shared/d; chmod 4755 u; chmod 2755 g d; chmod 2644 lock")
	same(t, "before", tr.sh(0, "find . -perm /6000 | sort | xargs"), "./d ./g ./lock ./shared ./shared/d ./u")
	tr.asRoot(acl.HandBack)
	same(t, "after", tr.sh(0, "find . -perm /6000 | sort | xargs"), "./shared ./shared/d")
	same(t, "inherited group", tr.sh(0, "stat -c %U:%G shared/d"), "alice:bob")
}

func TestHandBackGivesAwayNothingOutside(t *testing.T) {
	tr := newTree(t, "mkdir -m 777 ../out; mkdir mnt")
	tr.asOwner("grant")
	tr.sh(agent, "touch ../out/a ../out/b mine; ln ../out/a hard; ln hard hard2; ln -s ../out/b soft; ln -s ../out dir")
	tr.sh(0, "touch roots; mount --bind ../out mnt")
	t.Cleanup(func() { tr.sh(0, "umount mnt") })
	before := tr.state("../out roots")

	r := tr.asRoot(acl.HandBack)
	same(t, "outside", tr.state("../out roots"), before)
	same(t, "outside links", r.OutsideLinks.Count, 1)
	same(t, "inside", tr.sh(0, "stat -c %U mine soft dir | xargs"), "alice alice alice")
}
