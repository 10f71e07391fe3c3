package redisstore

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/internal/groupcommit"
)

const (
	// conflictPatience is how long an update may keep losing to others.
	conflictPatience = 15 * time.Second
	// fairTries is how many races are run at once, before stepping aside.
	fairTries     = 3
	maxCachedKeys = 4096
	// clockLife is how long a reading of the server's clock is built on.
	clockLife = 5 * time.Second
	// minSpread is the least width of the range offered for the server's time.
	minSpread = 200 * time.Microsecond
	// afterlife is added to every expiry, so that none comes early.
	afterlife = time.Second
)

// A budget sends one name's updates to the server.
type budget struct {
	store        *Store
	name, prefix string
	id           string // in claims

	group groupcommit.Group

	// Only the goroutine that is sending uses the rest.
	revision string
	cache    map[string][]byte // records at revision, by their Redis key
	serverAt time.Time         // the server's time in the last reply
	heardAt  time.Time         // when that reply came
	spread   time.Duration
}

func newID() string { return strconv.FormatUint(rand.Uint64(), 36) }

// send decides on the cached state and offers the result, so an uncontended
// grant is one round trip. Anything else is decided on a fresh reading.
func (b *budget) send(ctx context.Context, batch []*groupcommit.Update) error {
	// A trip that is cut short leaves its outcome unknown. Timeouts bound it instead.
	ctx = context.WithoutCancel(ctx)
	keys := []string{b.prefix + rootSuffix}
	for _, u := range batch {
		if key := b.prefix + keyInfix + u.Key; u.Key != "" && !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	usable := time.Since(b.heardAt) < clockLife && !slices.ContainsFunc(keys, func(key string) bool {
		_, cached := b.cache[key]
		return !cached
	})
	start := time.Now()
	for tries := 0; ; tries++ {
		var p *proposal
		if usable {
			if p = b.propose(keys, batch); p == nil && tries > 0 {
				return nil
			}
		}
		if tries > 8 && time.Since(start) > conflictPatience {
			return fmt.Errorf("%w: %s: budget %q kept changing for %v", throttle.ErrUnavailable, b.store, b.name, conflictPatience)
		}
		sent := time.Now()
		// A busy caller nearer the server would win every race, so one that has
		// lost a few claims the next write, for as long as its next trip may take.
		var claim time.Duration
		if tries > fairTries && p == nil {
			claim = min(2*b.spread+5*time.Millisecond, time.Second)
		}
		r, err := b.swap(ctx, keys, p, claim)
		if err != nil {
			b.cache = nil
			return err
		}
		b.learn(keys, p, r, time.Since(sent))
		if r.saved {
			return nil
		}
		// After several lost races, step aside for longer each time, and read again.
		// In a crowd that leaves the server and the processors to a few, who then win.
		if usable = tries < fairTries || p == nil; !usable {
			time.Sleep(rand.N(time.Millisecond / 4 << min(tries, 11)))
		}
	}
}

// propose runs the batch's decisions in turn. It returns nil if none saves anything.
func (b *budget) propose(keys []string, batch []*groupcommit.Update) *proposal {
	// The server's clock has run at least this long, unless it is slower than ours.
	elapsed := time.Since(b.heardAt)
	p := &proposal{
		expected: b.revision, revision: newID(),
		earliest: b.serverAt.Add(elapsed - elapsed/2048).Truncate(time.Microsecond),
		records:  make([][]byte, len(keys)), lives: make([]time.Duration, len(keys)),
	}
	p.latest = b.serverAt.Add(elapsed + elapsed/2048 + b.spread)
	records := make([]throttle.Record, len(keys))
	for i, key := range keys {
		records[i].Data = b.cache[key]
	}
	tx := throttle.Tx{Now: p.earliest, Latest: p.latest, Root: records[0]}
	for _, u := range batch {
		key := &throttle.Record{}
		if u.Key != "" {
			key = &records[slices.Index(keys, b.prefix+keyInfix+u.Key)]
		}
		u.Apply(&tx, key)
	}
	records[0] = tx.Root
	for i, r := range records {
		if r.Save {
			p.records[i], p.lives[i] = r.Data, max(r.Expires.Sub(p.earliest), 0)+afterlife
		}
	}
	if p.records[0] == nil {
		return nil
	}
	return p
}

// learn brings the cache and the estimate of the server's clock up to date.
func (b *budget) learn(keys []string, p *proposal, r reply, trip time.Duration) {
	b.serverAt, b.heardAt = r.at, time.Now()
	if p != nil && r.revision == p.expected && r.at.After(p.latest) {
		b.spread = min(2*b.spread, time.Second)
	} else {
		b.spread -= b.spread / 8
	}
	b.spread = max(b.spread, minSpread+2*trip)

	// Other cached keys stay valid only while no one else has written.
	if b.cache == nil || len(b.cache) > maxCachedKeys || r.records != nil && (r.revision != b.revision || r.revision == "") {
		b.cache = map[string][]byte{}
	}
	if r.records != nil {
		b.revision = r.revision
		for i, key := range keys {
			b.cache[key] = r.records[i]
		}
		return
	}
	b.revision = p.revision
	for i, key := range keys {
		if p.records[i] != nil {
			b.cache[key] = p.records[i]
		}
	}
}
