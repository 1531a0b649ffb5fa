package writer

import (
	"errors"
	"os"
	"slices"
	"testing"

	"agentuser/internal/sys/tree"
)

func TestASpareThatMayBeTheOwnersIsKept(t *testing.T) {
	t.Chdir(t.TempDir())
	project, err := tree.OpenPath(".")
	if err != nil {
		t.Fatal(err)
	}
	defer project.Close()
	// leave is a kill just after a file was moved to its spare.
	leave := func(content ...string) string {
		writeErr := os.WriteFile("f", []byte("planned"), 0o600)
		was, err := project.Stat("f")
		for _, text := range content {
			err = errors.Join(err, os.WriteFile("f", []byte(text), 0o600))
		}
		spare := spareFor(was)
		if err := errors.Join(writeErr, err, os.Rename("f", spare)); err != nil {
			t.Fatal(err)
		}
		return spare
	}
	leave()
	want := []string{leave("saved in that instant")}
	kept, err := (&Files{project: project}).sweep()
	left, _ := project.Names()
	if err != nil || !slices.Equal(kept, want) || !slices.Equal(left, want) {
		t.Errorf("kept %q and left %q, want %q: %v", kept, left, want, err)
	}
}
