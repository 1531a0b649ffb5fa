package wire

import (
	"encoding/json"
	"slices"
	"testing"
)

func TestTextCrossesUnchanged(t *testing.T) {
	sent := []Text{"", "plain", "caf\xe9", "\xff\xfe", "\xed\xa0\x80", "\ufffd", `\xff`, "\"quoted\"\n\x00", "żółw"}
	for b := range 256 {
		sent = append(sent, Text([]byte{byte(b)}))
	}
	a, b := pair(t)
	if err := a.Send(sent); err != nil {
		t.Fatal(err)
	}
	var received []Text
	if err := b.Receive(&received); err != nil || !slices.Equal(received, sent) {
		t.Errorf("got %q, %v", received, err)
	}
}

func TestTextThatIsNotQuotedIsRefused(t *testing.T) {
	var text Text
	if err := json.Unmarshal([]byte(`"plain"`), &text); err == nil {
		t.Errorf("got %q", text)
	}
}
