package procstat

import "testing"

const afterName = ") S 7 41 41 34816 41 4194304 90 0 0 0 11 12 13 14 20 0 1 0 5150 8 9 1 1 1 1 0 0 0 0 0 0 0 0 0 17 1 0 0\n"

func TestNoNameMovesAField(t *testing.T) {
	for _, name := range []string{"sh", "", "a) Z 1 (b", " (\n)"} {
		line, err := Parse("42 (" + name + afterName)
		for field, want := range map[int]string{
			PID: "42", Name: name, State: "S", Parent: "7", Terminal: "34816", Flags: "4194304", StartTime: "5150", ExitSignal: "17",
			UserTime: "11", SystemTime: "12", ChildrenUserTime: "13", ChildrenSystemTime: "14",
		} {
			if err != nil || line[field] != want {
				t.Errorf("with the name %q, field %d is %q (%v), want %q", name, field, line[field], err, want)
			}
		}
	}
}

func TestAnIncompleteLineIsRefused(t *testing.T) {
	for _, text := range []string{"", "42 (sh", "42 (sh) S 7", "42" + afterName} {
		if line, err := Parse(text); err == nil {
			t.Errorf("%q gave %q", text, line)
		}
	}
}
