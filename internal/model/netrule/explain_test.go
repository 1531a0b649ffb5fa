package netrule

import (
	"testing"

	"agentuser/internal/model/netreason"
)

func TestEveryReasonHasWords(t *testing.T) {
	for _, reason := range netreason.All() {
		if Explain(reason) == "" {
			t.Errorf("%s has none", reason)
		}
	}
}
