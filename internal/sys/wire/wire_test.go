package wire

import (
	"errors"
	"io"
	"os"
	"strings"
	"testing"
)

func pair(t testing.TB) (a, b *Conn) {
	t.Helper()
	a, far, err := Pair()
	if err != nil {
		t.Fatal(err)
	}
	if b, err = FromFile(far); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = a.Close(), b.Close() })
	return a, b
}

func TestDescriptorsStayWithTheirMessage(t *testing.T) {
	a, b := pair(t)
	r, w, _ := os.Pipe()
	defer r.Close()
	long := strings.Repeat("x", 900_000)
	go func() {
		_, _, _ = a.Send("first"), a.Send(long, w), a.Send("unwanted", w)
		_, _ = w.Close(), a.Close()
	}()

	var got string
	if files, err := b.ReceiveFiles(&got); err != nil || got != "first" || len(files) != 0 {
		t.Fatalf("first: %q, %v, %v", got, files, err)
	}
	files, err := b.ReceiveFiles(&got)
	if err != nil || got != long || len(files) != 1 {
		t.Fatalf("second: %d bytes, %v, %v", len(got), files, err)
	}
	_, _ = files[0].WriteString("through")
	CloseAll(files)
	if err := b.Receive(&got); err != nil || got != "unwanted" {
		t.Fatalf("third: %q, %v", got, err)
	}
	// This ends only if Receive kept no copy of the pipe.
	if data, _ := io.ReadAll(r); string(data) != "through" {
		t.Errorf("the pipe gave %q", data)
	}
	if _, err := b.ReceiveFiles(&got); !errors.Is(err, io.EOF) {
		t.Errorf("after close: %v", err)
	}
}

func TestOversizedMessageIsRefusedBeforeItsBody(t *testing.T) {
	a, b := pair(t)
	_, _ = a.socket.Write([]byte{0xff, 0xff, 0xff, 0xff})
	if err := b.Receive(new(any)); !errors.Is(err, ErrTooLarge) {
		t.Errorf("got %v", err)
	}
}

func TestPeerCredentials(t *testing.T) {
	a, _ := pair(t)
	if cred, err := PeerCredentials(a.socket); err != nil || int(cred.Pid) != os.Getpid() {
		t.Errorf("got %+v, %v", cred, err)
	}
}
