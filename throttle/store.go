package throttle

import (
	"context"
	"errors"
	"fmt"

	"github.com/thr/thr/throttle/internal/ledger"
)

// A Store keeps budgets as opaque records, and tells the time, because all who
// share a budget must share a clock. It is safe for concurrent use.
//
// All that a store can do beyond this reaches the budget through the Tx, so a wrapper loses nothing.
type Store interface {
	// Update calls decide on a budget's root record and those of the keys, and saves what
	// it asks for as one atomic step. decide may be called again, and only the last call
	// counts. If it saves nothing, it has seen the latest records and nothing is created.
	// A key is 32 hex digits, and none is given twice.
	Update(ctx context.Context, name string, keys []string, decide func(*Tx) error) error
	// Keys calls visit with each key of a budget and its record, in no order.
	Keys(ctx context.Context, name string, visit func(key string, record []byte)) error
	// Names lists the budgets that have not expired, in no order.
	Names(ctx context.Context) ([]string, error)
	// String says where the store is, without credentials.
	String() string
	Close() error
}

type (
	// A Tx is one transaction of a store.
	Tx = ledger.Tx
	// A Record is the stored state of a root or a key.
	Record = ledger.Record
)

var (
	// ErrUnavailable marks a store failure that may pass: a server that does
	// not answer, or a lock that is not released.
	ErrUnavailable = errors.New("store unavailable")
	// ErrNotReady is an ErrUnavailable from a store that is there, and asks for time.
	ErrNotReady = fmt.Errorf("%w", ErrUnavailable)
)
