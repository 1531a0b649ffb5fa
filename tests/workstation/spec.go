package workstation

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// A spec describes one workstation. The caller fills it in while it still has
// its own environment; the supervisor adds Scratch and Cgroups.
type spec struct {
	Self     string   // the program to run
	Args     []string // its arguments
	Env      []string // its whole environment
	Dir      string   // its working folder
	Product  string   // the binary to install, if any
	Overlays []string // real folders to show writable, parents first
	Keep     []string // real folders to show read-only wherever they lie
	GoCache  string
	Cache    string
	TempDir  string
	InScope  bool // the supervisor has a systemd scope to itself

	Scratch string
	Cgroups []cgroup
}

func describe(o Options, args []string) (*spec, error) {
	var env struct{ GOMOD, GOROOT, GOCACHE, GOMODCACHE string }
	out, err := exec.Command("go", "env", "-json", "GOMOD", "GOROOT", "GOCACHE", "GOMODCACHE").Output()
	if err != nil {
		return nil, fmt.Errorf("go env: %w", err)
	}
	if err := json.Unmarshal(out, &env); err != nil {
		return nil, fmt.Errorf("go env: %w", err)
	}
	if filepath.Base(env.GOMOD) != "go.mod" {
		return nil, fmt.Errorf("run this in the checkout: GOMOD is %q", env.GOMOD)
	}
	checkout := filepath.Dir(env.GOMOD)
	s := &spec{
		Args:     args,
		Overlays: []string{"/etc", "/opt", "/usr/local", "/var"},
		Keep:     []string{checkout, env.GOMODCACHE, env.GOROOT},
		GoCache:  env.GOCACHE,
		TempDir:  os.TempDir(),
		InScope:  needsScope(),
		Env: append(inheritedEnv(),
			"PATH="+Path+":"+filepath.Join(env.GOROOT, "bin"),
			"HOME=/root", "USER=root", "LOGNAME=root", "SHELL=/bin/bash", "LANG=C.UTF-8",
			"GOCACHE="+env.GOCACHE, "GOMODCACHE="+env.GOMODCACHE,
			"GOPROXY=off", "GOTOOLCHAIN=local", "GOFLAGS=-buildvcs=false",
			"CHECKOUT="+checkout),
	}
	s.Env = append(s.Env, o.Env...)
	if o.WritableUsr {
		s.Overlays = append([]string{"/usr"}, s.Overlays...)
	}
	if s.Self, err = os.Executable(); err != nil {
		return nil, err
	}
	if s.Dir, err = os.Getwd(); err != nil {
		return nil, err
	}
	return s, s.fetch(o, checkout)
}

// fetch does the work that needs the real machine's network and build cache.
// A workstation inside another takes what the outer one was given.
func (s *spec) fetch(o Options, checkout string) error {
	if o.Product {
		s.Product = filepath.Join(checkout, "bin", "test", "agentuser")
	}
	if Inside() {
		s.Cache = Cache
		return nil
	}
	caches, err := os.UserCacheDir()
	if err != nil {
		return err
	}
	s.Cache = filepath.Join(caches, filepath.Base(Cache))
	if err := os.MkdirAll(s.Cache, 0o755); err != nil {
		return err
	}
	needs := slices.Clone(o.Needs)
	if o.Product {
		needs = append(needs, "release")
	}
	if len(needs) > 0 {
		if err := runIn(checkout, filepath.Join(checkout, "scripts", "deps"), needs...); err != nil {
			return err
		}
	}
	if !o.Product {
		return nil
	}
	return runIn(checkout, "env", "CGO_ENABLED=0", "go", "build", "-o", s.Product, "./cmd/agentuser")
}

// inheritedEnv is all that a workstation learns of the caller's environment.
func inheritedEnv() []string {
	var env []string
	for _, pair := range os.Environ() {
		name, _, _ := strings.Cut(pair, "=")
		if name == "TERM" || name == "CI" || name == "GORACE" || strings.HasPrefix(name, "AGENTUSER_TEST_") {
			env = append(env, pair)
		}
	}
	return env
}

// Checkout returns the root of the source tree. It is valid on a workstation only.
func Checkout() string { return os.Getenv("CHECKOUT") }

// command prepares a stage. The spec is encoded so that the programs in prefix
// find nothing in it to expand.
func (s *spec) command(stage string, prefix ...string) (*exec.Cmd, error) {
	encoded, err := json.Marshal(s)
	if err != nil {
		return nil, err
	}
	argv := slices.Concat(prefix, []string{s.Self, stageFlag, stage, base64.StdEncoding.EncodeToString(encoded)})
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env = []string{"PATH=" + Path, "GORACE=atexit_sleep_ms=0"}
	return cmd, cmd.Err
}

func runIn(dir, name string, args ...string) error {
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, os.Stderr, os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w", cmd, err)
	}
	return nil
}

func replaceProcess(cmd *exec.Cmd) error {
	return fmt.Errorf("exec %s: %w", cmd.Path, syscall.Exec(cmd.Path, cmd.Args, cmd.Environ()))
}
