package monitor

import (
	"context"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"agentuser/internal/admin/writes"
	"agentuser/internal/model/control"
	"agentuser/internal/model/record"
	"agentuser/internal/root/keeper"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/wire"
	"agentuser/tests/fakelaunch"
	"agentuser/tests/workstation"
)

// The people, by what they are to a project of sharedProject's.
const (
	rootUID     = 0
	ownerUID    = workstation.AliceUID
	memberUID   = workstation.BobUID
	strangerUID = workstation.CarolUID
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// writeFile makes a file that lasts until the test ends.
func writeFile(t *testing.T, path, text string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(text), 0o600))
	t.Cleanup(func() { _ = os.Remove(path) })
}

// agents counts the projects made, so that each has a uid, and so a log, of its own.
var agents atomic.Uint32

// sharedProject stores a project of alice's that is shared with bob.
func sharedProject(t *testing.T, name string) *record.Project {
	t.Helper()
	uid := 70000 + agents.Add(1)
	p := &record.Project{
		Name: name, State: record.Ready, UID: uid, GID: uid, Dir: "/home/alice/" + name, Ownership: record.Mapped,
		Owner: "alice", OwnerUID: ownerUID, OwnerGID: ownerUID, Users: []record.Member{{Name: "bob", ID: memberUID}},
	}
	must(t, os.MkdirAll(layout.RecordsDir, 0o700))
	must(t, writes.Save(p))
	t.Cleanup(func() { must(t, writes.Remove(name)) })
	writeFile(t, layout.Policy(name), "")
	return p
}

// testServer returns a monitor that listens nowhere.
func testServer(ctx context.Context, t *testing.T) *Server {
	s := newServer(ctx, "test", keeper.Machine{As: fakelaunch.Identities()})
	t.Cleanup(s.journal.Close)
	return s
}

// clientOf returns a client whose requests reach s as those of uid.
func clientOf(s *Server, uid uint32, way entrance, d *door) control.Client {
	return control.Client{Connect: func(context.Context) (*wire.Conn, error) {
		near, far, err := wire.Pair()
		if err != nil {
			return nil, err
		}
		conn, err := wire.FromFile(far)
		if err != nil {
			return nil, err
		}
		go s.serveCall(conn, uid, way, d)
		return near, nil
	}}
}
