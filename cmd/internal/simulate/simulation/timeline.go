package simulation

import (
	"context"
	"slices"
	"time"

	"github.com/thr/thr/throttle"
)

// maxBins is far more than a chart has columns, so that a column of a round
// length can be made of whole bins.
const maxBins = 1 << 14

// A Bin is what happened in a stretch of time.
type Bin struct {
	Arrived, Allowed, Denied int64
	// Left is the least that remained of each window. For a window per key, it
	// follows the keys as they are used.
	Left []float64
}

func (b *Bin) absorb(other Bin) {
	b.Arrived += other.Arrived
	b.Allowed += other.Allowed
	b.Denied += other.Denied
	for i, left := range other.Left {
		b.Left[i] = min(b.Left[i], left)
	}
}

// A Timeline is a run in bounded memory: its bins widen as the run grows longer.
type Timeline struct {
	limiter *throttle.Limiter
	origin  int64
	width   int64
	bins    []Bin
	beat    time.Duration // divides every event's offset from origin
	key     string        // the last one used
}

// Spacing returns the longest bin among the runs' timelines, and the longest time of
// which every event's offset is a multiple.
func Spacing(runs []*Run) (grain, beat time.Duration) {
	for _, r := range runs {
		grain = max(grain, time.Duration(r.Timeline.width))
		beat = gcd(beat, r.Timeline.beat)
	}
	return grain, beat
}

func gcd(a, b time.Duration) time.Duration {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

// Columns returns the run from its first arrival on, in bins of the given
// width, which must be a multiple of the grain.
func (t *Timeline) Columns(width time.Duration) []Bin {
	bins := slices.Clone(t.bins)
	for i := range bins {
		bins[i].Left = slices.Clone(bins[i].Left)
	}
	return merge(bins, int64(width)/t.width)
}

// merge joins each n bins into one, in place.
func merge(bins []Bin, n int64) []Bin {
	merged := bins[:0]
	for group := range slices.Chunk(bins, int(n)) {
		for _, b := range group[1:] {
			group[0].absorb(b)
		}
		merged = append(merged, group[0])
	}
	return merged
}

// Backlog returns the most items that were waiting in each of those columns.
func (t *Timeline) Backlog(width time.Duration) (most []float64) {
	var waiting int64
	for group := range slices.Chunk(t.bins, int(int64(width)/t.width)) {
		var peak int64
		for _, b := range group {
			waiting += b.Arrived - b.Allowed - b.Denied
			peak = max(peak, waiting)
		}
		most = append(most, float64(peak))
	}
	return most
}

// wider returns the next round length that is a multiple of width.
func wider(width time.Duration) time.Duration {
	switch width {
	case 10 * time.Second, 10 * time.Minute, time.Hour:
		return 3 * width
	case 3 * time.Hour, 6 * time.Hour, 12 * time.Hour, 30 * time.Second, 30 * time.Minute:
		return 2 * width
	}
	lead := width
	for _, unit := range []time.Duration{24 * time.Hour, time.Minute} {
		if lead%unit == 0 {
			lead /= unit
			break
		}
	}
	for lead%10 == 0 {
		lead /= 10
	}
	if lead == 1 {
		return 5 * width
	}
	return 2 * width
}

// reach opens the bins up to now. Each starts with what the limiter has left
// at that instant, so that refills show even where nothing arrives.
func (t *Timeline) reach(ctx context.Context, now int64) error {
	if t == nil || len(t.bins) > 0 && now-t.origin < int64(len(t.bins))*t.width {
		return nil
	}
	if len(t.bins) == 0 {
		t.origin = now
	}
	for (now-t.origin)/t.width >= maxBins {
		width := int64(wider(time.Duration(t.width)))
		t.bins, t.width = merge(t.bins, width/t.width), width
	}
	for at := t.origin + int64(len(t.bins))*t.width; at <= now; at += t.width {
		windows, err := t.limiter.RemainingAt(ctx, time.Unix(0, at), t.key)
		if err != nil {
			return err
		}
		b := Bin{Left: make([]float64, len(windows))}
		for i, w := range windows {
			b.Left[i] = left(w)
		}
		t.bins = append(t.bins, b)
	}
	return nil
}

func left(w throttle.Remainder) float64 { return float64(w.Remaining) + float64(w.Millionths)/million }

func (t *Timeline) add(ctx context.Context, e *Event) error {
	b := &t.bins[len(t.bins)-1]
	if t.bins[(e.At-t.origin)/t.width].Arrived++; e.Allowed {
		b.Allowed++
	} else {
		b.Denied++
	}
	t.beat = gcd(t.beat, time.Duration(e.Decided-t.origin))
	if !e.Allowed && e.Key == t.key {
		return nil // a refusal spends nothing
	}
	t.key = e.Key
	windows, err := t.limiter.RemainingAt(ctx, time.Unix(0, e.Decided), t.key)
	for i, w := range windows {
		b.Left[i] = min(b.Left[i], left(w))
	}
	return err
}
