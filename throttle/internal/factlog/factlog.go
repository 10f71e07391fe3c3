// Package factlog is the contract between a limiter and a store that appends changes.
package factlog

import "time"

// A Log comes with a record from a store that can append a change instead of
// replacing the record, so that callers far from it need not take turns.
//
// The update is decided on a copy that may lack the latest entries. The store
// saves it only if the record has not been replaced meanwhile, and those
// entries have together spent no more than Room. They stay, after the change.
type Log struct {
	// Entry is the change that was made to the record, for a throttle.Folder to make again.
	// Entries can be joined, and one that is appended twice can only waste slots.
	// Without one, the record is replaced whole. It is valid until the next update.
	Entry       []byte
	Spent, Room Tally
	// Advisory means that an update which saves nothing can do with a recent copy.
	Advisory bool

	// Lost is set by the store. It is an earlier copy of the record, of which
	// the store has forgotten what came after LostAfter.
	Lost      []byte
	LostAfter time.Time
}

// A Tally holds amounts that a store adds up and compares, each on its own.
type Tally [5]int64

// An Entry is a change that a store has appended.
type Entry struct {
	At   time.Time // on the store's clock
	Data []byte
}
