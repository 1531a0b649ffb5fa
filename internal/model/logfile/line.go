// Package logfile is the log's format on disk: its sealed lines and its head files.
package logfile

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"

	"agentuser/internal/model/journal"
	"agentuser/internal/sys/safejson"
)

// Version is the format of lines and of head files.
const Version = 1

// JSON returns e as one line, without the line feed. Characters that a
// terminal might act on, or would not show, are written as escapes.
func JSON(e journal.Entry) ([]byte, error) {
	var plain bytes.Buffer
	encoder := json.NewEncoder(&plain)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(e); err != nil {
		return nil, err
	}
	return safejson.Escape(bytes.TrimSuffix(plain.Bytes(), []byte("\n"))), nil
}

// Seal makes e the line after the one with the given number and hash. A line's
// hash is the SHA-256 of the line as it would be without its last key, "hash".
func Seal(e journal.Entry, seq uint64, prev string) (line []byte, hash string, err error) {
	e.Version, e.Seq, e.Prev, e.Hash = Version, seq+1, prev, ""
	body, err := JSON(e)
	if err != nil {
		return nil, "", err
	}
	hash = digest(body)
	return append(body[:len(body)-1], hashKey(hash)+"\n"...), hash, nil
}

// Unseal parses a line, given without its line feed, and checks its own hash.
func Unseal(line []byte) (journal.Entry, error) {
	var e journal.Entry
	if err := json.Unmarshal(line, &e); err != nil {
		return journal.Entry{}, errors.New("it is not a log entry")
	}
	body, found := bytes.CutSuffix(line, []byte(hashKey(e.Hash)))
	if !found || digest(append(bytes.Clone(body), '}')) != e.Hash {
		return e, errors.New("it does not match its hash")
	}
	return e, nil
}

func hashKey(hash string) string { return `,"hash":"` + hash + `"}` }

func digest(body []byte) string {
	sum := sha256.Sum256(body)
	return hex.EncodeToString(sum[:])
}
