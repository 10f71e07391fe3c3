package redisstore

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"time"

	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/internal/factlog"
	"github.com/thr/thr/throttle/internal/groupcommit"
)

const (
	// stuckTimeout is how long writes may keep failing while nobody else writes.
	stuckTimeout = 15 * time.Second
	// After fairTries lost races, a process claims the next write, and backs off.
	fairTries     = 3
	maxBackOff    = 2 * time.Second
	maxCachedKeys = 4096
	// A process that has sent updates together within gatherMemory, over a trip of
	// minGatherTrip or more, waits gatherTime for each batch to fill.
	gatherMemory, minGatherTrip, gatherTime = 5 * time.Second, 10 * time.Millisecond, 500 * time.Microsecond
)

// A budget sends one name's updates to the server.
type budget struct {
	store               *Store
	name, prefix, index string
	id                  int64 // in claims

	group groupcommit.Group

	// Only the goroutine that is sending uses the rest.
	root   record
	keys   map[string]*record
	folder throttle.Folder
	clock  clock
	// These are memory that each trip uses again.
	buffer   []byte
	reply    reply
	proposal proposal
	// lostRaces counts the proposals that have failed in a row.
	lostRaces int
	// replaced means that the last one met another version of a record.
	replaced   bool
	stuckSince time.Time
	sharedAt   time.Time // when a batch last held several updates
}

func newBudget(s *Store, name string) *budget {
	prefix := prefixOf(name)
	b := &budget{
		store: s, name: name, prefix: prefix, index: prefix + indexSuffix, id: newID(),
		root: record{key: prefix + rootSuffix}, keys: map[string]*record{},
	}
	b.group.Send = func(ctx context.Context, batch []*groupcommit.Update) {
		// A trip that is cut short leaves its outcome unknown. Timeouts bound it instead.
		if err := b.send(context.WithoutCancel(ctx), batch); err != nil {
			b.lostRaces, b.stuckSince = 0, time.Time{}
			groupcommit.Fail(batch, err)
		}
	}
	b.group.Gather = func() {
		// An update that just misses a batch waits a whole trip, so a brief pause pays.
		if b.clock.shortest >= minGatherTrip && time.Since(b.sharedAt) < gatherMemory {
			time.Sleep(gatherTime)
		}
	}
	return b
}

// send makes one trip. It decides on this process's copies and offers the
// result, so a grant takes no more than that, however many others are spending.
func (b *budget) send(ctx context.Context, batch []*groupcommit.Update) error {
	if !b.stuckSince.IsZero() && time.Since(b.stuckSince) > stuckTimeout {
		return fmt.Errorf("%w: %s: budget %q took no write for %v", throttle.ErrUnavailable, b.store, b.name, stuckTimeout)
	}
	claimed := b.root.claimant == b.id && b.root.claimedUntil > b.root.seenAt.UnixMicro()
	if extra := b.lostRaces - fairTries; extra > 1 && !claimed {
		// In a crowd this leaves the server and the processors to a few, who then win.
		time.Sleep(rand.N(min(b.clock.trip/8<<min(extra, 16), maxBackOff) + 1))
	}
	if len(batch) > 1 {
		b.sharedAt = time.Now()
	}
	records := b.recordsOf(batch)
	p, others := b.propose(batch, records)
	if len(others) == 0 && p == nil {
		return nil
	}
	// A busy caller nearer the server would win every race, so one that has lost
	// a few claims the next write, for as long as its next trip may take.
	var claim time.Duration
	if p != nil && b.lostRaces >= fairTries && (b.replaced || p.replaces()) {
		claim = min(b.clock.spread+5*time.Millisecond, time.Second)
	}
	sent := time.Now()
	r, err := b.run(ctx, records, p, claim)
	if err != nil {
		return err
	}
	b.clock.hear(r.at, sent, p != nil && r.at.After(p.latest))
	if err := b.learn(records, p, r); err != nil {
		return fmt.Errorf("budget %q: %w", b.name, err)
	}
	if !r.saved {
		others = batch
	} else if p.removed {
		_ = b.dropKeys(ctx) // the budget is gone either way
	}
	b.answer(others, records)
	return nil
}

// recordsOf returns the copies that a batch needs, root first.
func (b *budget) recordsOf(batch []*groupcommit.Update) []*record {
	if len(b.keys) > maxCachedKeys {
		maps.DeleteFunc(b.keys, func(string, *record) bool { return rand.N(2) == 0 })
	}
	records := []*record{&b.root}
	for _, u := range batch {
		for ; u != nil; u = u.Next {
			if indexOf(records, u.Key) >= 0 {
				continue
			}
			if b.keys[u.Key] == nil {
				b.keys[u.Key] = &record{id: u.Key, key: b.prefix + keyInfix + u.Key}
			}
			records = append(records, b.keys[u.Key])
		}
	}
	return records
}

// propose runs the batch's decisions in turn. It returns what they changed, if
// anything, and the other updates that need the trip.
func (b *budget) propose(batch []*groupcommit.Update, records []*record) (p *proposal, others []*groupcommit.Update) {
	if !b.clock.usable() {
		return nil, batch
	}
	p = b.newProposal(records)
	for _, u := range batch {
		// A key that was never read is guessed to be new, but not at the cost of a second race.
		if b.lostRaces > 0 && unread(u, records) || !p.apply(u, records) {
			others = append(others, u)
		}
	}
	if b.clock.distant() && b.lostRaces == 0 && !p.needsReading {
		return nil, nil // a trip would hold up the grants that follow
	}
	if len(others) == len(batch) || p.blind {
		return nil, batch
	}
	if !p.replaces() {
		p.latest = p.latest.Add(clockLife) // the server dates entries itself
	}
	return p, others
}

func unread(u *groupcommit.Update, records []*record) bool {
	return u != nil && (records[indexOf(records, u.Key)].seenAt.IsZero() || unread(u.Next, records))
}

// learn brings the copies up to date, and keeps count of lost races.
func (b *budget) learn(records []*record, p *proposal, r *reply) error {
	changed := b.root.changed
	b.replaced = false
	for i := range r.records {
		n := &r.records[i]
		b.replaced = b.replaced || n.version != records[i].version
		if p != nil && p.writes[i].version != 0 && (r.saved || n.version == p.writes[i].version) {
			// A cluster client resends after a lost reply, and then meets its own version.
			r.saved, records[i].data, records[i].lost = true, p.writes[i].Data, nil
		}
		fold := b.folder.Root
		if i > 0 {
			fold = func(key []byte, log []factlog.Entry) ([]byte, error) { return b.folder.Key(b.root.data, key, log) }
		}
		if err := records[i].learn(n, r.at, fold); err != nil {
			return err
		}
	}
	if p == nil || r.saved {
		b.lostRaces, b.stuckSince = 0, time.Time{}
		return nil
	}
	if b.lostRaces++; b.stuckSince.IsZero() || b.root.changed != changed {
		b.stuckSince = time.Now()
	}
	return nil
}

// answer decides on the records just read. An update that changes nothing is
// then done. From the first that does, the rest go on the next trip.
func (b *budget) answer(updates []*groupcommit.Update, records []*record) {
	if len(updates) == 0 {
		return
	}
	p := b.newProposal(records)
	for i, u := range updates {
		if p.apply(u, records) {
			groupcommit.Retry(updates[i:])
			return
		}
	}
	b.lostRaces, b.stuckSince = 0, time.Time{}
}
