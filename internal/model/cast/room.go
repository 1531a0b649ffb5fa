package cast

// RoomStep is how much room a recording gets at a time.
const RoomStep = 256 << 10

// RoomRequest is what a console asks of the log writer, on the connection that
// came with its recording. The answer is a hint.Failure. Closing the connection
// finishes the recording.
type RoomRequest struct {
	// Discard removes a recording that could not begin. Otherwise it gets RoomStep more bytes.
	Discard bool
}
