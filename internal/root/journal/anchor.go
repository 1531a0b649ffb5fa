package journal

import (
	"encoding/hex"
	"fmt"
	"log/syslog"
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	"agentuser/internal/sys/hint"
)

// anchorInterval is the least time between two heads of one stream in the
// system log, so that a sandbox cannot flood that one either.
const anchorInterval = time.Minute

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

// tellSystemLog sends messages to the syslog socket. Unlike package syslog, it
// gives up on a daemon that has stopped reading.
func tellSystemLog(socket string, messages []string) error {
	if len(messages) == 0 {
		return nil
	}
	conn, err := net.DialUnix("unixgram", nil, &net.UnixAddr{Name: socket})
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := conn.SetWriteDeadline(time.Now().Add(2 * time.Second)); err != nil {
		return err
	}
	for _, message := range messages {
		_, err := fmt.Fprintf(conn, "<%d>%s agentuser[%d]: %s\n",
			syslog.LOG_AUTHPRIV|syslog.LOG_INFO, time.Now().Format(time.Stamp), os.Getpid(), message)
		if err != nil {
			return err
		}
	}
	return nil
}
