package seed

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"agentuser/internal/model/preset"
	"agentuser/internal/sys/usertext"
)

// keepOnly rewrites a file of settings with the listed keys alone, and returns nil
// if it has none of them. Any other key may be a credential, or a command that
// makes no sense in a sandbox.
func keepOnly(settings preset.Settings, data []byte) ([]byte, error) {
	data, err := io.ReadAll(usertext.NewReader(bytes.NewReader(data)))
	if err != nil || len(bytes.TrimSpace(data)) == 0 {
		return nil, err
	}
	if before, _, found := bytes.Cut(data, []byte{0}); found {
		return nil, fmt.Errorf("line %d is not UTF-8 text, so save the file as UTF-8", 1+bytes.Count(before, []byte("\n")))
	}
	isTOML := path.Ext(settings.File) == ".toml"
	var all map[string]any
	if isTOML {
		err = toml.Unmarshal(data, &all)
	} else {
		err = json.Unmarshal(withoutComments(data), &all)
	}
	if err != nil {
		return nil, errors.New("its syntax is wrong") // the parser's own words may quote a key
	}
	kept := map[string]any{}
	for _, key := range settings.Keys {
		copyKey(kept, all, key)
	}
	switch {
	case len(kept) == 0:
		return nil, nil
	case isTOML:
		return toml.Marshal(kept)
	}
	data, err = json.MarshalIndent(kept, "", "  ")
	return append(data, '\n'), err
}

func copyKey(to, from map[string]any, key string) {
	name, rest, nested := strings.Cut(key, ".")
	if !nested {
		if value, ok := from[name]; ok {
			to[name] = value
		}
		return
	}
	inner, _ := from[name].(map[string]any)
	kept, ok := to[name].(map[string]any)
	if !ok {
		kept = map[string]any{}
	}
	if copyKey(kept, inner, rest); len(kept) > 0 {
		to[name] = kept
	}
}

// withoutComments drops the // and /* */ comments that Gemini CLI allows in its JSON.
func withoutComments(data []byte) []byte {
	var plain []byte
	for inString := false; len(data) > 0; {
		size := 1
		switch {
		case inString && data[0] == '\\':
			size = min(2, len(data))
		case data[0] == '"':
			inString = !inString
		case !inString && bytes.HasPrefix(data, []byte("//")):
			_, data, _ = bytes.Cut(data, []byte("\n"))
			continue
		case !inString && bytes.HasPrefix(data, []byte("/*")):
			_, data, _ = bytes.Cut(data[2:], []byte("*/"))
			continue
		}
		plain, data = append(plain, data[:size]...), data[size:]
	}
	return plain
}
