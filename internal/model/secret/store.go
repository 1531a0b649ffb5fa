package secret

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"agentuser/internal/sys/hint"
)

const (
	version           = 1
	placeholderPrefix = "agentuser-placeholder-"
)

// Store is one project's secrets, in memory. Root keeps its Bytes in one file,
// so that every change is atomic.
type Store struct{ c contents }

// contents is the format of that file.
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

// Open reads a store's file, which is called name. nil is a new store.
func Open(name string, data []byte) (*Store, error) {
	if data == nil {
		return &Store{contents{Version: version, Salt: rand.Text()}}, nil
	}
	var c contents
	err := json.Unmarshal(data, &c)
	if c.Version > version {
		return nil, hint.Errorf("%s has format %d, and this agentuser knows format %d", name, c.Version, version).
			Next("Install the newer agentuser again.")
	}
	if err != nil || c.Version != version { // err may quote the file
		return nil, hint.Errorf("%s is damaged", name).Next("Have root remove it, and set the project's secrets again.")
	}
	return &Store{c}, nil
}

// Bytes returns the content of the store's file.
func (s *Store) Bytes() ([]byte, error) {
	data, err := json.MarshalIndent(s.c, "", "  ")
	return append(data, '\n'), err
}

func (s *Store) certify() error {
	if err := s.c.Authority.certify(s.c.hosts()); err != nil {
		return fmt.Errorf("make certificates: %w", err)
	}
	return nil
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
func (s *Store) Set(secret Secret) (change Change, err error) {
	if secret, err = secret.canonical(); err != nil {
		return Change{}, err
	}
	if err := secret.Value.check(); err != nil {
		return Change{}, err
	}
	c := &s.c
	entry, old := stored{Secret: secret, Changed: time.Now().UTC()}, c.hosts()
	i, found := c.find(secret.Name)
	change = Change{Info: entry.info(), Added: !found}
	change.NewHosts = slices.DeleteFunc(slices.Clone(secret.Hosts), func(host string) bool { return slices.Contains(old, host) })
	switch {
	case found:
		c.Secrets[i] = entry
	case len(c.Secrets) >= MaxSecrets:
		return Change{}, hint.Errorf("a project can have at most %d secrets", MaxSecrets).Next("Remove one with: agentuser secret rm")
	default:
		c.Secrets = slices.Insert(c.Secrets, i, entry)
	}
	return change, s.certify()
}

// Remove deletes a secret.
func (s *Store) Remove(name string) error {
	if err := checkName(name); err != nil {
		return err
	}
	i, found := s.c.find(name)
	if !found {
		return hint.Errorf("there is no secret %s", name).Next("See the project's secrets with: agentuser secret list")
	}
	s.c.Secrets = slices.Delete(s.c.Secrets, i, i+1)
	return s.certify()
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
func (s *Store) List() []Info {
	infos := make([]Info, len(s.c.Secrets))
	for i, secret := range s.c.Secrets {
		infos[i] = secret.info()
	}
	return infos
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
func (s *Store) Keyring() Keyring {
	c := &s.c
	if len(c.Secrets) == 0 {
		return Keyring{}
	}
	k := Keyring{Certificates: c.Authority.Servers, Key: c.Authority.ServerKey}
	for _, secret := range c.Secrets {
		k.Swaps = append(k.Swaps, Swap{Secret: secret.Secret, Placeholder: c.placeholder(secret.Name)})
	}
	return k
}
