package change

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"math"
	"os"

	"agentuser/internal/sys/tree"
)

// Files is one side of a comparison. A *tree.Dir is one.
type Files interface {
	Read(path string) (*os.File, error)
}

// Digest returns the SHA-256 of a file.
func Digest(files Files, path Path) (string, error) {
	f, err := files.Read(string(path))
	if err != nil {
		return "", fmt.Errorf("read %q: %w", path, err)
	}
	defer f.Close()
	return DigestOf(f)
}

// DigestOf is Digest for an open file.
func DigestOf(f *os.File) (string, error) {
	info, err := tree.StatFile(f)
	if err != nil {
		return "", err
	}
	hash := sha256.New()
	_, err = io.CopyBuffer(hash, io.NewSectionReader(f, 0, math.MaxInt64), make([]byte, min(info.Size+1, 64<<10)))
	return hex.EncodeToString(hash.Sum(nil)), err
}

// ReadStart returns up to limit bytes of a file.
func ReadStart(files Files, path Path, limit int64) ([]byte, error) {
	f, err := files.Read(string(path))
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, limit))
}
