package console

import (
	"errors"
	"testing"

	"agentuser/internal/model/cast"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/wire"
)

// roomFrom returns a recording whose log writer grants some steps, and then refuses or, without a refusal, ends.
func roomFrom(t *testing.T, steps int, refusal error) *recording {
	near, far, err := wire.Pair()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = near.Close() })
	writer, err := wire.FromFile(far)
	if err != nil {
		t.Fatal(err)
	}
	go func() {
		defer writer.Close()
		for ; writer.Receive(&cast.RoomRequest{}) == nil && steps > 0; steps-- {
			_ = writer.Send(hint.Pack(nil))
		}
		if refusal != nil {
			_ = writer.Send(hint.Pack(refusal))
		}
	}()
	return &recording{writer: near}
}

func TestARecordingTakesOnlyTheRoomThatItGets(t *testing.T) {
	r := roomFrom(t, 2, errors.New("full"))
	if err := r.reserve(2 * cast.RoomStep); err != nil {
		t.Fatal(err)
	}
	if err := r.reserve(1); err == nil || err.Error() != "full" {
		t.Errorf("past the room: %v", err)
	}
}

func TestWithoutItsLogWriterARecordingTakesOnlyTheLastOutput(t *testing.T) {
	r := roomFrom(t, 0, nil)
	if err := r.reserve(lastOutput); err != nil {
		t.Fatal(err)
	}
	if err := r.reserve(2 * lastOutput); err == nil {
		t.Error("there is no bound")
	}
}
