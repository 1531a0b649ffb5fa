package logquery

import (
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"

	"agentuser/internal/sys/hint"
)

// Anchor names a line by number and hash, and so vouches for all before it.
type Anchor struct {
	Seq  uint64 `json:"seq"`
	Hash string `json:"hash"`
}

func (a Anchor) String() string { return fmt.Sprintf("%d:%s", a.Seq, a.Hash) }

// ParseAnchor undoes Anchor.String.
func ParseAnchor(text string) (Anchor, error) {
	number, hash, _ := strings.Cut(strings.ToLower(strings.TrimSpace(text)), ":")
	seq, seqErr := strconv.ParseUint(number, 10, 64)
	sum, hashErr := hex.DecodeString(hash)
	if seqErr != nil || hashErr != nil || seq == 0 || len(sum) != 32 {
		return Anchor{}, hint.Errorf("%q is not a head of the log", text).
			Next("A head is NUMBER:HASH. Find one with: journalctl -t agentuser --grep head")
	}
	return Anchor{seq, hash}, nil
}
