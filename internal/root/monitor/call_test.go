package monitor

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/control"
	"agentuser/internal/model/record"
	"agentuser/internal/root/keeper"
	"agentuser/internal/sys/people"
	"agentuser/internal/sys/wire"
	"agentuser/tests/fakelaunch"
	"agentuser/tests/workstation"
)

// FuzzControlSocket sends bytes as bob, who is a member of nothing. The monitor
// must answer each connection, never fail inside, and give him no descriptor.
func FuzzControlSocket(f *testing.F) {
	ctx, cancel := context.WithCancel(f.Context())
	cancel() // ends the requests that would stream for ever
	s := newServer(ctx, "test", keeper.Machine{As: fakelaunch.Identities()})
	if _, err := s.users.ByUID(f.Context(), workstation.BobUID); err != nil {
		f.Fatal(err)
	}
	f.Cleanup(s.journal.Close)
	for _, row := range s.table {
		for _, args := range []string{`{}`, `"../x"`, `null`, `[{}]`, `{"project":"x","draft":"../y","hosts":[""],"terminal":{}}`} {
			f.Add(row.op, []byte(args), uint32(0))
		}
	}
	f.Add("list", []byte(`{`), uint32(0))
	f.Add("list", []byte(`{}`), uint32(1<<31))

	f.Fuzz(func(t *testing.T, op string, args []byte, lengthError uint32) {
		fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			t.Fatal(err)
		}
		server, _ := wire.FromFile(os.NewFile(uintptr(fds[0]), "server"))
		file := os.NewFile(uintptr(fds[1]), "client")
		raw, _ := net.FileConn(file)
		client, _ := wire.FromFile(file)
		defer raw.Close()
		defer client.Close()
		go s.serveCall(server, workstation.BobUID, bySocket, nil)

		name, _ := json.Marshal(op)
		body := `{"op":` + string(name) + `,"args":` + string(args) + `}`
		_, _ = io.WriteString(raw, string(binary.BigEndian.AppendUint32(nil, uint32(len(body))+lengthError))+body)
		_ = raw.(*net.UnixConn).CloseWrite()
		for reply := (control.Reply{}); !reply.Done; {
			files, err := client.ReceiveFiles(&reply)
			if err != nil || len(files) > 0 || errors.Is(reply.Failure.Err(), control.ErrFault) {
				t.Fatalf("got %+v with %d descriptors, %v", reply.Failure, len(files), err)
			}
		}
	})
}

func TestTheGatewayCanOnlyLogInStartAndForward(t *testing.T) {
	allowed := map[string]bool{string(control.KnownKey): true, string(control.Login): true, string(control.Socket): true, string(control.Start): true}
	for _, row := range newServer(t.Context(), "test", keeper.Machine{}).table {
		if row.entrances&byDoor != 0 && !allowed[row.op] {
			t.Errorf("%s: entrances %b", row.op, row.entrances)
		}
	}
}

func TestWhomARecordNames(t *testing.T) {
	p := &record.Project{
		Owner: "alice", OwnerUID: 1000,
		Users: []record.Member{{Name: "bob", ID: 1001}}, Groups: []record.Member{{Name: "team", ID: 50}},
	}
	for _, c := range []struct {
		user          people.User
		owns, belongs bool
	}{
		{people.User{Name: "root"}, true, true},
		{people.User{}, false, false}, // a TCP client before its login
		{people.User{Name: "alice", UID: 1000}, true, true},
		{people.User{Name: "heir", UID: 1000}, false, false},
		{people.User{Name: "alice", UID: 2000}, false, false},
		{people.User{Name: "bob", UID: 1001}, false, true},
		{people.User{Name: "heir", UID: 1001}, false, false},
		{people.User{Name: "carol", UID: 1002, Groups: []uint32{1002, 50}}, false, false}, // a number is not enough
		{people.User{Name: "carol", UID: 50, Groups: []uint32{1002}}, false, false},
	} {
		if p.ManagedBy(c.user) != c.owns || p.Names(c.user) != c.belongs {
			t.Errorf("%+v: owns %v, belongs %v", c.user, p.ManagedBy(c.user), p.Names(c.user))
		}
	}
}

func TestLargeRequestsShareABudget(t *testing.T) {
	var q quota
	first, _ := q.take(1)
	second, _ := q.take(1)
	refund, err := first.charge(maxBytes)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := second.charge(1); err == nil {
		t.Error("no limit")
	}
	refund()
	if _, err := second.charge(1); err != nil {
		t.Errorf("after a refund: %v", err)
	}
}

func TestOnePersonsQuotaLeavesOthersTheirs(t *testing.T) {
	var q quota
	var last ticket
	for range maxConnections {
		var err error
		if last, err = q.take(1); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := q.take(1); err == nil {
		t.Error("no limit")
	}
	if _, err := q.take(2); err != nil {
		t.Errorf("another person: %v", err)
	}
	last.release()
	if _, err := q.take(1); err != nil {
		t.Errorf("after a release: %v", err)
	}
}
