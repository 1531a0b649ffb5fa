package child_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"agentuser/internal/sys/child"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/people"
	"agentuser/internal/sys/task"
)

const (
	// read returns the content of each path, or "absent".
	read child.Job[[]string, []string] = "read"
	// ask puts each question, with the job's file, and returns what came of it.
	ask child.Job[[]string, []string] = "ask"
)

func runRead(_ context.Context, _ *task.Call, paths []string) (contents []string, _ error) {
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if errors.Is(err, os.ErrNotExist) {
			data = []byte("absent")
		} else if err != nil {
			return nil, err
		}
		contents = append(contents, string(data))
	}
	return contents, nil
}

func runAsk(_ context.Context, call *task.Call, questions []string) (answers []string, _ error) {
	for _, question := range questions {
		var answer string
		file, err := call.Ask(question, &answer, call.Files[0])
		if err != nil {
			answer = err.Error() + ": " + hint.Of(err)
		} else if file != nil {
			data, _ := io.ReadAll(file) // the parent compares it
			answer = string(data)
		}
		answers = append(answers, answer)
	}
	return answers, nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAJailedJobSeesOnlyItsFolder(t *testing.T) {
	above := t.TempDir()
	jail := filepath.Join(above, "jail")
	must(t, os.Mkdir(jail, 0o755))
	must(t, os.WriteFile(filepath.Join(jail, "inside"), []byte("in"), 0o644))
	must(t, os.WriteFile(filepath.Join(above, "beside"), []byte("out"), 0o644))
	must(t, os.Symlink("/etc/passwd", filepath.Join(jail, "link")))
	fd, err := unix.OpenTree(unix.AT_FDCWD, jail, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	must(t, err)
	mount := os.NewFile(uintptr(fd), "jail")
	defer mount.Close()

	as := child.As(bob(t))
	as.Jailed = true
	got, err := read.Run(t.Context(), as, []string{"/inside", "inside", "../beside", "/etc/passwd", "link"}, child.Options{Files: []*os.File{mount}})
	if want := []string{"in", "in", "absent", "absent", "absent"}; !slices.Equal(got, want) {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestAConfinedJobNeverHasRootsAccessToFiles(t *testing.T) {
	as := child.Confined(bob(t))
	as.FilesOf = &people.User{Name: "root"}
	if got, err := read.Run(t.Context(), as, []string{"/etc/passwd"}, child.Options{}); err == nil || !strings.Contains(err.Error(), "refusing to confine") {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAForgottenIdentityIsNotRoots(t *testing.T) {
	if got, err := read.Run(t.Context(), child.Identity{}, []string{"/etc/passwd"}, child.Options{}); err == nil || !strings.Contains(err.Error(), "no identity") {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAJobsQuestionsGetAValueAFileOrAFailure(t *testing.T) {
	dir := t.TempDir()
	secret, shown := filepath.Join(dir, "secret"), filepath.Join(dir, "shown")
	must(t, os.WriteFile(secret, []byte("root's"), 0o600))
	must(t, os.WriteFile(shown, []byte("the job's"), 0o600))
	jobs, err := os.Open(shown)
	must(t, err)
	defer jobs.Close()

	var given *os.File
	got, err := ask.Run(t.Context(), child.As(bob(t)), []string{"file", "other", "value"}, child.Options{
		Files:    []*os.File{jobs},
		Progress: func(report json.RawMessage) { t.Errorf("the question %s came as progress", report) },
		Answer: func(question json.RawMessage, files []*os.File) (_ any, _ *os.File, err error) {
			switch string(question) {
			case `"file"`:
				given, err = os.Open(secret)
				return nil, given, err
			case `"value"`:
				data, err := io.ReadAll(files[0])
				return string(data), nil, err
			}
			return nil, nil, hint.Errorf("no").Next("Ask less.")
		},
	})
	if want := []string{"root's", "no: Ask less.", "the job's"}; !slices.Equal(got, want) {
		t.Fatalf("got %q, %v; want %q", got, err, want)
	}
	if err := given.Close(); !errors.Is(err, os.ErrClosed) {
		t.Errorf("the answer's file was left open: %v", err)
	}
}
