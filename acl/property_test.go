package acl_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"agentuser/acl"
)

// randomTree returns a script for a tree with every kind of earlier mode and ACL.
func randomTree(r *rand.Rand, size int) string {
	perms := func() string { return fmt.Sprint(r.IntN(8)) }
	entries := func() string {
		parts := []string{"g::" + perms()}
		for _, who := range []string{"u:bob:", "u:alice:", "g:carol:", fmt.Sprintf("u:%d:", other), "m::"} {
			if r.IntN(3) == 0 {
				parts = append(parts, who+perms())
			}
		}
		return strings.Join(parts, ",")
	}
	var script strings.Builder
	dirs := []string{"."}
	for i := range size {
		path := fmt.Sprintf("%s/%d", dirs[r.IntN(len(dirs))], i)
		isDir := r.IntN(3) == 0
		if isDir {
			dirs = append(dirs, path)
			fmt.Fprintf(&script, "mkdir %[1]s; chmod %[2]o %[1]s\n", path, 0o700|r.IntN(0o100)|r.IntN(4)<<9)
		} else {
			fmt.Fprintf(&script, "touch %[1]s; chmod %[2]o %[1]s\n", path, r.IntN(0o1000))
		}
		if r.IntN(2) == 0 {
			fmt.Fprintf(&script, "setfacl -m %s %s\n", entries(), path)
		}
		if isDir && r.IntN(2) == 0 {
			fmt.Fprintf(&script, "setfacl -dm u::7,%s %s\n", entries(), path)
		}
	}
	return script.String()
}

// rights returns what getfacl says each entry allows in effect, by path and entry.
func (tr tree) rights() map[string]string {
	rights, path := map[string]string{}, ""
	for line := range strings.Lines(tr.sh(0, "getfacl -Rne .")) {
		line = strings.TrimSpace(line)
		if name, ok := strings.CutPrefix(line, "# file: "); ok {
			path = name
		} else if line != "" && line[0] != '#' && !strings.Contains(line, "mask:") {
			entry := strings.Fields(line)[0]
			rights[path+" "+entry[:len(entry)-3]] = line[len(line)-3:]
		}
	}
	return rights
}

func TestAnyTreeIsGrantedWithoutWideningAndRestoredExactly(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			script := randomTree(rand.New(rand.NewPCG(seed, 0)), 150)
			if seed%2 == 1 {
				script += "chmod 700 ."
			}
			tr := newTree(t, script)
			state, rights := tr.state("."), tr.rights()

			report := tr.asOwner("grant")
			granted := tr.rights()
			for entry, before := range rights {
				same(t, entry, granted[entry], before)
			}
			short := int64(0)
			for entry, got := range granted {
				if path, ok := strings.CutSuffix(entry, fmt.Sprintf(" user:%d:", agent)); ok {
					def, isDir := granted[fmt.Sprintf("%s default:user:%d:", path, agent)]
					if got != granted[path+" user::"] || isDir && def != "rwx" {
						short++
					}
				}
			}
			same(t, "entries with less than the owner's rights", short, report.Limited.Count)
			same(t, "some entries changed", report.Changed > 50, true)
			same(t, "second grant", tr.asOwner("grant").Changed, 0)
			found := tr.asRoot(check)
			same(t, "missing or masked", found.Missing.Count+found.Masked.Count, 0)

			tr.asOwner("revoke")
			same(t, "after revoking", tr.state("."), state)
		})
	}
}

func TestHandBackOfAnyTreeKeepsTheAgentsRights(t *testing.T) {
	tr := newTree(t, randomTree(rand.New(rand.NewPCG(7, 0)), 300))
	tr.sh(0, fmt.Sprintf("chown -R %[1]d:%[1]d .", agent))
	before := tr.rights()
	tr.asRoot(acl.HandBack)
	after := tr.rights()
	for entry, rights := range before {
		same(t, entry, after[entry], rights)
		if path, ok := strings.CutSuffix(entry, " user::"); ok {
			same(t, "the agent on "+path, after[fmt.Sprintf("%s user:%d:", path, agent)], rights)
		}
	}
}
