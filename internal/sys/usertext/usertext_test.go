package usertext

import (
	"io"
	"strings"
	"testing"
)

func TestOnlyAMarkChangesTheBytes(t *testing.T) {
	for saved, want := range map[string]string{
		"":                      "",
		"a":                     "a",
		"\ufeffaé":              "aé",
		"\xff\xfea\x00\xe9\x00": "aé",
		"\xfe\xff\x00a\x00\xe9": "aé",
		"a\x00b\x00":            "a\x00b\x00",
		"caf\xe9":               "caf\xe9",
		"\ufeffcaf\xe9":         "caf\xe9",
	} {
		if got, err := io.ReadAll(NewReader(strings.NewReader(saved))); string(got) != want || err != nil {
			t.Errorf("%q reads as %q, %v, want %q", saved, got, err, want)
		}
	}
}
