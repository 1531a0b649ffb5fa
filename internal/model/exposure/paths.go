package exposure

import (
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"agentuser/internal/sys/pathinfo"
)

// IsSystem reports whether every sandbox has path anyway.
func IsSystem(path string) bool {
	return pathinfo.WithinAny(path, "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32")
}

// VersionOf reads a name such as 3.12.1, v22.1.0 or 2.1.0-beta, and returns nil for any other.
func VersionOf(name string) (numbers []int) {
	name, _, _ = strings.Cut(strings.TrimPrefix(name, "v"), "-")
	for part := range strings.SplitSeq(name, ".") {
		n, err := strconv.Atoi(part)
		if err != nil {
			return nil
		}
		numbers = append(numbers, n)
	}
	if len(numbers) < 2 {
		return nil
	}
	return numbers
}

// CutVersion splits a path around its first part that is a version.
func CutVersion(path string) (before, after string, found bool) {
	parts := strings.Split(path, "/")
	i := slices.IndexFunc(parts, func(part string) bool { return VersionOf(part) != nil })
	if i < 2 {
		return "", "", false
	}
	return strings.Join(parts[:i], "/"), strings.Join(parts[i+1:], "/"), true
}

// IsPlain reports whether text is one short line of UTF-8.
func IsPlain(text string) bool {
	return len(text) <= 1024 && utf8.ValidString(text) && !strings.ContainsFunc(text, unicode.IsControl)
}
