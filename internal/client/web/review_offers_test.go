package web

import (
	"fmt"
	"testing"

	"agentuser/internal/model/api"
	"agentuser/internal/model/change"
)

func TestOnlyAListThatIsShownWholeCanBeConfirmed(t *testing.T) {
	for count, want := range map[int]choice{maxListed: takeProtected, maxListed + 1: ""} {
		var diff change.Report
		for i := range count {
			diff.Changes = append(diff.Changes, change.Change{Path: change.Path(fmt.Sprint(i, "/.envrc")), Runs: true})
		}
		if got := offerApply(api.DraftName{Project: "p", Draft: "d"}, diff).Lists[0].Choice; got != want {
			t.Errorf("%d protected files: the checkbox is %q, want %q", count, got, want)
		}
	}
}

func TestADiffWithoutADigestOffersNoAction(t *testing.T) {
	for digest, refused := range map[string]bool{"": true, "abc": false} {
		if got := boundTo(change.Report{Digest: digest}, "p", offer{Action: discard})[0].Refusal; (got != nil) != refused {
			t.Errorf("digest %q: the refusal is %v", digest, got)
		}
	}
}
