package accounts

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// idRange is a line of /etc/subuid or /etc/subgid: ids that owner may use in
// user namespaces.
type idRange struct {
	file         string
	owner        string // a name or a uid
	first, count uint32
}

func (r idRange) contains(id uint32) bool { return id >= r.first && id-r.first < r.count }

func (r idRange) String() string {
	return fmt.Sprintf("%d-%d", r.first, uint64(r.first)+uint64(r.count)-1)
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
			return idRange{file: file, owner: f[0], first: first, count: count}, firstOK && countOK && count > 0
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
