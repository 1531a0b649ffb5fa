package people

import (
	"context"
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
	users  map[uint32]User
	stamp  filesStamp
	expiry time.Time
}

// ByUID is like the function of that name. Failures are not remembered.
func (c *Cache) ByUID(ctx context.Context, uid uint32) (User, error) {
	stamp := stampFiles()
	c.mu.Lock()
	if stamp != c.stamp || time.Now().After(c.expiry) {
		c.users, c.stamp, c.expiry = map[uint32]User{}, stamp, time.Now().Add(cacheTime)
	}
	users := c.users // an answer that comes late goes into the map that it was asked for
	user, ok := users[uid]
	c.mu.Unlock()
	if ok {
		return user, nil
	}

	user, err := ByUID(ctx, uid)
	if err == nil {
		c.mu.Lock()
		users[uid] = user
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
