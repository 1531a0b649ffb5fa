package safejson

import (
	"encoding/json"
	"testing"

	"agentuser/internal/sys/safetext"
)

func TestJSONKeepsItsMeaning(t *testing.T) {
	const text = "ä\x7f\u009b\u202e\U000e0041"
	encoded, _ := json.Marshal(text)
	safe := Escape(encoded)
	var decoded string
	if err := json.Unmarshal(safe, &decoded); err != nil || decoded != text || safetext.Line(string(safe)) != string(safe) {
		t.Errorf("%s decodes to %q, %v", safe, decoded, err)
	}
}
