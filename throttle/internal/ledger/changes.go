package ledger

import (
	"math"

	"github.com/thr/thr/throttle/internal/meter"
	"github.com/thr/thr/throttle/internal/wire"
)

// A Tally holds amounts that a store adds up and compares, each on its own: first
// grants, and then what they cost in each unit. Units past the last place share it,
// which errs on the safe side.
type Tally [5]int64

const tallyOfGrants = 0

// AtMost returns the tally with no amount above most.
func (t Tally) AtMost(most int64) Tally {
	for place := range t {
		t[place] = min(t[place], most)
	}
	return t
}

var endlessRoom = Tally{math.MaxInt64, math.MaxInt64, math.MaxInt64, math.MaxInt64, math.MaxInt64}

// tallyOf returns the place of a unit: that of its history among the root's.
func (r *root) tallyOf(unit string) int {
	last := len(Tally{}) - 1
	if place, listed := r.rules.historyOf(unit); listed {
		return min(tallyOfGrants+1+place, last)
	}
	return last
}

// changes are what a transaction has done to one record. All methods do nothing on nil.
type changes struct {
	// made means that the record must be saved.
	made bool
	// replaces means that the facts do not tell all, so the record must be saved whole.
	replaces bool
	// spends means that spending has changed.
	spends bool
	facts  wire.Wire
	// spent is what the facts take. They hold if others have taken no more than room, unseen.
	spent, room Tally
}

func (c *changes) note(kind int, f fact) {
	if c == nil {
		return
	}
	c.made, c.spends = true, c.spends || kind == kindSpent || kind == kindEnded
	if !c.replaces {
		c.facts.Small(kind, maxFactKind)
		f.fields(&c.facts)
	}
}

// forceSnapshot rewrites the whole record instead of appending to the log. Every
// other caller then sees the change before it can write.
func (c *changes) forceSnapshot() {
	if c != nil {
		c.made, c.replaces = true, true
	}
}

// needLatest makes whatever is saved a snapshot, decided on a copy that lacks no spending.
func (c *changes) needLatest() {
	if c != nil {
		c.replaces, c.room = true, c.room.AtMost(0)
	}
}

// rewrite saves a snapshot, decided on a copy that lacks nothing. An entry that stayed
// after it would be applied to counters and dates that it was not made for.
func (c *changes) rewrite() {
	if c != nil {
		c.made, c.replaces, c.room = true, true, c.room.AtMost(-1)
	}
}

// limitRoom lowers the room in one place of the tally.
func (c *changes) limitRoom(place int, room int64) { c.room[place] = min(c.room[place], room) }

// logs reports whether the store keeps a log of facts.
func (l *Ledger) logs() bool { return l.tx != nil && l.tx.Logs }

// tally notes for a store's log what the operation has spent.
func (l *Ledger) tally(costs []Cost, grants int64) {
	if !l.logs() {
		return
	}
	for a := range l.accounts {
		spent := &a.changes.spent
		spent[tallyOfGrants] += grants
		for _, c := range costs {
			place := l.root.tallyOf(c.Unit)
			spent[place] = min(spent[place]+c.smallest(), meter.MaxAmount)
		}
	}
}
