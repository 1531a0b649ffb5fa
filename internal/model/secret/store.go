package secret

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"agentuser/internal/sys/atomicfile"
	"agentuser/internal/sys/hint"
)

const (
	version           = 1
	placeholderPrefix = "agentuser-placeholder-"
)

// Store holds one project's secrets, in a folder that only root can reach.
// Removing the folder removes them all. Several processes may use it at once.
type Store struct {
	dir string
	// systemBundles are the places where distributions keep their authorities.
	systemBundles []string
}

// NewStore returns the store in dir, which the first Set creates.
func NewStore(dir string) Store {
	return Store{dir: dir, systemBundles: []string{
		"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem",
	}}
}

// contents is the store's one file, so that every change is atomic.
type contents struct {
	Version   int       `json:"version"`
	Salt      string    `json:"salt"`
	Secrets   []stored  `json:"secrets"` // by name
	Authority authority `json:"authority"`
}

type stored struct {
	Secret
	Changed time.Time `json:"changed"`
}

// placeholder owes nothing to the value. It stays the same when the secret is
// replaced, or removed and set again, so that running programs carry on.
func (c *contents) placeholder(name string) string {
	sum := sha256.Sum256([]byte(c.Salt + name))
	return fmt.Sprintf("%s%x", placeholderPrefix, sum[:16])
}

func (c *contents) hosts() []string {
	var hosts []string
	for _, s := range c.Secrets {
		hosts = append(hosts, s.Hosts...)
	}
	slices.Sort(hosts)
	return slices.Compact(hosts)
}

func (c *contents) find(name string) (int, bool) {
	return slices.BinarySearchFunc(c.Secrets, name, func(s stored, name string) int { return strings.Compare(s.Name, name) })
}

func (s Store) path() string { return filepath.Join(s.dir, "secrets.json") }

func (s Store) load() (*contents, error) {
	data, err := os.ReadFile(s.path())
	if errors.Is(err, fs.ErrNotExist) {
		return &contents{Version: version, Salt: rand.Text()}, nil
	} else if err != nil {
		return nil, err
	}
	var c contents
	err = json.Unmarshal(data, &c)
	if c.Version > version {
		return nil, hint.Errorf("%s has format %d, and this agentuser knows format %d", s.path(), c.Version, version).
			Next("Install the newer agentuser again.")
	}
	if err != nil || c.Version != version { // err may quote the file
		return nil, hint.Errorf("%s is damaged", s.path()).Next("Have root remove it, and set the project's secrets again.")
	}
	return &c, nil
}

// locked calls f with the contents, while nobody else changes the folder.
func (s Store) locked(f func(*contents) error) error {
	dir, err := os.Open(s.dir)
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := unix.Flock(int(dir.Fd()), unix.LOCK_EX); err != nil {
		return &fs.PathError{Op: "lock", Path: s.dir, Err: err}
	}
	c, err := s.load()
	if err != nil {
		return err
	}
	return f(c)
}

// save stores c and updates the trust folder. If it is interrupted between
// the two, the next Sandbox finishes the job.
func (s Store) save(c *contents) error {
	if err := c.Authority.certify(c.hosts()); err != nil {
		return fmt.Errorf("make certificates: %w", err)
	}
	if err := atomicfile.WriteJSON(s.path(), c, 0o600); err != nil {
		return err
	}
	return s.publish(c)
}

// Change is what Set did.
type Change struct {
	Info
	// Added says that the name is new, so running sessions lack the variable.
	Added bool
	// NewHosts had no secret before. Programs that are already running do not
	// trust our certificates for them.
	NewHosts []string
}

// Set adds or replaces a secret.
func (s Store) Set(secret Secret) (change Change, err error) {
	if secret, err = secret.canonical(); err != nil {
		return Change{}, err
	}
	if err := secret.Value.check(); err != nil {
		return Change{}, err
	}
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return Change{}, err
	}
	err = s.locked(func(c *contents) error {
		entry, old := stored{Secret: secret, Changed: time.Now().UTC()}, c.hosts()
		i, found := c.find(secret.Name)
		change = Change{Info: entry.info(), Added: !found}
		change.NewHosts = slices.DeleteFunc(slices.Clone(secret.Hosts), func(host string) bool { return slices.Contains(old, host) })
		switch {
		case found:
			c.Secrets[i] = entry
		case len(c.Secrets) >= MaxSecrets:
			return hint.Errorf("a project can have at most %d secrets", MaxSecrets).Next("Remove one with: agentuser secret rm")
		default:
			c.Secrets = slices.Insert(c.Secrets, i, entry)
		}
		return s.save(c)
	})
	return change, err
}

// Remove deletes a secret.
func (s Store) Remove(name string) error {
	if err := checkName(name); err != nil {
		return err
	}
	missing := hint.Errorf("there is no secret %s", name).Next("See the project's secrets with: agentuser secret list")
	if _, err := os.Stat(s.dir); errors.Is(err, fs.ErrNotExist) {
		return missing
	}
	return s.locked(func(c *contents) error {
		i, found := c.find(name)
		if !found {
			return missing
		}
		c.Secrets = slices.Delete(c.Secrets, i, i+1)
		return s.save(c)
	})
}

// Info is all that may be shown of a secret.
type Info struct {
	Name    string    `json:"name"`
	Hosts   []string  `json:"hosts"`
	Header  string    `json:"header,omitempty"`
	Changed time.Time `json:"changed"`
}

func (s stored) info() Info {
	return Info{Name: s.Name, Hosts: s.Hosts, Header: s.Header, Changed: s.Changed}
}

// List describes the secrets, by name.
func (s Store) List() ([]Info, error) {
	c, err := s.load()
	if err != nil {
		return nil, err
	}
	infos := make([]Info, len(c.Secrets))
	for i, secret := range c.Secrets {
		infos[i] = secret.info()
	}
	return infos, nil
}

// Keyring is what the filter needs for one project. The zero value has no secrets.
type Keyring struct {
	Swaps []Swap `json:"swaps,omitempty"`
	// Certificates has one for each "name:port", in DER, all for Key.
	Certificates map[string][]byte `json:"certificates,omitempty"`
	Key          []byte            `json:"key,omitempty"` // PKCS #8
}

// Swap is a secret and the text that stands for it in the sandbox.
type Swap struct {
	Secret
	Placeholder string `json:"placeholder"`
}

// Hosts returns every "name:port" that has a secret, and is allowed by that fact.
func (k Keyring) Hosts() []string { return slices.Sorted(maps.Keys(k.Certificates)) }

// Keyring returns the values, for the filter alone.
func (s Store) Keyring() (Keyring, error) {
	c, err := s.load()
	if err != nil || len(c.Secrets) == 0 {
		return Keyring{}, err
	}
	k := Keyring{Certificates: c.Authority.Servers, Key: c.Authority.ServerKey}
	for _, secret := range c.Secrets {
		k.Swaps = append(k.Swaps, Swap{Secret: secret.Secret, Placeholder: c.placeholder(secret.Name)})
	}
	return k, nil
}
