package store

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"agentuser/internal/model/job"
	"agentuser/internal/model/record"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/people"
	"agentuser/internal/sys/stamp"
)

// maxSettings is more than any policy, configuration or store of secrets may
// hold. Reading no further leaves it to the helper to refuse a larger one.
const maxSettings = 1 << 20

// read returns nil for a file that is missing.
func read(path string) ([]byte, error) {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, hint.Errorf("%s is not a regular file", path).Next("Replace it with one.")
	}
	return io.ReadAll(io.LimitReader(f, maxSettings))
}

// Config returns the text of the admin's configuration.
func Config() ([]byte, error) { return read(layout.Config) }

// Settings returns a project's files as they are now.
func Settings(ctx context.Context, users *people.Cache, p *record.Project) (job.Stored, error) {
	s, rulesErr := Rules(p)
	secrets, secretsErr := read(layout.Secrets(p.Name))
	ownersSecrets, ownersErr := OwnersSecrets(p)
	owner, ownerErr := OwnerOf(ctx, users, p)
	s.Home, s.NoOwner, s.Secrets, s.OwnersSecrets = owner.Home, hint.Pack(ownerErr), secrets, ownersSecrets
	var seedErr error
	s.Seed, seedErr = seed(p)
	for _, path := range layout.MachineBundles() {
		if _, err := os.Stat(path); err == nil {
			s.Authorities, s.AuthoritiesStamp = path, stamp.Of(path)
			break
		}
	}
	s.Managed = map[string]string{}
	for _, dir := range layout.ManagedSettings() {
		paths, _ := filepath.Glob(dir + "/*") // the pattern is valid
		for _, path := range paths {
			s.Managed[path] = stamp.Of(path)
		}
	}
	return s, errors.Join(rulesErr, secretsErr, ownersErr, seedErr)
}

// OwnersSecrets returns the file of the secrets that serve all projects of p's
// owner. A project that has been taken from its owner has none.
func OwnersSecrets(p *record.Project) ([]byte, error) {
	if p.State == record.Transferring {
		return nil, nil
	}
	return read(layout.OwnersSecrets(p.OwnerUID, p.Owner))
}

// Rules returns just the configuration and a project's policy.
func Rules(p *record.Project) (job.Stored, error) {
	config, configErr := Config()
	policy, policyErr := read(layout.Policy(p.Name))
	return job.Stored{Project: p, Config: config, Policy: policy}, errors.Join(configErr, policyErr)
}
