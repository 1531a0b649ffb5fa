package wire

import "strconv"

// Text is a string that crosses unchanged even if it is not UTF-8, as a file's
// name need not be. JSON would replace the odd bytes.
type Text string

// MarshalText implements encoding.TextMarshaler.
func (t Text) MarshalText() ([]byte, error) { return strconv.AppendQuote(nil, string(t)), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (t *Text) UnmarshalText(quoted []byte) error {
	text, err := strconv.Unquote(string(quoted))
	*t = Text(text)
	return err
}

// Strings converts between lists of strings and of Texts.
func Strings[To, From ~string](list []From) []To {
	converted := make([]To, len(list))
	for i, s := range list {
		converted[i] = To(s)
	}
	return converted
}
