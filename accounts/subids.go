package accounts

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// Span is Count ids in a row.
type Span struct{ First, Count uint32 }

// Contains reports whether id is one of them.
func (s Span) Contains(id uint32) bool { return id >= s.First && id-s.First < s.Count }

// Overlaps reports whether the two have an id in common.
func (s Span) Overlaps(other Span) bool {
	return uint64(max(s.First, other.First)) < min(s.end(), other.end())
}

// String gives the first id and the last, as usermod takes them.
func (s Span) String() string { return fmt.Sprintf("%d-%d", s.First, s.end()-1) }

func (s Span) end() uint64 { return uint64(s.First) + uint64(s.Count) }

// idRange is a line of /etc/subuid or /etc/subgid: ids that owner may use in
// user namespaces.
type idRange struct {
	Span
	file  string
	owner string // a name or a uid
}

const (
	subUIDFile = "/etc/subuid"
	subGIDFile = "/etc/subgid"
)

func readSubIDs() ([]idRange, error) {
	var ranges []idRange
	for _, file := range []string{subUIDFile, subGIDFile} {
		text, err := readIfPresent(file)
		if err != nil {
			return nil, err
		}
		ranges = append(ranges, parseTable(text, func(f []string) (idRange, bool) {
			if len(f) != 3 {
				return idRange{}, false
			}
			first, firstOK := parseID(f[1])
			count, countOK := parseID(f[2])
			return idRange{Span: Span{first, count}, file: file, owner: f[0]}, firstOK && countOK && count > 0
		})...)
	}
	return ranges, nil
}

// readIfPresent reads a missing file as an empty one.
func readIfPresent(path string) (string, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return string(data), err
}
