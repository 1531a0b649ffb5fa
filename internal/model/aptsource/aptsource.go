// Package aptsource reads where a machine's apt gets its packages. The preset @apt
// is made from that, and so are the sources of a sandbox with sudo.
//
// It reads no auth.conf and no apt.conf, and what it returns holds no login.
// A proxy in apt.conf is neither used nor allowed, as it would lead to any host. Where that
// proxy is the only way out, the administrator must make it the filter's upstream proxy.
//
// A change to the sources reaches a project, and its running sessions, at its next login or change of policy.
package aptsource

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"unicode"

	"agentuser/internal/model/exposure"
	"agentuser/internal/sys/safetext"
	"agentuser/internal/sys/stamp"
	"agentuser/internal/sys/usertext"
)

const (
	mainList = "/etc/apt/sources.list"
	partsDir = "/etc/apt/sources.list.d"

	maxFileSize = 1 << 20
	maxFiles    = 1024
)

// Sources are those of a machine's that are enabled and lie on the web. A machine without apt has none.
type Sources struct {
	// Files are apt's lists of sources, and the lists of mirrors that those name. Each is in
	// the form that it had, with all of its options, but without comments and logins.
	Files []File
	// URLs are the addresses in Files. The scheme of each is http or https.
	URLs []*url.URL
	// Keyrings are the paths that Signed-By names.
	Keyrings []string
	// LeftOut says, in a clause each, which files and sources are missing above, and why.
	LeftOut []string
	// Stamps are those of all that was read.
	Stamps stamp.Files
}

// File is a file's content, and its absolute path on the machine.
type File struct{ Path, Text string }

// reader collects the Sources of the machine whose "/" is at root.
type reader struct {
	Sources
	root string
}

// Read reads the sources of the machine whose "/" is at root, with the caller's rights.
func Read(root string) Sources {
	r := &reader{Sources: Sources{Stamps: stamp.Files{}}, root: root}
	for _, path := range append([]string{mainList}, r.parts()...) {
		if filepath.Ext(path) == ".sources" {
			r.rewrite(path, r.stanzas)
		} else {
			r.rewrite(path, r.lines)
		}
	}
	slices.Sort(r.Keyrings)
	r.Keyrings = slices.Compact(r.Keyrings)
	return r.Sources
}

// partName matches the files of partsDir that apt reads.
var partName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^[\w:-][\w.:-]*\.(list|sources)$`)
})

func (r *reader) parts() (paths []string) {
	dir := filepath.Join(r.root, partsDir)
	r.Stamps.Add(dir)
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		r.leaveOut(partsDir, "it cannot be read")
	}
	for _, entry := range entries {
		if partName().MatchString(entry.Name()) {
			paths = append(paths, filepath.Join(partsDir, entry.Name()))
		}
	}
	return paths
}

// rewrite adds what clean makes of a file, unless that is nothing. It reads no file twice.
func (r *reader) rewrite(path string, clean func(path, text string) string) {
	source := filepath.Join(r.root, path)
	if _, seen := r.Stamps[source]; seen {
		return
	}
	if len(r.Stamps) > maxFiles {
		r.leaveOut(partsDir, fmt.Sprintf("only %d files are read", maxFiles))
		return
	}
	r.Stamps.Add(source)
	text, err := readText(source)
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case errors.Is(err, fs.ErrPermission):
		r.leaveOut(path, "not every user may read it")
	case err != nil:
		r.leaveOut(path, err.Error())
	default:
		if text = clean(path, text); text != "" {
			r.Files = append(r.Files, File{path, text})
		}
	}
}

func readText(path string) (string, error) {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return "", err
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() || info.Size() > maxFileSize {
		return "", fmt.Errorf("it is not a regular file of at most %d MiB", maxFileSize>>20)
	}
	data, err := io.ReadAll(usertext.NewReader(io.LimitReader(f, maxFileSize)))
	text := strings.ReplaceAll(string(data), "\r\n", "\n")
	if !strings.Contains(strings.TrimSuffix(text, "\n"), "\n") { // its lines may end in CR alone
		text = strings.ReplaceAll(text, "\r", "\n")
	}
	return text, err
}

// leaveOut never quotes a source, as one that is malformed may hold a password anywhere.
func (r *reader) leaveOut(place, why string) {
	if note := safetext.Line(place + ": " + why); !slices.Contains(r.LeftOut, note) {
		r.LeftOut = append(r.LeftOut, note)
	}
}

// source returns a source's URI without its login, or nothing if a sandbox cannot use it.
func (r *reader) source(place, uri string) string {
	scheme, rest, _ := strings.Cut(uri, ":")
	switch scheme {
	case "mirror+file", "mirror+copy":
		path := filepath.Join("/", rest)
		r.rewrite(path, r.mirrors)
		if !slices.ContainsFunc(r.Files, func(f File) bool { return f.Path == path }) {
			r.leaveOut(place, "its list of mirrors is missing, or has none on the web")
			return ""
		}
		return uri
	case "mirror", "mirror+http", "mirror+https":
		// The list is on the web, so only its own host is known.
		transport := strings.TrimPrefix(strings.TrimPrefix(scheme, "mirror"), "+")
		if transport == "" {
			transport = "http"
		}
		if list := r.web(place, transport+":"+rest); list != "" {
			return scheme + strings.TrimPrefix(list, transport)
		}
		return ""
	}
	return r.web(place, uri)
}

// web is like source, for the address of one server.
func (r *reader) web(place, uri string) string {
	scheme, rest, _ := strings.Cut(uri, "://")
	if scheme != "http" && scheme != "https" {
		r.leaveOut(place, "it is not fetched over http or https")
		return ""
	}
	// The rest stays as it is written, since apt replaces $(ARCH) in it.
	authority, _, _ := strings.Cut(rest, "/")
	uri = scheme + "://" + rest[strings.LastIndex(authority, "@")+1:]
	u, err := url.Parse(uri)
	switch {
	case err != nil || u.Hostname() == "":
		r.leaveOut(place, "its address is not valid")
	case strings.ContainsAny(uri, "@?") || exposure.HoldsSecret(u.Host+u.Path) || slices.ContainsFunc(strings.Split(u.Path, "/"), isToken):
		r.leaveOut(place, "its address seems to hold a token")
	default:
		r.URLs = append(r.URLs, u)
		return uri
	}
	return ""
}

var uuid = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
})

// isToken reports whether a segment of a path is a UUID, or is long and mixes both cases with
// digits.
func isToken(segment string) bool {
	const shortest = 12
	if uuid().MatchString(segment) {
		return true
	}
	has := func(kind func(rune) bool) bool { return strings.ContainsFunc(segment, kind) }
	return len(segment) >= shortest && has(unicode.IsUpper) && has(unicode.IsLower) && has(unicode.IsDigit) && !release().MatchString(segment)
}

// release matches the name of a distribution with its version, such as xUbuntu_24.04 or Debian_Testing_13.
var release = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(x?[A-Z][a-z]+[_-])+\d{1,2}(\.\d{1,2})*$`)
})

// signedBy notes the paths in a value of Signed-By, which may also hold fingerprints or a whole key.
func (r *reader) signedBy(value string) {
	if strings.Contains(value, "-----BEGIN") {
		return
	}
	for word := range strings.FieldsSeq(strings.ReplaceAll(value, ",", " ")) {
		if filepath.IsAbs(word) {
			r.Keyrings = append(r.Keyrings, filepath.Clean(word))
		}
	}
}
