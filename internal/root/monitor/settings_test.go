package monitor

import (
	"maps"
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestASavedFileRefreshesOnlyTheProjectsThatItConcerns(t *testing.T) {
	for file, want := range map[string]map[string]bool{
		"web.toml":     {"web": true, "api": false},
		"config.toml":  {"web": true, "api": true},
		"another.toml": {"web": false, "api": false},
	} {
		s := testServer(t.Context(), t)
		s.background, s.keepers.all = t.Context(), map[string]*followed{}
		for project := range want {
			s.keepers.all[project] = &followed{project: project}
			_, err := s.keepers.gate(t.Context(), project) // so that a refresh stays waiting
			must(t, err)
		}
		s.followPolicies(eventOfSaving(t, file))
		got := map[string]bool{}
		for project, k := range s.keepers.all {
			got[project] = k.refreshing.Load()
		}
		if !maps.Equal(got, want) {
			t.Errorf("%s refreshes %v, want %v", file, got, want)
		}
	}
}

// eventOfSaving returns a file that holds what inotify says of the save, and then ends.
func eventOfSaving(t *testing.T, name string) *os.File {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	must(t, err)
	inotify, dir := os.NewFile(uintptr(fd), "inotify"), t.TempDir()
	defer inotify.Close()
	_, err = unix.InotifyAddWatch(fd, dir, unix.IN_CLOSE_WRITE)
	must(t, err)
	must(t, os.WriteFile(filepath.Join(dir, name), nil, 0o600))
	must(t, inotify.SetReadDeadline(time.Now().Add(stuck)))
	event := make([]byte, 1024)
	n, err := inotify.Read(event)
	must(t, err)
	must(t, os.WriteFile(filepath.Join(dir, "event"), event[:n], 0o600))
	file, err := os.Open(filepath.Join(dir, "event"))
	must(t, err)
	t.Cleanup(func() { _ = file.Close() })
	return file
}
