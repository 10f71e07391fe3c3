package redisstore

import (
	"context"
	"fmt"
	"time"

	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/internal/chance"
)

const (
	// stuckTimeout is how long writes may keep failing while nobody else writes.
	stuckTimeout = 15 * time.Second
	// After fairTries lost races, a process claims the next write, and backs off.
	fairTries     = 3
	maxBackOff    = 2 * time.Second
	maxCachedKeys = 4096
)

// A budget is this process's copy of one name's records.
type budget struct {
	store        *Store
	name, prefix string
	id           int64 // in claims
	// busy holds a token during a transaction, which has the rest to itself.
	busy  chan struct{}
	root  record
	keys  map[string]*record
	clock clock
}

func newBudget(s *Store, name string) *budget {
	prefix := prefixOf(name)
	return &budget{
		store: s, name: name, prefix: prefix, id: newID(), busy: make(chan struct{}, 1),
		root: record{key: prefix + rootSuffix}, keys: map[string]*record{},
	}
}

// update decides on the copies and offers the result, so a grant takes one trip, however
// many others are spending. Each reply brings the copies up to date for another try.
func (b *budget) update(ctx context.Context, keys []string, decide func(*throttle.Tx) error) error {
	records, lostRaces, changedAt := b.recordsOf(keys), 0, time.Now()
	for read := false; ; read = true {
		var p *proposal
		if b.clock.usable() {
			var err error
			p, err = b.propose(records, decide)
			if err != nil || !p.Root.Save {
				if read && err != nil {
					return err
				}
				if read || err == nil && p.Advisory && b.clock.distant() && p.restsOnRecent(records) {
					p.accept(records)
					return nil
				}
				p = nil
			}
		}
		changed := b.root.changed
		saved, err := b.offer(ctx, records, p, lostRaces)
		if saved || err != nil {
			return err
		}
		if p != nil {
			lostRaces++
		}
		if b.root.changed != changed {
			changedAt = time.Now()
		} else if time.Since(changedAt) > stuckTimeout {
			return fmt.Errorf("%w: %s: budget %q took no write for %v", throttle.ErrUnavailable, b.store, b.name, stuckTimeout)
		}
		claimed := b.root.claimant == b.id && b.root.claimedUntil > b.root.seenAt.UnixMicro()
		if extra := lostRaces - fairTries; extra > 1 && !claimed {
			// When many callers back off, the few that do not can win their races.
			time.Sleep(chance.Below(min(b.clock.trip/8<<min(extra, 16), maxBackOff) + 1))
		}
	}
}

// offer makes one trip, which saves the proposal if there is one and it still holds.
func (b *budget) offer(ctx context.Context, records []*record, p *proposal, lostRaces int) (saved bool, err error) {
	// A busy caller nearer the server would win every race, so one that has lost
	// a few claims the next write, for as long as its next trip may take.
	var claim time.Duration
	if p != nil && lostRaces >= fairTries {
		claim = min(b.clock.spread+5*time.Millisecond, time.Second)
	}
	sent := time.Now()
	reply, err := b.run(ctx, records, p, claim)
	if err != nil {
		return false, err
	}
	at, saved := time.UnixMicro(reply.number()), reply.number() == 1
	b.clock.hear(at, sent, p != nil && at.After(p.Latest))
	if saved {
		p.accept(records)
	}
	for i, r := range records {
		if err := r.learn(&reply, at, &b.root); err != nil {
			return false, fmt.Errorf("budget %q: %w", b.name, err)
		}
		// A cluster client resends after a lost reply, and then meets its own version.
		saved = saved || p != nil && r.version != 0 && r.version == p.versions[i]
	}
	if saved && p.Removed {
		_ = b.dropKeys(ctx) // the budget is gone either way
	}
	return saved, nil
}

// recordsOf returns the copies that a transaction needs, root first.
func (b *budget) recordsOf(keys []string) []*record {
	for key := range b.keys {
		if len(b.keys) <= maxCachedKeys {
			break
		}
		delete(b.keys, key)
	}
	records := []*record{&b.root}
	for _, key := range keys {
		if b.keys[key] == nil {
			b.keys[key] = &record{key: b.prefix + keyInfix + key}
		}
		records = append(records, b.keys[key])
	}
	return records
}
