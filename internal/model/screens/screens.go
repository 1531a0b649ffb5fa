// Package screens is how ssh's ProxyCommand tells the gateway which of ssh's outputs
// are a terminal. SSH itself says so only for a command that gets a terminal of its own.
package screens

import "fmt"

// Screens says which outputs are a terminal.
type Screens struct{ Stdout, Stderr bool }

const format = "screens %d %d\r\n"

// LineSize is the length of every Line.
const LineSize = len(format) - 2

// Line goes before ssh's own first line, where an SSH server ignores it.
func (s Screens) Line() []byte {
	bit := map[bool]int{true: 1}
	return fmt.Appendf(nil, format, bit[s.Stdout], bit[s.Stderr])
}

// Parse reads the start of a connection. Without a Line there, no output is a terminal.
func Parse(start []byte) Screens {
	var stdout, stderr int
	_, _ = fmt.Sscanf(string(start), format, &stdout, &stderr)
	return Screens{stdout == 1, stderr == 1}
}
