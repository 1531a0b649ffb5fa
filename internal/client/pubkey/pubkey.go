// Package pubkey reads SSH public keys as people hand them over: .pub and
// authorized_keys files, the output of `ssh-add -L`, PuTTY's export, and lines
// that an editor or a mail program has quoted, wrapped or re-encoded.
//
// Its errors never repeat the input, which may be a private key.
package pubkey

import (
	"crypto/rsa"
	"encoding/base64"
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"agentuser/internal/model/keys"
	"agentuser/internal/model/policy"
	"agentuser/internal/sys/hint"
)

const (
	// MaxSize is the most that Read takes.
	MaxSize = 64 << 10

	minRSABits = 2048
	// maxWrapped is how many lines one key may span: enough for 16384-bit RSA.
	maxWrapped = 48

	exportBegin = "---- BEGIN SSH2 PUBLIC KEY ----"
	exportEnd   = "---- END SSH2 PUBLIC KEY ----"
)

// Read returns every key in r, and at least one. name is for messages.
func Read(name string, r io.Reader) ([]keys.Key, error) {
	data, err := io.ReadAll(io.LimitReader(r, MaxSize+1))
	if err != nil {
		return nil, err
	}
	if len(data) > MaxSize {
		return nil, notAKey("%s is larger than 64 KiB, so it is not a public key", name)
	}
	text, err := policy.Text(name, data)
	if err != nil {
		return nil, err
	}
	if strings.Contains(text, "PRIVATE KEY--") || strings.Contains(text, "PRIVATE KEY --") || strings.Contains(text, "PuTTY-User-Key-File-") {
		return nil, notAKey("%s holds a private key, which should stay with you", name)
	}

	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = tidy(line)
	}
	var found []keys.Key
	for i := 0; i < len(lines); {
		if lines[i] == "" || lines[i][0] == '#' {
			i++
			continue
		}
		key, used, err := next(lines[i:])
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %w", name, i+1, err)
		}
		found, i = append(found, key), i+used
	}
	if len(found) == 0 {
		return nil, notAKey("%s holds no key", name)
	}
	return found, nil
}

func notAKey(format string, args ...any) error {
	return hint.Errorf(format, args...).Next("Give a public key, such as ~/.ssh/id_ed25519.pub. Make one with: ssh-keygen -t ed25519")
}

// tidy removes the quotes around a line, and makes all its spaces plain.
func tidy(line string) string {
	line = strings.Join(strings.Fields(line), " ")
	if strings.IndexAny(line, "\"'`“‘") == 0 {
		line = strings.Trim(line, "\"'`“”‘’")
	}
	return line
}

// next reads the key that starts on the first line, and counts the lines used.
func next(lines []string) (keys.Key, int, error) {
	lines = lines[:min(len(lines), maxWrapped)]
	if lines[0] == exportBegin {
		return nextExported(lines)
	}
	joined := ""
	for i, line := range lines {
		if joined += line; !strings.Contains(joined, " ") {
			joined += " " // wrapped right after the key's type
		}
		key, comment, options, _, err := ssh.ParseAuthorizedKey([]byte(joined))
		if err != nil {
			continue
		}
		if len(options) > 0 {
			return keys.Key{}, 0, hint.Errorf("there are options or other text before the key, and agentuser would not enforce them").
				Next("Start the line with the key's type, %s.", key.Type())
		}
		described, err := describe(key, comment)
		return described, i + 1, err
	}
	return keys.Key{}, 0, notAKey("this is not a whole SSH public key")
}

// nextExported reads the format of RFC 4716.
func nextExported(lines []string) (keys.Key, int, error) {
	end := slices.Index(lines, exportEnd)
	if end < 0 {
		return keys.Key{}, 0, notAKey("the key's last line is missing")
	}
	var body, comment string
	for line := range strings.Lines(strings.ReplaceAll(strings.Join(lines[1:end], "\n"), "\\\n", "")) {
		if tag, value, isHeader := strings.Cut(line, ":"); !isHeader {
			body += strings.TrimSpace(line)
		} else if strings.EqualFold(tag, "Comment") {
			comment = tidy(value)
		}
	}
	key, err := parseBase64(body)
	if err != nil {
		return keys.Key{}, 0, notAKey("this is not a whole SSH public key")
	}
	described, err := describe(key, comment)
	return described, end + 1, err
}

func parseBase64(encoded string) (ssh.PublicKey, error) {
	blob, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		return nil, err
	}
	return ssh.ParsePublicKey(blob)
}

// describe refuses a key that the gateway would not accept, or should not.
func describe(key ssh.PublicKey, comment string) (keys.Key, error) {
	if _, isCertificate := key.(*ssh.Certificate); isCertificate {
		return keys.Key{}, notAKey("this is a certificate, and agentuser takes only plain keys")
	}
	if key.Type() == ssh.InsecureKeyAlgoDSA { //nolint:staticcheck // named only to be refused
		return keys.Key{}, notAKey("DSA keys are too weak")
	}
	if standard, ok := key.(ssh.CryptoPublicKey); ok {
		if key, ok := standard.CryptoPublicKey().(*rsa.PublicKey); ok && key.N.BitLen() < minRSABits {
			return keys.Key{}, notAKey("this RSA key has %d bits, and at least %d are needed", key.N.BitLen(), minRSABits)
		}
	}
	return keys.Key{Fingerprint: ssh.FingerprintSHA256(key), Type: key.Type(), Comment: comment}, nil
}
