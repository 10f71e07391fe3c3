package console

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/pool"
)

const (
	// briefWait is too short a wait to show on the progress line.
	briefWait = 100 * time.Millisecond
	// forecastLife is how long a finish time is shown before it is worked out again.
	forecastLife = 2 * time.Second
)

// A Progress counts a run's items. It is safe for concurrent use.
type Progress struct {
	Done, Failed, Dropped, Left, Resumed, Running atomic.Int64
	// Total is the number of items to do, or zero until that is known.
	Total atomic.Int64
	// Bytes and TotalBytes, where they are counted, are shown in place of Done
	// and Total under a limit on bytes.
	Bytes, TotalBytes atomic.Int64

	drops   drops
	window  atomic.Pointer[spec.Window] // the rate is shown in its terms
	spent   atomic.Int64                // in the unit of window
	started time.Time
	line    atomic.Pointer[func(width int) string] // what Report was given

	mu sync.Mutex
	// refusal is what the run waits for, until retryAt.
	refusal throttle.Decision
	retryAt time.Time
	// backOffEnd is when the last item that backs off goes again.
	backOffEnd time.Time
	// leftFor is a refusal that left work undone, at leftAt.
	leftFor *throttle.Decision
	leftAt  time.Time
	// samples are readings of spent over the last period, oldest first.
	samples []sample
	// endsAt is the finish time, as worked out at forecastAt.
	endsAt, forecastAt time.Time
}

type sample struct {
	at    time.Time
	spent int64
}

// NewProgress starts counting a run under s.
func NewProgress(s spec.Spec) *Progress {
	p := &Progress{started: time.Now()}
	p.Follow(s.Windows)
	return p
}

// Follow shows the rate in the terms of these windows from now on. One that
// counts events comes first, since other costs may be only reservations.
func (p *Progress) Follow(windows []spec.Window) {
	w := spec.Window{Period: time.Second}
	timed := slices.DeleteFunc(slices.Clone(windows), func(w spec.Window) bool { return !w.Timed() })
	if len(timed) > 0 {
		w = timed[max(slices.IndexFunc(timed, func(w spec.Window) bool { return w.Unit == "" }), 0)]
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if old := p.window.Swap(&w); old == nil || old.Unit != w.Unit {
		p.samples = []sample{{time.Now(), p.spent.Load()}}
	}
	p.forecastAt = time.Time{}
}

// CountItems shows the rate in items, for a run whose costs are only reservations.
func (p *Progress) CountItems() {
	if w := p.window.Load(); spec.Fractional(w.Unit) {
		p.Follow([]spec.Window{{Period: w.Period, Months: w.Months}})
	}
}

// Spent counts a granted request towards the rate.
func (p *Progress) Spent(costs []throttle.Cost) {
	p.spent.Add(throttle.Request{Costs: costs}.Cost(p.window.Load().Unit))
}

// NotRun counts an item that a pool has dropped or left. d is the refusal behind that, if there was one.
func (p *Progress) NotRun(key string, why pool.Reason, d throttle.Decision) (left bool) {
	if why != pool.Late && why != pool.Stopped {
		p.DropCounter(key, d.Cause)()
		return false
	}
	p.Left.Add(1)
	if why == pool.Late {
		p.LeftFor(d)
	}
	return true
}

// LeftFor notes a refusal that has left work undone.
func (p *Progress) LeftFor(d throttle.Decision) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.leftFor == nil || d.RetryAt().Before(p.leftFor.RetryAt()) {
		p.leftFor, p.leftAt = &d, time.Now()
	}
}

// Refusal returns the refusal given to LeftFor that ends soonest, with its wait counted from now.
func (p *Progress) Refusal() (d throttle.Decision, refused bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.leftFor == nil {
		return d, false
	}
	d = *p.leftFor
	d.Wait = max(d.Wait-time.Since(p.leftAt), 0)
	return d, true
}

// Waiting notes what the run is waiting for. Of several keys, the soonest shows.
func (p *Progress) Waiting(d throttle.Decision) {
	now := time.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	if retryAt := now.Add(d.Wait); !d.Local || retryAt.Before(p.retryAt) || now.After(p.retryAt) || d.Revision != p.refusal.Revision {
		p.refusal, p.retryAt = d, retryAt
	}
}

// Line returns the function that writes the progress line. forecast says how
// long the limits will take over what is left, once Total is known.
func (p *Progress) Line(forecast func() (time.Duration, bool)) func(width int) string {
	return func(width int) string {
		now := time.Now()
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.Total.Load() > 0 && now.Sub(p.forecastAt) > forecastLife {
			p.forecastAt = now
			p.mu.Unlock() // the forecast may wait for a store
			left, known := forecast()
			p.mu.Lock()
			p.endsAt = time.Time{}
			if known {
				p.endsAt = now.Add(left)
			}
		}
		counts, rate := p.counts(), p.rateLocked(now)
		var line string
		// A narrow terminal loses detail before it loses a figure.
		for _, brief := range [...]bool{false, true} {
			parts := []string{counts, rate, p.waitLocked(now, brief), p.endLocked(now, brief)}
			line = strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), " | ")
			if utf8.RuneCountInString(line) <= width {
				break
			}
		}
		return line
	}
}

// done returns how much is done, and how much there is to do if that is known.
func (p *Progress) done() (done, total string) {
	n, of, format := p.Done.Load(), p.Total.Load(), humanize.Comma
	if p.window.Load().Unit == spec.Bytes && p.Bytes.Load() > 0 {
		n, of, format = p.Bytes.Load(), p.TotalBytes.Load(), func(n int64) string { return humanize.Bytes(uint64(n)) }
	}
	if of > 0 {
		total = format(of)
	}
	return format(n), total
}

func (p *Progress) counts() string {
	counts, total := p.done()
	if total != "" {
		counts += "/" + total
	}
	return counts + " done" + figure(p.Failed.Load(), "failed") + figure(p.Dropped.Load(), "dropped") + figure(p.Running.Load(), "running")
}

func figure(n int64, what string) string {
	if n == 0 {
		return ""
	}
	return ", " + humanize.Comma(n) + " " + what
}

// rateLocked returns what was spent in the last period of the window.
func (p *Progress) rateLocked(now time.Time) string {
	w, spent := *p.window.Load(), p.spent.Load()
	span := max(w.Period, time.Second)
	if now.Sub(p.samples[len(p.samples)-1].at) >= span/128 {
		p.samples = append(p.samples, sample{now, spent})
	}
	for len(p.samples) > 1 && now.Sub(p.samples[1].at) >= span-span/128 {
		p.samples = p.samples[1:]
	}
	amount := float64(spent - p.samples[0].spent)
	// Samples are taken only when the line is asked for, so the oldest may be far older than that.
	if age := now.Sub(p.samples[0].at); age > w.Period && (w.Period < span || age > span+2*redraw) {
		amount *= float64(w.Period) / float64(age)
	}
	shown := strings.TrimSpace(humanize.Commaf(math.Round(amount*10)/10) + " " + w.Unit)
	if w.Unit == spec.Bytes {
		shown = humanize.Bytes(uint64(amount))
	}
	w.Zone = nil
	_, period, _ := strings.Cut(w.String(), "/")
	return shown + "/" + period
}

func (p *Progress) waitLocked(now time.Time, brief bool) string {
	left := p.retryAt.Sub(now)
	// Nobody knows when a place will be free, so the refusal is repeated every moment.
	if (p.refusal.Cause == throttle.Busy || p.refusal.Cause == throttle.Reserved) && left > -throttle.Recheck {
		return "waiting for a place (" + text.Reason(p.refusal) + ")"
	}
	if left < briefWait {
		return ""
	}
	if brief {
		return fmt.Sprintf("next %s (%s)", text.Duration(left), text.Reason(p.refusal))
	}
	return fmt.Sprintf("next slot in %s (%s)", text.Duration(left.Round(briefWait)), text.Reason(p.refusal))
}

func (p *Progress) endLocked(now time.Time, brief bool) string {
	switch left := p.endsAt.Sub(now).Round(time.Second); {
	case left <= 0:
		return ""
	case brief:
		return "ends in " + text.Duration(left)
	default:
		return fmt.Sprintf("ends %s (in %s)", text.Clock(p.endsAt), text.Duration(left))
	}
}

// Summary says how the run went. atLeast means that not all input was read.
func (p *Progress) Summary(atLeast bool) string {
	done, _ := p.done()
	summary := done + " done" + figure(p.Resumed.Load(), "done earlier") +
		figure(p.Failed.Load(), "failed") + figure(p.Dropped.Load(), "dropped")
	if atLeast {
		summary += ", more left"
	} else {
		summary += figure(p.Left.Load(), "left")
	}
	return summary + ", in " + text.Duration(time.Since(p.started)) + p.drops.detail()
}
