//go:build !race

package simulation

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/filestore"
	"github.com/thr/thr/throttle/redisstore"
)

type backend string

const (
	inMemory backend = "memory"
	onFiles  backend = "files"
	onRedis  backend = "redis"
)

// A world is some budgets, the processes that spend from them, and what the checker knows.
type world struct {
	*testing.T
	*rand.Rand
	seed    uint64
	backend backend
	dir     string
	// disk keeps two processes from meeting at a file lock, since waiting for one would move the clock.
	disk sync.Mutex
	// calm means no faults and no distance, so that every backend must decide alike.
	calm   bool
	margin func(spec.Window) time.Duration
	// ahead and behind add up the steps of the store's clock.
	ahead, behind time.Duration
	outage, lost  bool
	losses        int // of any record
	budgets       []*budget
	started       int // processes
	trace         []string
}

// A budget is the checker's account of one name.
type budget struct {
	name      string
	memory    *throttle.Budget
	processes []*process
	events    []*event
	limits    []*limit // oldest first
	// remembered lists the windows that callers have brought.
	remembered []window
	// removedKeys lists the keys whose own limits went with a removal of the budget.
	removedKeys []string
	// rules counts the times that a new window may have come. One gives nothing back to earlier grants.
	rules int
	// commands counts set, pause, reset and rm.
	commands    int
	pausedUntil time.Time
	// faulted means that slots may have been wasted, as the docs allow after a fault.
	faulted bool
}

// A limit is one that was set, for all or for one key.
type limit struct {
	key     *string
	windows []window
	heldBy  holders
}

// A process has one limiter, and a store of its own.
type process struct {
	*world
	throttle.Store
	id      holders
	of      *budget
	wire    *wire
	handle  *throttle.Budget
	limiter *throttle.Limiter
	brought []window
	keyed   bool
	ticket  throttle.Ticket
	grants  []*grant
	// listed is the limiter's windows, as of so many commands.
	listed   []spec.Window
	listedAt int
	// key is that of the step at hand.
	key          string
	killed       bool
	cutOff       bool
	confirmAfter time.Duration
}

type grant struct {
	*throttle.Grant
	*event
	rules int
}

// now is the checker's clock. A step back is no time passing, and a step forward cannot be told from idling.
func (w *world) now() time.Time { return time.Now().Add(w.ahead) }

func (w *world) storeNow() time.Time { return w.now().Add(-w.behind) }

func (w *world) logf(format string, args ...any) {
	w.trace = append(w.trace, w.now().UTC().Format("15:04:05.000000 ")+fmt.Sprintf(format, args...))
}

func (w *world) failf(format string, args ...any) {
	w.Helper()
	w.Fatalf("%s\n\nseed %d on %s: %s\nreplay it with -seed %[2]d", strings.Join(w.trace, "\n"), w.seed, w.backend, fmt.Sprintf(format, args...))
}

func (w *world) oneIn(n int) bool { return w.IntN(n) == 0 }

func pick[T any](w *world, choices ...T) T { return choices[w.IntN(len(choices))] }

func (w *world) someWindows(mode throttle.Mode, perKey bool) (windows []window) {
	for range 1 + w.IntN(2) {
		next := window{count: 3 + w.Int64N(8), mode: mode, perKey: perKey, period: pick(w, time.Second, 3*time.Second, 10*time.Second, time.Minute)}
		switch w.IntN(8) {
		case 0:
			next.count, next.period, next.atOnce = 1+w.Int64N(3), 0, true
		case 1:
			next.count, next.period = 4*next.count, 0
		}
		if w.oneIn(3) && !next.atOnce {
			next.count, next.unit = 10*next.count, "tokens"
		}
		if !slices.ContainsFunc(windows, func(other window) bool { return other.period == next.period }) {
			windows = append(windows, next)
		}
	}
	return windows
}

func specOf(windows []window) spec.Spec {
	if len(windows) == 0 {
		return spec.Spec{}
	}
	var parts []string
	for _, w := range windows {
		parts = append(parts, w.String())
	}
	return spec.MustParse(strings.Join(parts, ","))
}

func (w *world) someMode() throttle.Mode {
	return pick(w, throttle.Sliding, throttle.Sliding, throttle.Sliding, throttle.Even, throttle.Burst, throttle.Interval, throttle.Fixed, throttle.Bucket)
}

// open makes a process that has no limiter yet.
func (w *world) open(b *budget) *process {
	w.started++
	p := &process{world: w, id: 1 << w.started, of: b, handle: b.memory, wire: &wire{server: theServer()}}
	distance := pick(w, 0, 100*time.Microsecond, 10*time.Millisecond)
	if !w.calm {
		p.wire.oneWay = distance
	}
	switch w.backend {
	case inMemory:
		return p
	case onFiles:
		p.Store = filestore.New(w.dir)
	case onRedis:
		store, err := redisstore.Open("redis://127.0.0.1", p.wire) // the wire answers, and nothing is dialled
		if err != nil {
			w.failf("open: %v", err)
		}
		p.Store = store
	}
	p.handle = &throttle.Budget{Store: p, Name: b.name, Keep: spec.Day, Label: func(key string) string { return key }}
	return p
}

// start adds a process. It often brings the spec of another, as copies of one script do.
func (w *world) start(b *budget) {
	p := w.open(b)
	o := throttle.Options{Budget: p.handle, Margin: w.margin, Refundable: true, Keyed: w.oneIn(2)}
	switch {
	case w.oneIn(4):
	case len(b.processes) > 0 && w.oneIn(2):
		other := pick(w, b.processes...)
		p.brought, o.Keyed = other.brought, other.keyed
	case o.Keyed && w.oneIn(2):
		mode := w.someMode()
		p.brought = append(w.someWindows(mode, true), w.someWindows(mode, false)...)
	default:
		p.brought = w.someWindows(w.someMode(), o.Keyed)
	}
	own := slices.DeleteFunc(slices.Clone(p.brought), func(w window) bool { return w.perKey != o.Keyed })
	if len(own) > 0 {
		o.Total, o.Mode = specOf(p.brought[len(own):]), own[0].mode
	}
	var err error
	if p.limiter, err = throttle.New(specOf(own), o); err != nil {
		w.failf("new limiter: %v", err)
	}
	p.keyed, b.processes = o.Keyed, append(b.processes, p)
	w.logf("%s starts with %v, mode %s, keyed %v, total %s", p.name(), own, o.Mode, o.Keyed, o.Total)
}

func (p *process) name() string { return fmt.Sprintf("%s/%x", p.of.name, uint64(p.id)) }

// kill ends a process without a word to the store.
func (p *process) kill() {
	p.killed = true
	for _, g := range p.grants {
		g.running = false
		_ = g.End(context.Background()) // it frees a lock, as the system would, and reaches no store
	}
	if p.Store != nil {
		_ = p.Close()
	}
	p.of.processes = slices.DeleteFunc(p.of.processes, func(other *process) bool { return other == p })
}

// Update puts faults and the stepped clock between the process and its store.
func (p *process) Update(ctx context.Context, name string, keys []string, decide func(*throttle.Tx) error) error {
	switch {
	case p.killed:
		return errors.New("killed")
	case p.outage || p.cutOff:
		return throttle.ErrUnavailable
	}
	trips, losses, withKey := p.wire.trips, p.losses, false
	if p.backend == onFiles {
		p.disk.Lock()
	}
	err := p.Store.Update(ctx, name, keys, func(tx *throttle.Tx) error {
		if p.backend == onFiles || p.calm {
			tx.Now, tx.Latest = p.storeNow(), p.storeNow()
		}
		err := decide(tx)
		withKey = len(keys) > 0 && tx.Keys[0].Earlier == nil
		if p.backend == onFiles {
			// The file store sweeps by the machine's clock, which cannot be stepped here.
			tx.Root.Expires = tx.Root.Expires.Add(p.behind - p.ahead)
			for i := range tx.Keys {
				tx.Keys[i].Expires = tx.Keys[i].Expires.Add(p.behind - p.ahead)
			}
		}
		return err
	})
	if p.backend == onFiles {
		p.disk.Unlock()
	}
	if err == nil && p.wire.trips > trips && p.losses == losses {
		p.exchange(withKey)
	}
	stall := p.confirmAfter
	p.confirmAfter = 0
	time.Sleep(stall)
	return err
}

// exchange notes that the process and the store each have what the other had.
func (p *process) exchange(withKey bool) {
	both := p.id | theStore
	share := func(h *holders) {
		if *h&both != 0 {
			*h |= both
		}
	}
	for _, e := range p.of.events {
		if p.now().Sub(e.asked) < p.wire.oneWay {
			continue // the server's reply had already left
		}
		inRoot, inKey := e.inRoot, e.inKey
		share(&e.inRoot)
		if withKey && e.key == p.key {
			share(&e.inKey)
		}
		if (e.inRoot^inRoot|e.inKey^inKey)&theStore != 0 {
			e.putBackBy, e.putBackAt = p.id, p.now()
		}
	}
	for _, l := range p.of.limits {
		if l.key == nil || withKey && *l.key == p.key {
			share(&l.heldBy)
		}
	}
}

// inForce returns the windows that the process must obey for a key.
func (p *process) inForce(key string) []window {
	var all, own *limit
	// If the store loses a removal, a process that never saw it puts the key's own limit back.
	mayHaveOwn := p.lost && slices.Contains(p.of.removedKeys, key)
	for _, l := range p.of.limits {
		// Another process may be putting a lost limit back just now, in place of an earlier one.
		lost := l.heldBy&(p.id|theStore) == 0
		switch {
		case p.lost && p.behind > 0: // only the clock says which of two lost copies has the later limit
		case lost && l.key == nil:
			all = nil
		case lost && *l.key == key:
			own, mayHaveOwn = nil, true
		case lost:
		case l.key == nil:
			all = l
		case *l.key == key:
			own = l
		}
	}
	windows := slices.Clone(p.brought)
	replaced := own != nil && len(own.windows) > 0
	if replaced {
		windows = append(windows, own.windows...)
	}
	replaced = replaced || mayHaveOwn
	if all == nil && len(p.brought) == 0 && !p.lost {
		all = &limit{windows: p.of.remembered}
	}
	if all != nil {
		windows = append(windows, slices.DeleteFunc(slices.Clone(all.windows), func(w window) bool { return w.perKey && replaced })...)
	}
	return windows
}
