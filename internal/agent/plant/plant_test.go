package plant

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"agentuser/internal/model/seeding"
)

func TestPlantingOverwritesNothingAndStaysInTheHome(t *testing.T) {
	dir := t.TempDir()
	const script = `cd "$0"; mkdir home outside; printf mine >home/kept; ln -s ../outside home/out; ln -s ../outside/f home/dangling`
	if out, err := exec.CommandContext(t.Context(), "sh", "-ec", script, dir).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	home, err := os.OpenRoot(filepath.Join(dir, "home"))
	if err != nil {
		t.Fatal(err)
	}
	defer home.Close()
	var files []seeding.File
	for _, path := range []string{"kept", "out/f", "dangling", "../outside/f", "a/b/new"} {
		files = append(files, seeding.File{Path: path, Data: []byte("seed"), Executable: true})
	}
	if notes := plantAll(home, files); len(notes) != 2 {
		t.Errorf("the notes are %q", notes)
	}
	out, err := exec.CommandContext(t.Context(), "sh", "-c", `cd "$0"; grep -r . . | sort; test -x home/a/b/new`, dir).Output()
	if string(out) != "./home/a/b/new:seed\n./home/kept:mine\n" || err != nil {
		t.Errorf("got %q, %v", out, err)
	}
}
