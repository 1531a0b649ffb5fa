package secret

import (
	"crypto/sha1" //nolint:gosec // the format's checksum; nothing relies on its strength
	"encoding/binary"
	"encoding/pem"
	"slices"
	"strconv"
)

// javaKeyStore converts PEM certificates to the JKS format, as Java reads no
// PEM bundle. Its password is Java's default, "changeit".
func javaKeyStore(bundle []byte) []byte {
	const magic, format, trustedCertificate = 0xfeedfeed, 2, 2
	number := func(b []byte, n int) []byte { return binary.BigEndian.AppendUint32(b, uint32(n)) }
	text := func(b []byte, s string) []byte { return append(binary.BigEndian.AppendUint16(b, uint16(len(s))), s...) }

	var entries []byte
	count := 0
	for block, rest := pem.Decode(bundle); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			continue
		}
		count++
		entries = text(number(entries, trustedCertificate), "authority-"+strconv.Itoa(count))
		entries = binary.BigEndian.AppendUint64(entries, 0) // when it was added
		entries = append(number(text(entries, "X.509"), len(block.Bytes)), block.Bytes...)
	}
	store := append(number(number(binary.BigEndian.AppendUint32(nil, magic), format), count), entries...)

	var password []byte // in UTF-16
	for _, letter := range []byte("changeit") {
		password = append(password, 0, letter)
	}
	sum := sha1.Sum(slices.Concat(password, []byte("Mighty Aphrodite"), store)) //nolint:gosec // see the import
	return append(store, sum[:]...)
}
