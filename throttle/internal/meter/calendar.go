package meter

import (
	"time"

	"github.com/thr/thr/spec"
)

// calendarBoundary returns when the zone's clock next starts a period. The
// clock may jump on the way there.
func calendarBoundary(w spec.Window, t time.Time) time.Time {
	target := nextOnClock(w, onClock(t))
	for {
		at := t.Add(max(target.Sub(onClock(t)), 0))
		_, jump := t.ZoneBounds()
		if !jump.After(t) || at.Before(jump) {
			return at
		}
		repeated := onClock(t).Add(jump.Sub(t)).Sub(onClock(jump))
		t = jump
		if w.Period <= repeated {
			// A period that the clock shows twice is two periods.
			if again := nextOnClock(w, onClock(t).Add(-1)); again.Before(target) {
				target = again
			}
		}
	}
}

// onClock returns what t's clock shows, as a time in UTC.
func onClock(t time.Time) time.Time {
	_, offset := t.Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}

func nextOnClock(w spec.Window, shown time.Time) time.Time {
	if w.Months == 0 {
		// Truncate counts from a Monday at midnight, so weeks start on Monday.
		return shown.Truncate(w.Period).Add(w.Period)
	}
	month := shown.Year()*12 + int(shown.Month()) - 1
	month += w.Months - month%w.Months
	return time.Date(0, time.Month(month+1), 1, 0, 0, 0, 0, time.UTC)
}
