package throttle

import (
	"math"
	"slices"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle/internal/factlog"
	"github.com/thr/thr/throttle/internal/feedback"
	"github.com/thr/thr/throttle/internal/meter"
	"github.com/thr/thr/throttle/internal/wire"
)

// A Tally counts grants in its first place, and in the others what they cost
// in each unit. Units past the last place share it, which errs on the safe side.
const tallyOfGrants = 0

var unbounded = factlog.Tally{math.MaxInt64, math.MaxInt64, math.MaxInt64, math.MaxInt64, math.MaxInt64}

// notes describe an update, for a store that keeps a Log. An update that notes
// anything must note all that it does, or else call replace.
type notes struct {
	root, key     wire.Wire
	event         spent
	spent         factlog.Tally
	room, keyRoom factlog.Tally
	// keyLiveUntil is the key's group of live keys before the update.
	keyLiveUntil int64
	// advisory marks a Peek that was allowed. The Take that follows has the last word.
	advisory bool
	// replaced means that the root cannot be brought up to date from the facts.
	replaced bool
}

// begin starts the notes of an update, in the memory of the last one's.
func (n *notes) begin(v *view) *notes {
	*n = notes{root: n.root.Emptied(), key: n.key.Emptied(), room: unbounded, keyRoom: unbounded, replaced: v.missing}
	if v.key != nil {
		n.keyLiveUntil = v.key.liveUntil
	}
	return n
}

// fillLogs hands the notes of an update to its store.
func (v *view) fillLogs(tx *Tx) {
	r, n := v.root, v.notes
	if len(n.root.Written()) == 0 {
		n.replaced = true
	}
	// With the events that this update has not seen, a bucket may take its whole span to fill.
	outlast := func(record *Record, span int64) {
		if until := meter.Time(min(v.at.Late+span, meter.MaxInstant)); n.spent[tallyOfGrants] > 0 && until.After(record.Expires) {
			record.Expires = until
		}
	}
	if outlast(&tx.Root, max(r.rules.span(), r.keyRules.span())); tx.Key.Save {
		outlast(&tx.Key, r.keyRules.span())
		*tx.Key.Log = factlog.Log{Entry: n.key.Written(), Spent: n.spent, Room: n.keyRoom}
		// Replacing the key lets only one caller move it, so it is counted once.
		if k := v.key; k.liveUntil != n.keyLiveUntil {
			tx.Key.Log.Entry = nil
			v.note(&keyMoved{n.keyLiveUntil, k.counters.IdleAt(), v.at.Now})
		}
	}
	if *tx.Root.Log = (factlog.Log{Spent: n.spent, Room: n.room}); !n.replaced {
		tx.Root.Log.Entry = n.root.Written()
	}
}

// note records a change to the root.
func (v *view) note(f fact) {
	if v.notes != nil {
		writeFact(&v.notes.root, f)
	}
}

// noteInKey records a change to the key. A key that is saved without any is replaced.
func (v *view) noteInKey(f fact) {
	if v.notes != nil && v.key != nil {
		writeFact(&v.notes.key, f)
	}
}

func writeFact(w *wire.Wire, f fact) {
	w.Small(f.kind(), maxFactKind)
	f.fields(w)
}

// replace records a change that no fact describes.
func (v *view) replace() {
	if v.notes != nil {
		v.notes.replaced = true
	}
}

// tallyOf returns the place of a unit: that of its history among the root's,
// whose order never changes.
func (r *root) tallyOf(unit string) int {
	place := tallyOfGrants + 1
	for _, rule := range r.rules.rules {
		if rule.Kind != meter.History {
			continue
		}
		if rule.Window.Unit == unit {
			return min(place, len(factlog.Tally{})-1)
		}
		place++
	}
	return len(factlog.Tally{}) - 1
}

// tallied returns a cost in millionths, or whole where the unit has no fractions.
func tallied(c Cost) int64 {
	if spec.Fractional(c.Unit) {
		return min(c.Amount, meter.MaxAmount/million)*million + c.Millionths
	}
	return c.roundedUp()
}

func (v *view) tally(unit string, amount int64) {
	sum := &v.notes.spent[v.root.tallyOf(unit)]
	*sum = min(*sum+amount, meter.MaxAmount)
}

// noteGrant records the request that has just been spent. g is nil unless it is Open.
func (l *Limiter) noteGrant(v *view, req *Request, g *Grant, metServers bool) {
	n := v.notes
	n.spent[tallyOfGrants]++
	for _, c := range withEvent(req.Costs) {
		v.tally(c.Unit, tallied(c))
	}
	n.event.costs = req.Costs
	v.note(&n.event)
	v.noteInKey(&n.event)
	if g != nil && g.entry.id != 0 {
		v.note(&opened{g.entry})
	}
	if g != nil && v.key != nil && len(g.entry.reserved) > 0 {
		// The key keeps the receipts for its own counters. The grant's would not fit a log.
		inKey := &opened{openGrant{id: g.entry.id, at: g.entry.at, reserved: g.entry.reserved}}
		inKey.apply(v)
		v.noteInKey(inKey)
		g.listedInKey, g.receipts = true, slices.DeleteFunc(g.receipts, func(r receipt) bool { return r.perKey })
	}
	if metServers {
		v.note(&sent{v.at.Now, *l.scoped(req)})
	}
	l.noteRoom(v, req, metServers)
}

// noteRoom records how much more the limiter's rules would let others spend. If
// they have spent no more than that unseen, the grant was right.
func (l *Limiter) noteRoom(v *view, req *Request, metServers bool) {
	r, n, now := v.root, v.notes, v.at.Now
	if l.bound.places != nil {
		v.countPlaces(req.Key)
	}
	for i := range l.bound.checks {
		own := &l.bound.checks[i]
		if costAt(own.rule, req.Costs) == 0 {
			continue
		}
		free, _ := v.ledger(own.perKey)[l.counters[i]].Fit(now, meter.Ask{Cost: 1, Limit: own.limit, Most: math.MaxInt64})
		room, place := &n.room, tallyOfGrants
		if own.perKey {
			room = &n.keyRoom
		}
		if unit := own.rule.Window.Unit; own.rule.Kind != meter.Places {
			whole, millionths := own.rule.Units(free)
			free, place = tallied(Cost{unit, whole, millionths}), r.tallyOf(unit)
		}
		room[place] = min(room[place], free)
	}
	grants := &n.room[tallyOfGrants]
	if v.key != nil && n.keyLiveUntil <= now {
		r.keys.expire(now)
		*grants = min(*grants, max(l.maxKeys-r.keys.count, 0))
	}
	if metServers {
		server := r.serverVerdict(now, l.scoped(req), l.reserve)
		*grants = min(*grants, server.Room)
	}
}

// noteTurn records what has become of a ticket.
func (v *view) noteTurn(number int64) {
	r := v.root
	if i := len(r.ahead(number)); i < len(r.tickets) && r.tickets[i].number == number {
		v.note(&queued{r.tickets[i]})
	} else {
		v.note(&left{number})
	}
}

// noteEnd records a grant's end, and what it owes.
func (v *view) noteEnd(e *ending) {
	if v.notes == nil {
		return
	}
	v.note(e)
	for _, actual := range e.actual {
		reserved, _ := costOf(e.reserved, actual.Unit)
		v.tally(actual.Unit, max(tallied(actual)-tallied(reserved), 0))
	}
}

// noteAnswer records an answer, unless it is one that every caller must see before
// its next grant. What it shows others to have spent takes room, as grants do.
func (v *view) noteAnswer(a *feedback.Answer, spentByOthers int64) {
	if v.notes != nil && a.Routine() {
		v.note(&answered{*a})
		v.notes.spent[tallyOfGrants] += max(spentByOthers, 0)
	}
}

// noteRenewal records a lease that is about to be renewed. One that is nearly
// out replaces the root, lest a caller with an older copy take its place.
func (v *view) noteRenewal(o openGrant) {
	safe := func(listed openGrant) bool { return listed.id == o.id && listed.lapses-v.at.Now > leaseLife/2 }
	if v.note(&renewed{o}); v.notes != nil && !slices.ContainsFunc(v.root.open, safe) {
		v.replace()
	}
}
