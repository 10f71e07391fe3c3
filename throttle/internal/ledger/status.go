package ledger

import (
	"time"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle/internal/feedback"
)

// A Status describes a budget at one instant.
type Status struct {
	At       time.Time
	Policy   Policy
	Pressure Level
	// Next is what a caller without a spec would be told, for a key that has spent nothing.
	Next
	PausedUntil time.Time // zero if not paused
	// Windows holds those of the budget's limit, then others that hold spending. Those
	// that apply to each key show the busiest key that has no limit of its own.
	Windows []WindowStatus
	// Keys counts those that hold spending, or have a limit of their own.
	Keys int64
	// Busiest lists the fullest keys, or without windows for keys those that spent most.
	Busiest []KeyStatus
	// KeyLimits lists the limits of single keys, by label.
	KeyLimits []KeyLimit
	Hosts     []feedback.HostStatus
	// Open lists running work, oldest first.
	Open []GrantStatus
	// Waiting lists the waiters in the order of their turns, and Waiters counts them.
	Waiting []WaiterStatus
	Waiters int
}

// Next is when one event of the least cost may go.
type Next struct {
	// NextAt is Status.At if it may go now, and zero if that depends on running work or a reset.
	NextAt time.Time
	// HeldBy is zero if it may go now.
	HeldBy Cause
}

// A WindowStatus is the use of one window.
type WindowStatus struct {
	Window spec.Window
	Mode   Mode
	PerKey bool
	// Used may pass the window's count, when other callers have looser specs.
	// Used rounds up, and Remaining down.
	Used, Remaining int64
	// Capacity and Spent are exact. A bucket's capacity is its burst.
	Capacity, Spent Cost
	// NextAt is when it has a slot, and ResetAt when it is wholly free. They are
	// zero if time alone will not bring that.
	NextAt, ResetAt time.Time
}

// A KeyLimit names a key by its label. Limit is the key's own, in PerKey, and zero if it has none.
type KeyLimit struct {
	Key   string
	Limit Limit
}

// A KeyStatus is the use of one key.
type KeyStatus struct {
	KeyLimit
	// Next is what a caller like the key's own would be told.
	Next
	Windows []WindowStatus
	// Spent is what the key spent in the last day, in each unit, if the budget keeps that.
	Spent []Cost
	// Dropped counts the events that were dropped since its last grant.
	Dropped int64
}

// A GrantStatus is a grant that has not ended.
type GrantStatus struct {
	Holder string // the Budget.Holder of its process
	Since  time.Time
	// Place means that it was given under "N at once".
	Place    bool
	Reserved []Cost
}

// A WaiterStatus is a caller that waits, as of its latest refusal.
type WaiterStatus struct {
	Holder string
	Key    string // a label
	Costs  []Cost
	Since  time.Time
	// HeldBy is what holds it, and Window the one that is full, if that is the cause.
	HeldBy Cause
	Window string
	// Reserve means that it leaves part of each window to others.
	Reserve bool
}
