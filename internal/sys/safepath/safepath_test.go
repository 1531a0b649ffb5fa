package safepath

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
)

func TestResolve(t *testing.T) {
	top, _ := filepath.EvalSymlinks(t.TempDir())
	at := func(name string) string { return filepath.Join(top, name) }
	err := errors.Join(
		os.MkdirAll(at("store/v2/bin"), 0o755), os.Mkdir(at("project"), 0o755),
		os.Symlink("v2", at("store/current")), os.Symlink("project/../store/current", at("tool")),
		os.Symlink(at("store"), at("project/planted")), os.Symlink("project/planted", at("indirect")),
		os.Symlink("loop", at("loop")),
	)
	if err != nil {
		t.Fatal(err)
	}
	inProject := func(link string) bool { return Within(link, at("project")) }

	f, links, err := Resolve(at("tool/bin"), inProject)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	want := []Link{{at("store/current"), at("store/v2")}, {at("tool"), at("store/v2")}}
	if f.Name() != at("store/v2/bin") || !slices.Equal(links, want) {
		t.Errorf("got %s by %v", f.Name(), links)
	}

	for path, want := range map[string]error{
		"project/planted/v2": ErrAgentControlled, "indirect": ErrAgentControlled, "loop": syscall.ELOOP, "tool/none": os.ErrNotExist,
	} {
		if _, _, err := Resolve(at(path), inProject); !errors.Is(err, want) {
			t.Errorf("%s: %v, want %v", path, err, want)
		}
	}
	if _, err := OpenExact(at("tool/bin")); !errors.Is(err, syscall.ELOOP) {
		t.Errorf("OpenExact through a link: %v", err)
	}
}

func TestWithin(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"/a/b", "/a"}: true, {"/a", "/a"}: true, {"/a", "/"}: true, {"/ab", "/a"}: false, {"/a", "/a/b"}: false,
	} {
		if Within(pair[0], pair[1]) != want {
			t.Errorf("Within%v is not %v", pair, want)
		}
	}
}
