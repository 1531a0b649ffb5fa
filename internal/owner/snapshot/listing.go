// Package snapshot stores the states of a folder, and compares them.
//
// Each file's content is an object: a plain file that is named by its SHA-256, so
// that equal content is stored once and can be a reflink. Each folder is an object
// too, a listing in the mtree(5) format that names the objects of its entries.
// A state is thus the name of one listing.
//
// It reads names, modes and bytes. It runs nothing, and follows no link.
//
// Git's and restic's stores would not do. A file that is compressed or cut into chunks
// cannot be a reflink, and git's trees lack modes and empty folders.
//
// docs/checkpoints.md has a script that unpacks a state with bsdtar alone, so the format must stay
// readable by it.
package snapshot

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"agentuser/internal/sys/tree"
)

// Digest names an object. The zero value is none, and as a listing is empty.
type Digest [sha256.Size]byte

func (d Digest) String() string { return hex.EncodeToString(d[:]) }

// MarshalText implements encoding.TextMarshaler.
func (d Digest) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Digest) UnmarshalText(text []byte) error {
	if len(text) != hex.EncodedLen(len(d)) {
		return fmt.Errorf("%.80q is no SHA-256", text)
	}
	_, err := hex.Decode(d[:], text)
	return err
}

// path is relative to the store.
func (d Digest) path() string {
	name := d.String()
	return "objects/" + name[:2] + "/" + name[2:]
}

// Omission says why a state lacks the content of an entry.
type Omission string

// The reasons.
const (
	Rebuildable Omission = "rebuildable"
	Large       Omission = "large"
	Unreadable  Omission = "unreadable"
	Special     Omission = "special"
	Mounted     Omission = "mounted"
	TooDeep     Omission = "deep"
	NoRoom      Omission = "no-room"
)

// Entry is a name in a folder. The zero value is nothing.
type Entry struct {
	Name             string
	Kind             tree.Kind
	Mode, UID, Links uint32
	Size             int64  // a file's
	Target           string // a link's
	Object           Digest
	// Sparse says that Object is a sparse.Digest, as the file is mostly holes.
	Sparse  bool
	Omitted Omission

	// These tell, without reading it, that a file has stayed as it was.
	Inode             uint64
	Modified, Changed int64
}

// Is reports whether info is of the very file that e was made from, unchanged.
func (e Entry) Is(info tree.Info) bool {
	return e.Kind == info.Kind && e.Inode == info.Inode && e.Size == info.Size && e.Modified == info.Modified && e.Changed == info.Changed
}

// Listing is a folder's object, and none for anything else.
func (e Entry) Listing() Digest {
	if e.Kind != tree.Folder {
		return Digest{}
	}
	return e.Object
}

// Holds reports whether the state has all that is needed to make the entry again.
func (e Entry) Holds() bool { return e.Kind != tree.Absent && e.Omitted == "" }

// Listing is a folder's entries, sorted by name.
type Listing []Entry

// Find returns the entry of that name.
func (l Listing) Find(name string) Entry {
	if i, ok := slices.BinarySearchFunc(l, name, func(e Entry, name string) int { return strings.Compare(e.Name, name) }); ok {
		return l[i]
	}
	return Entry{}
}

const sparseTag = "sparse"

// encode writes a line for each entry. What is omitted is a comment, which mtree's tools skip.
func (l Listing) encode() []byte {
	text := make([]byte, 0, 200*len(l))
	for _, e := range l {
		if e.Omitted != "" {
			text = append(text, '#')
		}
		kind, tag := string(e.Kind), string(e.Omitted)
		if e.Kind == tree.Folder {
			kind = "dir"
		} else if e.Sparse {
			tag = sparseTag
		}
		modified := time.Unix(0, e.Modified)
		text = fmt.Appendf(escape(text, e.Name), " type=%s mode=%o uid=%d nlink=%d size=%d time=%d.%09d inode=%d tags=%d,%s",
			kind, e.Mode, e.UID, e.Links, e.Size, modified.Unix(), modified.Nanosecond(), e.Inode, e.Changed, tag)
		if e.Kind == tree.Link {
			text = escape(append(text, " link="...), e.Target)
		} else if e.Object != (Digest{}) {
			text = append(append(text, " contents="...), e.Object.path()...)
		}
		text = append(text, '\n')
	}
	return text
}

func escape(text []byte, name string) []byte {
	for _, c := range []byte(name) {
		if c <= ' ' || c > '~' || strings.IndexByte(`\#="`, c) >= 0 {
			text = fmt.Appendf(text, `\%03o`, c)
		} else {
			text = append(text, c)
		}
	}
	return text
}

func decode(text string) (Listing, error) {
	l := make(Listing, 0, strings.Count(text, "\n"))
	for line := range strings.Lines(text) {
		f := fields{rest: strings.TrimSuffix(line, "\n")}
		e := Entry{Name: f.text(strings.TrimPrefix(f.next("", ' '), "#")), Kind: tree.Kind(f.next("type=", ' '))}
		if e.Kind == "dir" {
			e.Kind = tree.Folder
		}
		e.Mode, e.UID, e.Links = uint32(f.number("mode=", ' ', 8)), uint32(f.number("uid=", ' ', 10)), uint32(f.number("nlink=", ' ', 10))
		e.Size = f.number("size=", ' ', 10)
		e.Modified = f.number("time=", '.', 10)*1e9 + f.number("", ' ', 10)
		inode, err := strconv.ParseUint(f.next("inode=", ' '), 10, 64)
		f.note(err)
		e.Inode, e.Changed = inode, f.number("tags=", ',', 10)
		if tag := f.next("", ' '); tag == sparseTag {
			e.Sparse = true
		} else {
			e.Omitted = Omission(tag)
		}
		if e.Kind == tree.Link {
			e.Target = f.text(f.next("link=", ' '))
		} else if f.rest != "" {
			var name [2 * sha256.Size]byte
			f.next("contents=objects", '/')
			folder := f.next("", '/')
			f.note(e.Object.UnmarshalText(append(append(name[:0], folder...), f.rest...)))
		}
		if f.err != nil {
			return nil, f.err
		}
		l = append(l, e)
	}
	return l, nil
}

// fields reads a line in the order in which encode writes it, and keeps the first error.
type fields struct {
	rest string
	err  error
}

func (f *fields) note(err error) {
	if f.err == nil {
		f.err = err
	}
}

func (f *fields) next(key string, end byte) (value string) {
	value, f.rest, _ = strings.Cut(f.rest, string(end))
	value, found := strings.CutPrefix(value, key)
	if !found {
		f.note(fmt.Errorf("%s is missing", key))
	}
	return value
}

func (f *fields) number(key string, end byte, base int) int64 {
	n, err := strconv.ParseInt(f.next(key, end), base, 64)
	f.note(err)
	return n
}

func (f *fields) text(escaped string) string {
	if !strings.Contains(escaped, `\`) {
		return escaped
	}
	text, err := strconv.Unquote(`"` + escaped + `"`)
	f.note(err)
	return text
}
