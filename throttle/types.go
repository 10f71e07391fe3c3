package throttle

import "github.com/thr/thr/throttle/internal/ledger"

// These types are the ledger's own, and their fields are documented there.
type (
	// A Cost is an Amount of one Unit, plus Millionths. The empty unit is that of plain windows.
	Cost = ledger.Cost
	// A Limit is what a budget binds its callers to: a Spec over all spending, and one PerKey.
	Limit = ledger.Limit
	// A Policy is the Limit that a caller without a spec obeys, and its Origin.
	Policy = ledger.Policy
	// A Reserve is the Count or Percent of each quota that a limiter leaves to others.
	Reserve = ledger.Reserve
	// A Remainder is what is left of one of a limiter's windows.
	Remainder = ledger.Remainder
	// A PressureScale sets how pressure is measured.
	PressureScale = ledger.PressureScale

	// A Status describes a budget at one instant. The types after it are its parts.
	Status       = ledger.Status
	Next         = ledger.Next
	WindowStatus = ledger.WindowStatus
	KeyStatus    = ledger.KeyStatus
	KeyLimit     = ledger.KeyLimit
	GrantStatus  = ledger.GrantStatus
	WaiterStatus = ledger.WaiterStatus
)

// A Mode sets how windows without a time zone count.
type Mode = ledger.Mode

// The modes.
const (
	Sliding  = ledger.Sliding  // at most N in any span of P
	Even     = ledger.Even     // the same, with events spaced P/N apart by the shortest window
	Burst    = ledger.Burst    // a bucket of N, full at first and refilled by one every P
	Interval = ledger.Interval // N in each back-to-back interval, counted from first use
	Fixed    = ledger.Fixed    // N in each interval of a grid that is aligned to the Unix epoch
	Bucket   = ledger.Bucket   // a bucket of N, full at first and refilled by N every P, smoothly
)

// An Origin is where a window comes from.
type Origin = ledger.Origin

// The origins.
const (
	Brought    = ledger.Brought    // in the caller's own spec
	Remembered = ledger.Remembered // from an earlier caller of a budget that was never set
	Set        = ledger.Set        // by Budget.Set or Budget.SetKey
)

// A Cause is why a request was refused.
type Cause = ledger.Cause

// The causes of a refusal.
const (
	Spent       = ledger.Spent       // a window is full
	Paused      = ledger.Paused      // the budget is paused
	Server      = ledger.Server      // a server asked for a wait, or its quota is spent
	Turn        = ledger.Turn        // an earlier waiter goes first
	Pressured   = ledger.Pressured   // pressure is at the level to yield at
	TooManyKeys = ledger.TooManyKeys // the most keys allowed are live
	Busy        = ledger.Busy        // every place for running work is held
	Reserved    = ledger.Reserved    // a window is full, but running work may give some of it back
)

// A Level says how fast a budget is being spent, against the rate it can sustain.
type Level = ledger.Level

// The levels, from best to worst.
const (
	OK         = ledger.OK
	Good       = ledger.Good
	Concerning = ledger.Concerning
	Warning    = ledger.Warning
	Critical   = ledger.Critical
)

var (
	// ErrCost marks a request whose cost is missing, negative or can never fit.
	ErrCost = ledger.ErrCost
	// ErrNoCost is an ErrCost for a window in a unit that the request states no cost in.
	ErrNoCost = ledger.ErrNoCost
	// ErrNoHolder means that a limit caps running work, and the request was not Open.
	ErrNoHolder = ledger.ErrNoHolder
	// ErrNoLimit means that a limiter brought no spec to a budget that has no limit of its own.
	ErrNoLimit = ledger.ErrNoLimit
	// ErrNoBudget means that nothing is stored under a name.
	ErrNoBudget = ledger.ErrNoBudget
	// ErrNoKey means that a budget has nothing on record for a key.
	ErrNoKey = ledger.ErrNoKey
	// ErrNewerFormat marks a record that a later version wrote. It is left alone.
	ErrNewerFormat = ledger.ErrNewerFormat
)
