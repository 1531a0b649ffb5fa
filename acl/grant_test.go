package acl_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"agentuser/acl"
)

func TestGrantLetsOnlyTheAgentWork(t *testing.T) {
	tr := newTree(t, "mkdir src; echo a >src/a; echo b >fixed; chmod 444 fixed; printf '#!/bin/sh\\n' >run; chmod 750 run")
	tr.denied(agent, "echo x >>src/a")
	tr.asOwner("grant")

	tr.sh(agent, "echo x >>src/a; ./run; mkdir src/new; echo y >src/new/file")
	tr.sh(alice, "echo z >>src/new/file; echo later >src/later")
	tr.sh(agent, "echo x >>src/later")
	tr.denied(agent, "echo x >>fixed")
	tr.denied(agent, "src/a")
	tr.denied(agent, "touch ../beside")
	tr.denied(other, "echo x >>src/a")
	tr.denied(bob, "echo x >>src/new/file")
}

func TestGrantSaysWhatItLeftAlone(t *testing.T) {
	tr := newTree(t, `touch plain .env .env.example public.pem suid ../store twin; chmod 4755 suid
		ln ../store linked; ln twin twin2; ln -s ../store link; mkfifo pipe; mkdir mnt node_modules; touch node_modules/.env
		umask 077; mkdir vault; touch notes id_ed25519; echo '-----BEGIN OPENSSH PRIVATE KEY-----' >deploy
		umask 022; touch vault/tls.key vault/open`)
	tr.sh(0, "touch bobs; chown bob bobs; mount -t tmpfs none mnt; touch mnt/file; chown -R alice mnt")
	t.Cleanup(func() { tr.sh(0, "umount mnt") })
	const alone = "suid linked twin pipe mnt vault notes id_ed25519 deploy bobs ../store"
	before := tr.state(alone)

	r := tr.asOwner("grant")
	same(t, "entries left alone", tr.state(alone), before)
	same(t, "private", r.Private.Paths, []string{"deploy", "id_ed25519", "notes", "vault"})
	same(t, "keys", r.Keys.Paths, []string{"deploy", "id_ed25519", "vault/tls.key"})
	same(t, "secrets", r.Secrets.Paths, []string{".env", "public.pem"})
	same(t, "outside links", r.OutsideLinks, acl.Listing{Count: 1, Paths: []string{"linked"}})
	same(t, "other users", r.OtherUsers.Paths, []string{"bobs"})
	same(t, "mounts", r.Mounts.Paths, []string{"mnt"})
	same(t, "setuid", r.SetID.Paths, []string{"suid"})
	same(t, "plain is granted", tr.granted("plain"), true)
}

func TestBindMountOfTheSameFilesystemIsNotCrossed(t *testing.T) {
	tr := newTree(t, "mkdir in ../out; touch file ../out/file")
	tr.sh(0, "mount --bind ../out in; mount --bind ../out/file file")
	t.Cleanup(func() { tr.sh(0, "umount in file") })
	before := tr.state("../out")
	same(t, "mounts", tr.asOwner("grant").Mounts.Paths, []string{"file", "in"})
	same(t, "outside", tr.state("../out"), before)
}

func TestPrivateRootIsGrantedButForKeys(t *testing.T) {
	tr := newTree(t, "chmod 700 .; umask 077; mkdir d; touch d/a id_rsa")
	same(t, "keys", tr.asOwner("grant").Keys.Paths, []string{"id_rsa"})
	tr.sh(agent, "echo x >d/a; touch d/b")
	tr.denied(agent, "cat id_rsa")
	same(t, "mode of a new file", tr.sh(alice, "getfacl -c d/b | grep -e ^group -e ^other"), "group::---\nother::---")

	// The root now shows group bits, and must still count as private.
	tr.sh(alice, "umask 077; touch ../moved; mv ../moved .")
	tr.asOwner("grant")
	tr.sh(agent, "cat moved")
}

func TestGrantRepairsAndThenChangesNothing(t *testing.T) {
	tr := newTree(t, "touch kept masked ../moved; chmod 664 masked")
	tr.asOwner("grant")
	tr.sh(alice, "chmod 644 masked; mv ../moved .")
	tr.denied(agent, "echo x >masked")
	r := tr.asRoot(check)
	same(t, "masked", r.Masked.Paths, []string{"masked"})
	same(t, "missing", r.Missing.Paths, []string{"moved"})

	same(t, "repaired", tr.asOwner("grant").Changed, 2)
	tr.sh(agent, "echo x >masked; echo x >moved")
	same(t, "group", tr.sh(alice, "getfacl -c masked | grep ^group"), "group::r--")
	same(t, "second run", tr.asOwner("grant").Changed, 0)
	same(t, "check", tr.asRoot(check), acl.Report{Visited: 4})
}

func TestMaskThatHoldsOthersBackIsNotWidened(t *testing.T) {
	tr := newTree(t, "touch f; setfacl -m u:bob:rw,m::r f")
	same(t, "limited", tr.asOwner("grant").Limited.Paths, []string{"f"})
	tr.sh(agent, "cat f")
	tr.denied(bob, "echo x >f")
}

func TestDryRunCountsAndChangesNothing(t *testing.T) {
	tr := newTree(t, "mkdir d; touch d/a b")
	before := tr.state(".")
	r := tr.asRoot(func(ctx context.Context, root *os.File, who acl.Parties, _ acl.Options) (acl.Report, error) {
		return acl.Grant(ctx, root, who, acl.Options{DryRun: true})
	})
	same(t, "tree", tr.state("."), before)
	same(t, "dry report", r, acl.Report{Visited: 4, Changed: 4})
	same(t, "real report", tr.asOwner("grant"), r)
}

func TestRevokeVisitsWhatGrantWouldNowSkip(t *testing.T) {
	tr := newTree(t, "mkdir d; touch d/a linked private")
	tr.asOwner("grant")
	tr.sh(alice, "ln linked ../out; chmod 600 private; chmod 700 d; mkfifo pipe; touch closed; chmod 0 closed")
	tr.sh(0, "touch roots")

	same(t, "beyond the owner", tr.asOwner("revoke").Failed.Paths, []string{"roots"})
	same(t, "as root", tr.asRoot(acl.Revoke).Changed, 1)
	same(t, "ACLs left", tr.sh(0, "getfacl -Rs ."), "")
	same(t, "modes", tr.sh(0, "stat -c %a . d d/a linked private pipe closed | xargs"), "755 700 644 644 600 644 0")
}

func TestSetgidOfAForeignGroupSurvives(t *testing.T) {
	tr := newTree(t, "mkdir own shared; touch shared/f; chmod g+s own")
	tr.sh(0, "chgrp bob shared; chmod g+s shared")
	before := tr.state(".")
	same(t, "failed", tr.asOwner("grant").Failed.Paths, []string{"shared"})
	same(t, "own folder", tr.granted("own"), true)
	tr.asOwner("revoke")
	same(t, "tree", tr.state("."), before)
}

func TestRootOwnedTree(t *testing.T) {
	tr := newTree(t, "touch f")
	tr.sh(0, "chown -R 0:0 .")
	before, root := tr.state("."), tr.open()
	defer root.Close()
	rooted := acl.Parties{Agent: who.Agent}
	_, err := acl.Grant(t.Context(), root, rooted, acl.Options{})
	must(t, err)
	tr.sh(agent, "echo x >f")
	_, err = acl.Revoke(t.Context(), root, rooted, acl.Options{})
	must(t, err)
	same(t, "tree", tr.state("."), before)
}

func TestInterruptedGrantIsNoGrantAndCanBeFinishedOrUndone(t *testing.T) {
	tr := newTree(t, "touch a b")
	before, root := tr.state("."), tr.open()
	defer root.Close()
	interrupt := func() {
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		_, err := acl.Grant(ctx, root, who, acl.Options{})
		same(t, "cancelled", errors.Is(err, context.Canceled), true)
		granted, err := acl.Granted(root, agent)
		must(t, err)
		same(t, "root granted", granted, false)
		same(t, "something was done", tr.state(".") != before, true)
	}
	interrupt()
	tr.asOwner("revoke")
	same(t, "undone", tr.state("."), before)

	interrupt()
	tr.asOwner("grant")
	same(t, "finished", tr.asRoot(check), acl.Report{Visited: 3})
}

func TestProgressIsReportedWhileTheWalkRuns(t *testing.T) {
	tr := newTree(t, "")
	// Each run is too short to be sure of a tick, so grow the tree until one comes.
	var visited atomic.Int64
	for round := 0; visited.Load() == 0; round++ {
		same(t, "progress by 500,000 files", round < 50, true)
		tr.sh(alice, fmt.Sprintf("mkdir %[1]d; cd %[1]d; seq 10000 | xargs touch", round))
		r := tr.asRoot(func(ctx context.Context, root *os.File, who acl.Parties, _ acl.Options) (acl.Report, error) {
			return acl.Grant(ctx, root, who, acl.Options{Progress: visited.Store})
		})
		same(t, "within the total", visited.Load() <= r.Visited, true)
	}
}

func TestTooDeepIsListedNotFatal(t *testing.T) {
	tr := newTree(t, "touch f")
	fd, err := unix.Open(tr.dir, unix.O_DIRECTORY, 0)
	must(t, err)
	for range acl.MaxDepth + 2 {
		must(t, unix.Mkdirat(fd, "d", 0o755))
		next, err := unix.Openat(fd, "d", unix.O_DIRECTORY, 0)
		must(t, errors.Join(err, unix.Fchown(next, alice, alice), unix.Close(fd)))
		fd = next
	}
	must(t, unix.Close(fd))
	same(t, "failed", tr.asRoot(acl.Grant).Failed.Paths, []string{strings.Repeat("d/", acl.MaxDepth-1) + "d"})
	same(t, "the rest", tr.granted("f"), true)
}

func TestLongACLIsKept(t *testing.T) {
	tr := newTree(t, "touch f; setfacl -m $(seq -s, -f u:%g:r 2000 2100) f")
	before := tr.state(".")
	tr.asOwner("grant")
	tr.sh(agent, "echo x >f")
	tr.asOwner("revoke")
	same(t, "tree", tr.state("."), before)
}

func TestFilesystemWithoutACLs(t *testing.T) {
	tr := newTree(t, "")
	plain := tr.open()
	defer plain.Close()
	must(t, acl.Supported(plain))

	tr.sh(0, "mount -t ramfs none .")
	t.Cleanup(func() { must(t, unix.Unmount(tr.dir, unix.MNT_DETACH)) })
	root := tr.open()
	defer root.Close()
	same(t, "probe", errors.Is(acl.Supported(root), acl.ErrUnsupported), true)
	_, err := acl.Grant(t.Context(), root, who, acl.Options{})
	same(t, "grant", errors.Is(err, acl.ErrUnsupported), true)
}

func TestReadOnlyFilesystemIsAnError(t *testing.T) {
	tr := newTree(t, "")
	tr.sh(0, "mount -t tmpfs -o ro none .")
	t.Cleanup(func() { must(t, unix.Unmount(tr.dir, unix.MNT_DETACH)) })
	root := tr.open()
	defer root.Close()
	_, err := acl.Grant(t.Context(), root, who, acl.Options{})
	same(t, "grant", errors.Is(err, unix.EROFS), true)
}

func TestOneDescriptor(t *testing.T) {
	tr := newTree(t, "")
	root, err := os.OpenFile(tr.dir, unix.O_PATH, 0)
	must(t, err)
	defer root.Close()
	granted := func() bool {
		ok, err := acl.Granted(root, agent)
		must(t, err)
		return ok
	}
	same(t, "before", granted(), false)
	_, err = acl.Grant(t.Context(), root, who, acl.Options{})
	must(t, err)
	same(t, "after", granted(), true)
	users, err := acl.Users(root)
	must(t, err)
	same(t, "users", users, []uint32{alice, agent})
	tr.sh(alice, "chmod 700 .")
	same(t, "masked", granted(), false)
}

func TestForeignAgentsAreFoundAndRemoved(t *testing.T) {
	tr := newTree(t, "mkdir d skipped; touch f skipped/f")
	tr.asOwner("grant")
	clean := tr.state("d f")
	tr.sh(alice, fmt.Sprintf("setfacl -m u:%[1]d:r f; setfacl -dm u:%[1]d:r d", other))
	tr.sh(agent, "touch made")
	r := tr.asRoot(check)
	same(t, "foreign", r.Foreign.Paths, []string{"d", "f"})
	same(t, "foreign uids", r.ForeignUIDs, []uint32{other})
	same(t, "the files of other agents", r.AgentOwned.Paths, nil)

	root := tr.open()
	defer root.Close()
	r, err := acl.Find(t.Context(), root, isAgent, func(dir string) bool { return dir == "skipped" })
	must(t, err)
	same(t, "found", r.Foreign.Paths, []string{".", "d", "f", "made"})
	same(t, "found owned", r.AgentOwned.Paths, []string{"made"})

	_, err = acl.Revoke(t.Context(), root, acl.Parties{Agent: acl.ID{UID: other, GID: other}}, acl.Options{})
	must(t, err)
	same(t, "after removal", tr.state("d f"), clean)
}

func TestRootIsNoAgent(t *testing.T) {
	root := newTree(t, "").open()
	defer root.Close()
	for _, w := range []walk{acl.Grant, acl.Revoke, acl.HandBack} {
		_, err := w(t.Context(), root, acl.Parties{Owner: who.Owner}, acl.Options{})
		same(t, "refused", err != nil, true)
	}
}

func TestSingleFileAsRoot(t *testing.T) {
	tr := newTree(t, "touch f")
	before := tr.state(".")
	f, err := os.OpenFile(tr.dir+"/f", unix.O_PATH, 0)
	must(t, err)
	defer f.Close()
	for _, w := range []walk{acl.Grant, check, acl.HandBack} {
		r, err := w(t.Context(), f, who, acl.Options{})
		must(t, err)
		same(t, "visited", r.Visited, 1)
	}
	tr.sh(agent, "echo x >f")
	_, err = acl.Revoke(t.Context(), f, who, acl.Options{})
	must(t, err)
	same(t, "tree", tr.state("."), before)
}

func TestRevokeOneDoesNotDescend(t *testing.T) {
	tr := newTree(t, "touch f")
	tr.asOwner("grant")
	root := tr.open()
	defer root.Close()
	must(t, acl.RevokeOne(root, who))
	same(t, "the folder's ACLs", tr.sh(0, "getfacl -s ."), "")
	same(t, "the file", tr.granted("f"), true)
}
