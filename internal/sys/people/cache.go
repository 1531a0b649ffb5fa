package people

import (
	"context"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// cacheTime is how long a change on a directory server can go unnoticed.
const cacheTime = 10 * time.Second

// Cache spares a busy service two processes per lookup. A change to the local
// account files empties it at once. The zero value is ready for use.
type Cache struct {
	mu     sync.Mutex
	users  map[string]User
	stamp  filesStamp
	expiry time.Time
}

// ByUID is like the function of that name.
func (c *Cache) ByUID(ctx context.Context, uid uint32) (User, error) {
	return c.ByName(ctx, strconv.FormatUint(uint64(uid), 10))
}

// ByName is like the function of that name. Failures are not remembered.
func (c *Cache) ByName(ctx context.Context, name string) (User, error) {
	stamp := stampFiles()
	c.mu.Lock()
	if stamp != c.stamp || time.Now().After(c.expiry) {
		c.users, c.stamp, c.expiry = map[string]User{}, stamp, time.Now().Add(cacheTime)
	}
	users := c.users // an answer that comes late goes into the map that it was asked for
	user, ok := users[name]
	c.mu.Unlock()
	if ok {
		return user, nil
	}

	user, err := ByName(ctx, name)
	if err == nil {
		c.mu.Lock()
		users[name] = user
		c.mu.Unlock()
	}
	return user, err
}

type filesStamp [3]struct {
	inode   uint64
	changed unix.Timespec
}

func stampFiles() (stamp filesStamp) {
	for i, path := range [...]string{"/etc/passwd", "/etc/group", "/etc/nsswitch.conf"} {
		var st unix.Stat_t
		if unix.Stat(path, &st) == nil {
			stamp[i].inode, stamp[i].changed = st.Ino, st.Ctim
		}
	}
	return stamp
}
