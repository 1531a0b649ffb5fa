package people

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"time"

	"agentuser/internal/sys/stamp"
)

// cacheTime is how long a change on a directory server can go unnoticed.
const cacheTime = 5 * time.Second

// Cache spares a busy service a process or two per lookup. A change to the local
// account files empties it at once. The zero value is ready for use.
type Cache struct {
	users  cached[User]
	groups cached[Group]
}

// ByUID is like the function of that name.
func (c *Cache) ByUID(ctx context.Context, uid uint32) (User, error) {
	return c.ByName(ctx, strconv.FormatUint(uint64(uid), 10))
}

// ByName is like the function of that name.
func (c *Cache) ByName(ctx context.Context, name string) (User, error) {
	return c.users.get(ctx, name, ByName)
}

// GroupByName is like the function of that name.
func (c *Cache) GroupByName(ctx context.Context, name string) (Group, error) {
	return c.groups.get(ctx, name, GroupByName)
}

// Person returns the user who has both the name and the uid. Either alone can be given out again.
func (c *Cache) Person(ctx context.Context, name string, uid uint32) (User, error) {
	user, err := c.ByUID(ctx, uid)
	if err == nil && user.Name != name {
		return User{}, fmt.Errorf("user %q: %w", name, ErrUnknown)
	}
	return user, err
}

// cached does not remember failures.
type cached[T any] struct {
	mu     sync.Mutex
	found  map[string]T
	stamp  Stamp
	expiry time.Time
}

func (c *cached[T]) get(ctx context.Context, name string, lookUp func(context.Context, string) (T, error)) (T, error) {
	stamp := StampFiles()
	c.mu.Lock()
	if stamp != c.stamp || time.Now().After(c.expiry) {
		c.found, c.stamp, c.expiry = map[string]T{}, stamp, time.Now().Add(cacheTime)
	}
	found := c.found // an answer that comes late goes into the map that it was asked for
	value, ok := found[name]
	c.mu.Unlock()
	if ok {
		return value, nil
	}
	value, err := lookUp(ctx, name)
	if err == nil {
		c.mu.Lock()
		found[name] = value
		c.mu.Unlock()
	}
	return value, err
}

// A Stamp changes when the local account files do.
type Stamp [4]string

// StampFiles returns the present Stamp.
func StampFiles() Stamp {
	return Stamp{stamp.Of("/etc/passwd"), stamp.Of("/etc/group"), stamp.Of("/etc/shadow"), stamp.Of("/etc/nsswitch.conf")}
}
