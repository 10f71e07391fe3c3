package throttle

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/thr/thr/throttle/internal/factlog"
)

// A Store keeps budgets as opaque records, and tells the time, because all who
// share a budget must share a clock. It is safe for concurrent use.
type Store interface {
	// Update calls decide on a budget's root record and, unless key is empty,
	// that key's, and saves what it asks for as one atomic step. decide may be
	// called again, and only the last call counts. If it saves nothing, it has
	// seen the latest records and nothing is created. A key is 32 hex digits.
	Update(ctx context.Context, name, key string, decide func(*Tx) error) error
	// Keys calls visit with each key record of a budget, in no order.
	Keys(ctx context.Context, name string, visit func(record []byte)) error
	// Names lists the budgets that have not expired, in no order.
	Names(ctx context.Context) ([]string, error)
	// String says where the store is, without credentials.
	String() string
	Close() error
}

// A batchStore is a Store that can make several updates in one trip.
type batchStore interface {
	UpdateEach(ctx context.Context, name string, keys []string, decide func(i int, tx *Tx)) error
}

// A Tx is one update. Data that the store hands in is valid only during the call.
type Tx struct {
	// The update takes effect between Now and Latest, on the store's clock.
	Now, Latest time.Time
	Root, Key   Record
	// Durable asks that the update survive a power cut.
	Durable bool
	// Removed means that the root that is saved only marks the budget as removed.
	// The store should drop its keys, and no longer list its name.
	Removed bool
}

// A Record is the stored state of a root or a key.
type Record struct {
	// Data is nil if there is no record.
	Data []byte
	// LostAt, if set, is the last write of a record that is beyond repair.
	LostAt time.Time
	// Save asks the store to keep Data, which nobody may change, until
	// Expires. A key is saved only along with its root.
	Save    bool
	Expires time.Time
	// Log is set only by the Redis store, which can append changes.
	Log *factlog.Log
}

var (
	// ErrUnavailable marks a store failure that may pass: a server that does
	// not answer, or a lock that is not released.
	ErrUnavailable = errors.New("store unavailable")
	// ErrNotReady is an ErrUnavailable from a store that is there, and asks for time.
	ErrNotReady = fmt.Errorf("%w", ErrUnavailable)
	// ErrNewerFormat marks a record that a later version wrote. It is left alone.
	ErrNewerFormat = errors.New("written by a newer version of thr")
	// ErrNoBudget means that nothing is stored under a name.
	ErrNoBudget = errors.New("no such budget")
)
