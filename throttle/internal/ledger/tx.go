package ledger

import (
	"errors"
	"time"
)

// A Tx is one transaction of a store. Data that the store hands in is valid only during it.
type Tx struct {
	// The transaction takes effect between Now and Latest, on the store's clock.
	Now, Latest time.Time
	Root        Record
	// Keys holds a record for each key that was asked for, in that order.
	Keys []Record
	// Locks is set by a store that has them.
	Locks Locks
	// Logs is set by a store that can append changes, and fills in each record's Log.
	Logs bool

	// Durable asks that what is saved survive a power cut.
	Durable bool
	// Removed means that the budget has been removed. The store should drop its keys.
	Removed bool
	// Unlisted means that the root only marks the budget as absent, so Names should leave it out.
	Unlisted bool
	// Advisory means that, if nothing is saved, recent copies of the records were good enough.
	Advisory bool
}

// A Record is the stored state of a root or a key.
type Record struct {
	// Data is nil if there is no record.
	Data []byte
	// LostAt, if set, is the last write of a record that is beyond repair.
	LostAt time.Time
	// Earlier, if set, is a copy that this process had, of which the store may have
	// lost some. It is cleared once what was lost has been put back.
	Earlier []byte

	// Save asks the store to keep Data, which nobody may change, until Expires.
	// A key is saved only along with its root.
	Save    bool
	Expires time.Time
	Log     Log
}

// A Log lets a store append a change instead of replacing the record, so that
// callers far from it need not take turns.
//
// The transaction is decided on a copy that may lack the latest entries. The store saves it
// only if the record has not been replaced meanwhile, and those entries have together
// spent no more than Room. They stay, after the change. A Room below zero admits no entry at all.
type Log struct {
	// Entry is the change, for Fold to make again. One that is appended
	// twice can only waste slots. Without one, the record is replaced whole.
	Entry       []byte
	Spent, Room Tally
}

// An Entry is a change that a store has appended.
type Entry struct {
	At   time.Time // on the store's clock
	Data []byte
}

// ErrNewerFormat marks a record that a later version wrote. It is left alone.
var ErrNewerFormat = errors.New("written by a newer version of thr")
