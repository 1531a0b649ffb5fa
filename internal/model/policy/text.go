package policy

import (
	"bytes"
	"io"
	"os"
	"strings"
	"syscall"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"

	"agentuser/internal/sys/hint"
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
// mark, whichever of those, or of UTF-16, it was saved with.
func Text(name string, data []byte) (string, error) {
	if len(data) > MaxSize {
		return "", hint.Errorf("%s is larger than %s", name, FormatSize(MaxSize)).
			Next("Shorten it: one wildcard, range or folder can stand for many entries.")
	}
	// A file starts with an ASCII character, so a zero byte gives UTF-16 away even without the mark.
	if len(data) >= 2 && len(data)%2 == 0 && (data[0] == 0 || data[1] == 0 || data[0] >= 0xfe) {
		order := unicode.LittleEndian
		if data[0] == 0 {
			order = unicode.BigEndian
		}
		if decoded, err := unicode.UTF16(order, unicode.UseBOM).NewDecoder().Bytes(data); err == nil {
			data = decoded
		}
	}
	text := string(bytes.TrimLeft(data, "\ufeff"))
	text = strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\r", "\n")
	number := 0
	for line := range strings.Lines(text) {
		if number++; !utf8.ValidString(line) || strings.Contains(line, "\x00") {
			return "", hint.Errorf("%s:%d: this line is not UTF-8 text", name, number).Next("Save the file as UTF-8.")
		}
	}
	return text, nil
}
