package throttle_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
)

func tokens(n int64) throttle.Cost { return throttle.Cost{Unit: "tokens", Amount: n} }

func reserve(costs ...throttle.Cost) throttle.Request {
	return throttle.Request{Key: "k", Open: true, Costs: costs}
}

func usd(amount float64) throttle.Cost {
	return throttle.Cost{Unit: "usd", Millionths: int64(math.Round(amount * 1e6))}
}

// In the model an event counts at its reserved cost until it is settled, and at its real cost from then on.
func TestSettlingNeverCreatesASlot(t *testing.T) {
	for seed := range uint64(90) {
		synctest.Test(t, func(t *testing.T) {
			r := rand.New(rand.NewPCG(seed, 2))
			mode, count := throttle.Mode(seed%6), []int64{40, 900, 6000}[seed/6%3]
			unit := []string{"", "tokens"}[seed/18%2]
			s := spec.MustParse(fmt.Sprintf("%d %s/%dms", count, unit, 200+r.IntN(2000)))
			budget := &throttle.Budget{}
			if r.IntN(2) == 0 {
				budget.Store = newSteppingStore()
			}
			l, err := throttle.New(s, throttle.Options{Mode: mode, Budget: budget, Keyed: r.IntN(2) == 0, Refundable: true})
			require.NoError(t, err)
			var past []event
			open := map[int]*throttle.Grant{}
			for range 700 {
				time.Sleep(time.Duration(r.IntN(2)*r.IntN(9000)*(1+r.IntN(60)/59*80)) * time.Microsecond)
				e := event{time.Now(), 1 + r.Int64N([]int64{4, count / 8}[r.IntN(2)])}
				d := take(t, l, reserve(throttle.Cost{Unit: unit, Amount: e.cost}))
				want := fitsAll(mode, s, past, e)
				require.False(t, d.Allowed && !want, "seed %d, %s %s: event %d passed the limit", seed, mode, s, len(past))
				if exact := count <= 1024 && (mode == throttle.Sliding || mode == throttle.Interval || mode == throttle.Fixed); exact {
					require.Equal(t, want, d.Allowed, "seed %d, %s %s: event %d", seed, mode, s, len(past))
				}
				if d.Allowed {
					open[len(past)], past = d.Grant, append(past, e)
				}
				for i := max(len(past)-12, 0) * min(r.IntN(30), 1); i < len(past); i++ {
					if g := open[i]; g != nil && r.IntN(4) == 0 {
						past[i].cost = r.Int64N(past[i].cost + 1 + int64(r.IntN(8)/7*3))
						require.NoError(t, g.Settle(t.Context(), throttle.Cost{Unit: unit, Amount: past[i].cost}))
						require.NoError(t, g.Refund(t.Context()), "only the first end counts")
						delete(open, i)
					}
				}
			}
			for _, g := range open {
				require.NoError(t, g.End(t.Context()))
			}
		})
	}
}

// Reservations count while work runs, so this needs work that is short beside the period.
func TestABatchThatReservesTwelveTimesItsCostUsesTheWindow(t *testing.T) {
	for _, mode := range []throttle.Mode{throttle.Sliding, throttle.Even, throttle.Bucket, throttle.Interval, throttle.Fixed} {
		synctest.Test(t, func(t *testing.T) {
			const periods, count = 20, 90_000
			l := newLimiter(t, "90k tokens/1m", throttle.Options{Mode: mode, Margin: throttle.DefaultMargin})
			r := rand.New(rand.NewPCG(uint64(mode), 5))
			workers, start := make(chan struct{}, 64), time.Now()
			var past []event
			var used int64
			for time.Since(start) < periods*time.Minute {
				workers <- struct{}{}
				d, err := l.WaitFor(t.Context(), reserve(tokens(2400)))
				require.NoError(t, err)
				e, takes := event{time.Now(), 100 + r.Int64N(200)}, time.Duration(100+r.IntN(200))*time.Millisecond
				if len(past)%50 == 0 {
					require.True(t, fitsAll(mode, spec.MustParse("90k/1m"), past, e), mode)
				}
				past, used = append(past, e), used+e.cost
				time.AfterFunc(takes, func() {
					assert.NoError(t, d.Grant.Settle(t.Context(), tokens(e.cost)))
					<-workers
				})
			}
			time.Sleep(time.Minute)
			assert.Greater(t, float64(used)/(periods*count), 0.9, mode)
		})
	}
}

func TestAMoneyCapIsExactAndFinal(t *testing.T) {
	onEveryStore(t, func(t *testing.T, open opener) {
		l := newLimiter(t, "0.1 usd/ever", throttle.Options{Budget: open("cap")})
		first := take(t, l, reserve(usd(0.09)))
		d := take(t, l, reserve(usd(0.02)))
		require.False(t, d.Allowed || d.Final, "the open grant may give some back")
		assert.Equal(t, "0.09 usd", status(t, open("cap")).Open[0].Reserved[0].String())
		require.NoError(t, first.Grant.Settle(t.Context(), usd(0.003)))

		n := 1
		for d = take(t, l, reserve(usd(0.02))); d.Allowed; d = take(t, l, reserve(usd(0.02))) {
			require.NoError(t, d.Grant.Settle(t.Context(), usd(0.003)))
			n++
		}
		assert.Equal(t, 27, n)
		assert.True(t, d.Final)
		assert.Equal(t, "0.081 usd", status(t, open("cap")).Windows[0].Spent.String())
		_, err := l.WaitFor(t.Context(), reserve(usd(0.02)))
		require.ErrorAs(t, err, new(*throttle.RefusedError))

		require.NoError(t, take(t, l, reserve(usd(0.019))).Grant.Settle(t.Context(), usd(0.05)))
		assert.Equal(t, "0.131 usd", status(t, open("cap")).Windows[0].Spent.String(), "an overrun is owed")
	})
}

func TestSettlingAfterAResetGivesNothingBack(t *testing.T) {
	onEveryStore(t, func(t *testing.T, open opener) {
		l := newLimiter(t, "10 tokens/1h", throttle.Options{Keyed: true, Total: spec.MustParse("10 tokens/ever"), Budget: open("a")})
		early := take(t, l, reserve(tokens(10)))
		require.NoError(t, open("a").Reset(t.Context()))
		require.NoError(t, take(t, l, reserve(tokens(10))).Grant.End(t.Context()))
		require.NoError(t, early.Grant.Refund(t.Context()))
		for _, w := range status(t, open("a")).Windows {
			assert.Zero(t, w.Remaining, w.Window)
		}
	})
}

func TestWhatARefundAndARefusalGiveBack(t *testing.T) {
	onEveryStore(t, func(t *testing.T, open opener) {
		l := newLimiter(t, "5/1h,100 tokens/1h", throttle.Options{Keyed: true, Total: spec.MustParse("9/1d"), Refundable: true, Budget: open("a")})
		remaining := func() (figures []int64) {
			left, err := l.Remaining(t.Context(), "k")
			require.NoError(t, err)
			for _, w := range left {
				figures = append(figures, w.Remaining)
			}
			return figures
		}
		require.NoError(t, take(t, l, reserve(tokens(60))).Grant.Refund(t.Context()))
		assert.Equal(t, []int64{5, 100, 9}, remaining())
		g := take(t, l, reserve(tokens(60))).Grant
		require.NoError(t, g.Answer(t.Context(), throttle.Feedback{Limited: true}))
		require.NoError(t, g.End(t.Context()))
		assert.Equal(t, []int64{4, 100, 8}, remaining(), "a refused attempt keeps its event")
	})
}

func TestPlacesAreSharedAndFreedInOrder(t *testing.T) {
	onEveryStore(t, func(t *testing.T, open opener) {
		caller := func() *throttle.Limiter {
			return newLimiter(t, "1 at once", throttle.Options{Keyed: true, Total: spec.MustParse("2 at once"), Budget: open("a")})
		}
		a := take(t, caller(), throttle.Request{Key: "a", Open: true})
		assert.True(t, take(t, caller(), throttle.Request{Key: "a", Open: true}).Local)
		b := take(t, caller(), throttle.Request{Key: "b", Open: true})
		require.True(t, a.Allowed && b.Allowed)
		_, err := caller().Take(t.Context(), throttle.Request{Key: "c"})
		require.ErrorIs(t, err, throttle.ErrNoHolder)

		require.NoError(t, open("a").Reset(t.Context()))
		assert.Len(t, status(t, open("a")).Open, 2, "a reset does not end running work")
		first, waiter := throttle.Request{Key: "c", Open: true, Ticket: &throttle.Ticket{}}, caller()
		assert.Equal(t, throttle.Busy, take(t, waiter, first).Cause)
		require.NoError(t, a.Grant.End(t.Context()))
		c := take(t, waiter, first)
		require.True(t, c.Allowed)
		require.NoError(t, b.Grant.End(t.Context()))
		require.NoError(t, c.Grant.End(t.Context()))
		assert.Empty(t, status(t, open("a")).Open)
	})
}

func TestALeaseLastsAsLongAsItsHolder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newSteppingStore()
		link := &cutStore{Store: store}
		holder := newLimiter(t, "1 at once", throttle.Options{Budget: &throttle.Budget{Store: link}})
		other := newLimiter(t, "1 at once", throttle.Options{Budget: &throttle.Budget{Store: store}})
		held := take(t, holder, throttle.Request{Open: true})
		time.Sleep(time.Hour)
		require.False(t, take(t, other, throttle.Request{Open: true}).Allowed)

		link.cut.Store(true)
		start := time.Now()
		assert.False(t, holder.Allow())
		assert.Zero(t, time.Since(start), "Allow does not wait for a store that has gone")
		d, err := other.WaitFor(t.Context(), throttle.Request{Open: true})
		require.NoError(t, err)
		assert.InDelta(t, 12.5, time.Since(start).Seconds(), 2.6)
		link.cut.Store(false)
		require.NoError(t, held.Grant.End(t.Context()))
		assert.Len(t, status(t, other.Budget()).Open, 1, "the late end frees no other's place")
		require.NoError(t, d.Grant.End(t.Context()))
	})
}

func TestAForecastFollowsRealCosts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, "1000 tokens/1m", throttle.Options{})
		require.NoError(t, take(t, l, reserve(tokens(500))).Grant.Settle(t.Context(), tokens(50)))
		got, err := l.Forecast(t.Context(), reserve(tokens(500)), 59, 0)
		require.NoError(t, err)
		assert.Equal(t, 2*time.Minute, got)
	})
}

func TestALooserCallersRefundFillsNoBucket(t *testing.T) {
	onEveryStore(t, func(t *testing.T, open opener) {
		strict := newLimiter(t, "2/1h", throttle.Options{Mode: throttle.Bucket, Budget: open("a")})
		require.Equal(t, 2, drain(t, strict, throttle.Request{}))
		loose := newLimiter(t, "100/s", throttle.Options{Refundable: true, Budget: open("a")})
		for range 3 {
			require.NoError(t, take(t, loose, throttle.Request{Open: true}).Grant.Refund(t.Context()))
		}
		assert.False(t, strict.Allow())
	})
}
