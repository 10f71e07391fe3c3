package redisstore

import "time"

const (
	// clockLife is how long a reading of the server's clock is built on.
	clockLife = 5 * time.Second
	// minSpread is the least width of the range offered for the server's time.
	minSpread = 200 * time.Microsecond
	// Between these two, a round trip is mostly distance, and so is steady.
	minDistance, maxDistance = 2 * time.Millisecond, 400 * time.Millisecond
)

// A clock estimates when a command that is sent now will reach the server, in
// the server's time. The script checks the estimate, so a wrong one costs only a trip.
type clock struct {
	serverAt time.Time // in the last reply
	heardAt  time.Time // when that reply came
	trip     time.Duration
	// shortest is the least trip but the first, which includes connecting.
	shortest time.Duration
	spread   time.Duration
}

func (c *clock) usable() bool { return time.Since(c.heardAt) < clockLife }

func (c *clock) distant() bool { return c.shortest >= minDistance }

func (c *clock) arrival() (earliest, latest time.Time) {
	// The server's clock has run at least this long, unless it is slower than ours.
	elapsed := time.Since(c.heardAt)
	earliest = c.serverAt.Add(elapsed - elapsed/2048)
	if c.distant() {
		// Without this, every slot of a full window would be taken a trip late.
		earliest = earliest.Add(min(c.shortest, maxDistance) * 3 / 4)
	}
	return earliest.Truncate(time.Microsecond), c.serverAt.Add(elapsed + elapsed/2048 + c.spread)
}

// hear notes a reply. late means that its command missed the range.
func (c *clock) hear(serverAt, sent time.Time, late bool) {
	now := time.Now()
	c.trip = now.Sub(sent)
	if !c.heardAt.IsZero() && (c.shortest == 0 || c.trip < c.shortest) {
		c.shortest = c.trip
	}
	c.serverAt, c.heardAt = serverAt, now
	if late {
		c.spread = min(2*c.spread, time.Second)
	} else {
		c.spread -= c.spread / 8
	}
	c.spread = max(c.spread, minSpread+2*c.trip)
}
