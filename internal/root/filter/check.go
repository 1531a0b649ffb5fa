package filter

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"agentuser/internal/model/job"
	"agentuser/internal/model/netreason"
)

// maxReport bounds a message from the filter, in bytes. JSON may take six for each byte of a ref.
const maxReport = 8<<10 + job.MaxRefs*(6*job.MaxDetail+256)

// maxCount is more decisions than a filter can make between two reports, and too few to overflow a sum.
const maxCount = 1 << 24

// check refuses a report that an honest filter cannot have sent.
func check(r job.FilterReport) error {
	d := cmp.Or(r.Decision, r.Asks)
	switch {
	case d == nil && r.AskEnded == nil && r.Seq == 0:
		return errors.New("an empty report")
	case d == nil:
		return nil
	case !slices.Contains(netreason.All(), d.Reason) || len(d.Detail) > job.MaxDetail || d.Address.Zone() != "":
		return errors.New("a decision with a bad reason, detail or address")
	case d.Host == "" || len(d.Host) > 253 || strings.Trim(d.Host, "abcdefghijklmnopqrstuvwxyz0123456789._-:") != "":
		return errors.New("a host that is not canonical")
	case len(d.Push) > job.MaxRefs || slices.ContainsFunc(d.Push, badRef):
		return errors.New("a push with too many refs, or a bad one")
	case d.Count < 0 || d.Count > maxCount:
		return errors.New("a bad count of decisions")
	case d.Traffic != nil && (min(d.Traffic.Sent, d.Traffic.Received) < 0 || d.Reason != netreason.Granted || d.Push != nil):
		return errors.New("a bad count of bytes")
	}
	// The grant is shown as a command to type, so it must be for this very connection.
	own := []string{""}
	for _, host := range []string{d.Host, d.Address.Unmap().String()} {
		if host == "127.0.0.1" || host == "::1" {
			host = "localhost"
		}
		own = append(own, host, job.Destination{Host: host, Port: d.Port}.HostPort())
	}
	if !slices.Contains(own, d.Grant) {
		return fmt.Errorf("a decision that suggests the unrelated rule %q", d.Grant)
	}
	return nil
}

func badRef(u job.RefUpdate) bool {
	const maxID = 64 // the digits of a SHA-256
	return u.Ref == "" || len(u.Ref) > job.MaxDetail || max(len(u.Old), len(u.New)) > maxID || strings.Trim(u.Old+u.New, "0123456789abcdefABCDEF") != ""
}
