package throttle_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/time/rate"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
)

type event struct {
	at   time.Time
	cost int64
}

// fits decides from the definition of each mode and the whole history.
func fits(mode throttle.Mode, w spec.Window, past []event, next event) bool {
	if len(past) == 0 {
		return true
	}
	used := next.cost
	switch mode {
	case throttle.Burst, throttle.Bucket:
		refill := map[throttle.Mode]int64{throttle.Burst: 1, throttle.Bucket: w.Count}[mode]
		// No stretch may hold more than a full bucket and its refills.
		for i := len(past) - 1; i >= 0; i-- {
			if used += past[i].cost; used > w.Count+int64(next.at.Sub(past[i].at))*refill/int64(w.Period) {
				return false
			}
		}
		return true
	case throttle.Interval, throttle.Fixed:
		origin := past[0].at
		if mode == throttle.Fixed {
			origin = time.Unix(0, 0)
		}
		for _, e := range past {
			if e.at.Sub(origin)/w.Period == next.at.Sub(origin)/w.Period {
				used += e.cost
			}
		}
	default:
		for _, e := range past {
			if next.at.Sub(e.at) < w.Period {
				used += e.cost
			}
		}
	}
	return used <= w.Count
}

func fitsAll(mode throttle.Mode, s spec.Spec, past []event, next event) bool {
	for _, w := range s.Windows {
		if !fits(mode, w, past, next) {
			return false
		}
	}
	return true
}

func randomSpec(r *rand.Rand) string {
	var parts []string
	for range 1 + r.IntN(3) {
		parts = append(parts, fmt.Sprintf("%d/%dms", 3+r.IntN(20), 1+r.IntN(5000)))
	}
	return strings.Join(parts, ",")
}

// The model never hears of refusals, so agreeing with it also shows that they spend nothing.
func TestDecisionsMatchABruteForceModel(t *testing.T) {
	for seed := range uint64(300) {
		r := rand.New(rand.NewPCG(seed, 1))
		mode, text := throttle.Mode(seed/2%6), randomSpec(r)
		budget := &throttle.Budget{}
		if seed%2 == 1 {
			budget.Store = newSteppingStore()
		}
		l := newLimiter(t, text, throttle.Options{Mode: mode, Budget: budget, Keyed: seed%5 == 0})
		s := spec.MustParse(text)
		var past []event
		ask := func(e event) throttle.Decision {
			d, err := l.TakeAt(t.Context(), e.at, throttle.Request{Key: "k", Costs: events(e.cost)})
			require.NoError(t, err)
			// Spacing may refuse what the windows allow, but never the reverse.
			if want := fitsAll(mode, s, past, e); d.Allowed != want && (mode != throttle.Even || d.Allowed) {
				t.Fatalf("seed %d, %s %s: event %d at %v allowed = %v", seed, mode, text, len(past), e.at.Sub(epoch), d.Allowed)
			}
			if d.Allowed {
				past = append(past, e)
			}
			return d
		}
		now := epoch
		for range 120 {
			now = now.Add(time.Duration(r.IntN(3)*r.IntN(300_000)*(1+r.IntN(40)/39*30)) * time.Microsecond)
			e := event{now, int64(1 + r.IntN(3))}
			if d := ask(e); !d.Allowed && r.IntN(2) == 0 {
				now = d.RetryAt()
				require.False(t, ask(event{now.Add(-time.Microsecond), e.cost}).Allowed, "seed %d: early retry", seed)
				require.True(t, ask(event{now, e.cost}).Allowed, "seed %d: retry on time", seed)
			}
		}
	}
}

func TestLargeWindowsNeverExceedAndWasteUnderAThousandth(t *testing.T) {
	const count, period = 50_000, time.Second
	l := newLimiter(t, "50k/s", throttle.Options{})
	r := rand.New(rand.NewPCG(7, 7))
	var granted []time.Time
	oldest := 0
	for now := epoch; now.Before(epoch.Add(4 * period)); now = now.Add(time.Duration(r.IntN(25_000))) {
		for oldest < len(granted) && now.Sub(granted[oldest]) >= period {
			oldest++
		}
		held := len(granted) - oldest
		if l.AllowAt(now) {
			granted = append(granted, now)
			if held >= count {
				t.Fatalf("allowed with %d in the window", held)
			}
		} else if held < count-count/1000 {
			t.Fatalf("refused with only %d in the window", held)
		}
	}
	require.Greater(t, len(granted), 3*count)
}

func TestBothBucketModesAgreeWithAPlainRateLimiter(t *testing.T) {
	for seed := range uint64(60) {
		r := rand.New(rand.NewPCG(seed, 3))
		count, period := 3+r.IntN(60), time.Duration(1+r.IntN(9000))*time.Millisecond
		o, refill, burst := throttle.Options{Mode: throttle.Bucket}, count, count
		switch seed % 3 {
		case 0:
			o.Mode, refill = throttle.Burst, 1
		case 1:
			burst = 3 + r.IntN(200)
			o.Burst = int64(burst)
		}
		if seed%2 == 0 {
			o.Budget = &throttle.Budget{Store: newSteppingStore()}
		}
		l := newLimiter(t, fmt.Sprintf("%d/%v", count, period), o)
		plain := rate.NewLimiter(rate.Limit(float64(refill)/period.Seconds()), burst)
		now, refused := epoch, 0
		for i := range 1000 {
			now = now.Add(time.Duration(r.Int64N(2 * int64(period) / int64(refill) * int64(1+r.IntN(100)/99*50))))
			cost := 1 + r.IntN(3)
			d, err := l.TakeAt(t.Context(), now, throttle.Request{Costs: events(int64(cost))})
			require.NoError(t, err)
			reserved := plain.ReserveN(now, cost)
			require.InDelta(t, reserved.DelayFrom(now), d.Wait, 10, "seed %d, event %d", seed, i)
			if !d.Allowed {
				reserved.CancelAt(now)
				refused++
			}
		}
		require.Positive(t, refused, "seed %d", seed)
	}
}

func TestTimeGoingBackwardsCreatesNoSlot(t *testing.T) {
	for mode := range throttle.Bucket + 1 {
		l := newLimiter(t, "1/1m", throttle.Options{Mode: mode})
		require.True(t, l.AllowAt(epoch), mode)
		for _, at := range []time.Time{epoch.Add(-time.Hour), epoch, {}, epoch.Add(59 * time.Second)} {
			require.False(t, l.AllowAt(at), "%s at %v", mode, at)
		}
		require.True(t, l.AllowAt(epoch.Add(time.Minute)), mode)
	}
}
