package simulation

import (
	"slices"
	"time"

	"github.com/thr/thr/spec"
)

// maxBins is far more than a chart has columns, so that a column of a round
// length can be made of whole bins.
const maxBins = 1 << 14

// A Bin is what happened in a stretch of time.
type Bin struct {
	Arrived, Allowed, Denied int64
	// Waiting is the most items that were queued. Only Columns sets it.
	Waiting int64
	// Left is the least that remained of each window that applied. For a window
	// per key, it follows the keys as they are used.
	Left map[*Obstacle]float64
}

func (b *Bin) absorb(other Bin) {
	b.Arrived += other.Arrived
	b.Allowed += other.Allowed
	b.Denied += other.Denied
	for o, left := range other.Left {
		b.lower(o, left)
	}
}

func (b *Bin) lower(o *Obstacle, left float64) {
	if least, known := b.Left[o]; !known || left < least {
		b.Left[o] = left
	}
}

// A Timeline is a run in bounded memory: its bins widen as the run grows longer.
type Timeline struct {
	run    *Run
	origin int64
	width  int64
	bins   []Bin
	beat   time.Duration // the greatest common divisor of the events' offsets from origin
	key    string        // that of the last event
}

// Spacing returns the grain of the runs, which is their widest bin, and their common beat.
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
func (t *Timeline) Columns(width time.Duration) (columns []Bin) {
	var waiting int64
	for group := range slices.Chunk(t.bins, int(int64(width)/t.width)) {
		column := Bin{Left: map[*Obstacle]float64{}}
		for _, b := range group {
			column.absorb(b)
			waiting += b.Arrived - b.Allowed - b.Denied
			column.Waiting = max(column.Waiting, waiting)
		}
		columns = append(columns, column)
	}
	return columns
}

// RoundLengths lists round lengths of time in rising order, with the given leading
// digits where the clock has no round numbers of its own.
func RoundLengths(leads ...float64) (all []time.Duration) {
	decades := func(from, to time.Duration) {
		for unit := from; unit < to; unit *= 10 {
			for _, lead := range leads {
				all = append(all, time.Duration(lead*float64(unit)))
			}
		}
	}
	decades(1, 10*time.Second)
	all = append(all, 10*time.Second, 15*time.Second, 20*time.Second, 30*time.Second)
	decades(time.Minute, 10*time.Minute)
	all = append(all, 10*time.Minute, 15*time.Minute, 20*time.Minute, 30*time.Minute,
		time.Hour, 2*time.Hour, 3*time.Hour, 6*time.Hour, 12*time.Hour)
	decades(spec.Day, 10_000*spec.Day)
	return append(all, 20_000*spec.Day, 50_000*spec.Day)
}

// reach opens the bins up to now. Each starts with what the limiter has left
// at that instant, so that refills show even where nothing arrives.
func (t *Timeline) reach(now int64) {
	if t == nil {
		return
	}
	if len(t.bins) == 0 {
		t.origin = now
	}
	for (now-t.origin)/t.width >= maxBins {
		round := RoundLengths(1, 5)
		width := round[slices.IndexFunc(round, func(d time.Duration) bool { return int64(d) > t.width && int64(d)%t.width == 0 })]
		t.bins, t.width = t.Columns(width), int64(width)
	}
	for at := t.origin + int64(len(t.bins))*t.width; at <= now; at += t.width {
		t.bins = append(t.bins, Bin{Left: map[*Obstacle]float64{}})
		t.look(at)
	}
}

// look notes in the last bin what the limiter has left.
func (t *Timeline) look(at int64) {
	for _, w := range t.run.remaining(t.key, at) {
		t.bins[len(t.bins)-1].lower(t.run.window(w.Window, w.PerKey), amountOf(w.Remaining, w.Millionths))
	}
}

func (t *Timeline) add(e *Event) {
	if t == nil {
		return
	}
	t.bins[(e.At-t.origin)/t.width].Arrived++
	if last := &t.bins[len(t.bins)-1]; e.Allowed {
		last.Allowed++
	} else {
		last.Denied++
	}
	t.beat = gcd(t.beat, time.Duration(e.Decided-t.origin))
	if e.Allowed || e.Key != t.key { // a refusal spends nothing
		t.key = e.Key
		t.look(e.Decided)
	}
}
