package ledger

// A Mode sets how windows without a time zone count.
type Mode uint8

// The modes. Their numbers are stored in records, and are those of meter.Kind.
const (
	// Sliding allows at most N in any span of P.
	Sliding Mode = iota
	// Even is Sliding, with events spaced P/N apart by the shortest window.
	Even
	// Burst is a bucket of N, full at first and refilled by one every P.
	Burst
	// Interval allows N per back-to-back interval, counted from first use.
	Interval
	// Fixed allows N per interval, on a grid aligned to the Unix epoch.
	Fixed
	// Bucket holds N, is full at first, and is refilled by N every P, smoothly.
	Bucket
)

func (m Mode) String() string {
	return [...]string{"sliding", "even", "burst", "interval", "fixed", "bucket"}[m]
}
