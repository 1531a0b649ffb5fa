package atomicfile

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestWriteIgnoresUmaskAndLeavesNoTemporaryFile(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o077))
	dir := t.TempDir()
	path := filepath.Join(dir, "file")
	for _, content := range []string{"old content", "new"} {
		if err := Write(path, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if data, _ := os.ReadFile(path); string(data) != "new" {
		t.Errorf("content is %q", data)
	}
	if info, _ := os.Stat(path); info.Mode() != 0o644 {
		t.Errorf("mode is %v", info.Mode())
	}

	if err := os.MkdirAll(filepath.Join(dir, "folder", "full"), 0o700); err != nil {
		t.Fatal(err)
	}
	if Write(filepath.Join(dir, "folder"), nil, 0o644) == nil {
		t.Error("replaced a folder")
	}
	if entries, _ := os.ReadDir(dir); len(entries) != 2 {
		t.Errorf("left behind: %v", entries)
	}
}
