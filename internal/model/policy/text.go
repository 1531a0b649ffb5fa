package policy

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"unicode/utf8"

	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/usertext"
)

// readFile reads no more than is needed to tell that a file is too large.
func readFile(path string) ([]byte, error) {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, hint.Errorf("%s is not a regular file", path).Next("Replace it with a TOML file.")
	}
	return io.ReadAll(io.LimitReader(f, MaxSize+1))
}

// Text returns a file's content as UTF-8 with plain line feeds and no byte order
// mark. The file must be UTF-8, or UTF-16 with the mark.
func Text(name string, data []byte) (string, error) {
	if len(data) > MaxSize {
		return "", hint.Errorf("%s is larger than %s", name, FormatSize(MaxSize)).
			Next("Shorten it: one wildcard, range or folder can stand for many entries.")
	}
	data, err := io.ReadAll(usertext.NewReader(bytes.NewReader(data)))
	if err != nil {
		return "", fmt.Errorf("%s: %w", name, err)
	}
	text := strings.ReplaceAll(strings.ReplaceAll(string(data), "\r\n", "\n"), "\r", "\n")
	number := 0
	for line := range strings.Lines(text) {
		if number++; !utf8.ValidString(line) || strings.Contains(line, "\x00") {
			return "", hint.Errorf("%s:%d: this line is not UTF-8 text", name, number).
				Next("Save the file as UTF-8. UTF-16 is read only if it starts with a byte order mark.")
		}
	}
	return text, nil
}
