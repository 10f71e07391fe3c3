package throttle_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
)

// withoutSpec returns a limiter that obeys only the budget's own limit.
func withoutSpec(t *testing.T, b *throttle.Budget) *throttle.Limiter {
	t.Helper()
	l, err := throttle.New(spec.Spec{}, throttle.Options{Budget: b})
	require.NoError(t, err)
	return l
}

func set(t *testing.T, b *throttle.Budget, text string) {
	t.Helper()
	require.NoError(t, b.Set(t.Context(), throttle.Limit{Spec: spec.MustParse(text)}))
}

func TestARememberedLimitOnlyTightens(t *testing.T) {
	onEveryStore(t, func(t *testing.T, open opener) {
		require.Equal(t, 2, drain(t, newLimiter(t, "2/1h", throttle.Options{Budget: open("a")}), throttle.Request{}))
		for _, text := range []string{"100/s", "unlimited", "50/1h"} {
			require.True(t, newLimiter(t, text, throttle.Options{Budget: open("a")}).Allow())
			require.True(t, newLimiter(t, text, throttle.Options{Budget: open("a"), Keyed: true}).AllowKey("x"))
			d := take(t, withoutSpec(t, open("a")), throttle.Request{})
			assert.Equal(t, "2/1h", d.Window.String(), text)
			assert.Equal(t, throttle.Remembered, d.Origin)
		}
		set(t, open("a"), "10/1h")
		assert.Equal(t, 2, drain(t, withoutSpec(t, open("a")), throttle.Request{}), "setting refunds nothing")
	})
}

func TestASetLimitBindsRunningCallers(t *testing.T) {
	onEveryStore(t, func(t *testing.T, open opener) {
		running := newLimiter(t, "100/1h", throttle.Options{Budget: open("a")})
		require.True(t, running.Allow())
		require.NoError(t, open("a").Set(t.Context(), throttle.Limit{Spec: spec.MustParse("6/1h"), PerKey: spec.MustParse("2/1h")}))
		assert.Equal(t, 2, drain(t, running, throttle.Request{Key: "x"}))
		assert.Equal(t, 2, drain(t, running, throttle.Request{Key: "y"}))
		assert.Equal(t, 1, drain(t, running, throttle.Request{Key: "z"}))

		set(t, open("a"), "1000/1h")
		assert.Equal(t, 94, drain(t, running, throttle.Request{}), "its own spec still binds")
		set(t, open("a"), "3/1h")
		require.NoError(t, open("a").Reset(t.Context()))
		obedient := withoutSpec(t, open("a"))
		assert.Equal(t, 3, drain(t, obedient, throttle.Request{}), "the limit survives a reset")

		require.NoError(t, open("a").Remove(t.Context()))
		_, err := obedient.Take(t.Context(), throttle.Request{})
		require.Error(t, err, "without a limit, nothing runs")
		assert.Equal(t, 100, drain(t, running, throttle.Request{}))
	})
}

func TestASetLimitNeverExpires(t *testing.T) {
	store := newSteppingStore()
	set(t, &throttle.Budget{Store: store}, "1/s")
	assert.Greater(t, time.Until(store.expires), 100*365*spec.Day)
}

func TestANewWindowCountsTheLastDay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := &throttle.Budget{Store: newSteppingStore(), Keep: spec.Day}
		quick := newLimiter(t, "10/1s", throttle.Options{Budget: budget, Keyed: true})
		for range 3000 {
			time.Sleep(36 * time.Second) // a hundred an hour, for thirty hours
			require.True(t, quick.AllowKey("k"))
		}
		for text, spent := range map[string]float64{"5000/1m": 2, "5000/1h": 100, "5000/1d": 2400} {
			for _, keyed := range []bool{false, true} {
				left, err := newLimiter(t, text, throttle.Options{Budget: budget, Keyed: keyed}).Remaining(t.Context(), "k")
				require.NoError(t, err)
				counted := float64(5000 - left[0].Remaining)
				assert.True(t, spent <= counted && counted <= 1.3*spent+3, "%s counts %v of %v", text, counted, spent)
			}
		}
	})
}

func TestAWaiterGetsPastAGreedyCallerOfAnySpec(t *testing.T) {
	for _, c := range []struct {
		greedy       string
		busy, polite throttle.Options
	}{
		{"11/1s", throttle.Options{}, throttle.Options{}},
		{"1000/1s", throttle.Options{Mode: throttle.Bucket}, throttle.Options{Margin: throttle.DefaultMargin}},
		{"10/1s", throttle.Options{Keyed: true}, throttle.Options{Keyed: true, Margin: throttle.DefaultMargin}},
		{"12/1s", throttle.Options{Keyed: true, Mode: throttle.Even}, throttle.Options{Keyed: true, Mode: throttle.Fixed}},
	} {
		synctest.Test(t, func(t *testing.T) {
			store := newSteppingStore()
			c.busy.Budget, c.polite.Budget = &throttle.Budget{Store: store}, &throttle.Budget{Store: store}
			greedy := newLimiter(t, c.greedy, c.busy)
			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			go func() {
				for greedy.Wait(ctx) == nil {
					continue
				}
			}()
			time.Sleep(2950 * time.Millisecond)
			assert.LessOrEqual(t, waitTimes(t, newLimiter(t, "10/1s", c.polite), throttle.Request{}, 1)[0], 2.0, c.greedy)
		})
	}
}

func TestAThousandWaitersAreServedInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const waiters, rate = 1000, 250
		store, start := newSteppingStore(), time.Now()
		require.Equal(t, rate, drain(t, newLimiter(t, "250/1s", throttle.Options{Budget: &throttle.Budget{Store: store}}), throttle.Request{}))
		var wg sync.WaitGroup
		for i := range waiters {
			wg.Go(func() {
				assert.NoError(t, newLimiter(t, "250/1s", throttle.Options{Budget: &throttle.Budget{Store: store}}).Wait(t.Context()))
				assert.Equal(t, time.Duration(1+i/rate)*time.Second, time.Since(start), "waiter %d", i)
			})
			time.Sleep(100 * time.Microsecond)
		}
		assert.Less(t, len(store.record("root")), 10*waiters)
		wg.Wait()
	})
}

func TestAKeyThatWaitsHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, "1/1m", throttle.Options{Keyed: true, Total: spec.MustParse("2/1m")})
		require.Equal(t, 1, drain(t, l, throttle.Request{Key: "a", Ticket: &throttle.Ticket{}}))
		assert.True(t, l.AllowKey("b"))
	})
}

func TestALaterSectionIsKeptUnlessItIsRequired(t *testing.T) {
	store := newSteppingStore()
	l := newLimiter(t, "5/1h", throttle.Options{Budget: &throttle.Budget{Store: store}})
	addSection := func(tag byte) {
		record := store.records["root"]
		store.records["root"] = sealed(append(record[:len(record)-8:len(record)-8], 2*tag, 5, 0, 0, 0, 'l', 'a', 't', 'e', 'r'))
	}
	require.True(t, l.Allow())
	addSection(40)
	assert.Equal(t, 4, drain(t, l, throttle.Request{}))
	assert.Contains(t, string(store.records["root"]), "later")
	addSection(41)
	_, err := l.Take(t.Context(), throttle.Request{})
	assert.ErrorIs(t, err, throttle.ErrNewerFormat)
}

func TestACostInAnyUnitLeavesTheBudgetWhole(t *testing.T) {
	store := newSteppingStore()
	set(t, &throttle.Budget{Store: store}, "8/1h")
	for _, unit := range []string{"gb", "m", "s3", "rpm", "€", "concurrent", "a b", "tokens"} {
		budget := &throttle.Budget{Store: store, Warn: func(message string) { t.Error(message) }}
		assert.True(t, take(t, withoutSpec(t, budget), throttle.Request{Costs: []throttle.Cost{{Unit: unit, Amount: 1}}}).Allowed, unit)
	}
	assert.False(t, withoutSpec(t, &throttle.Budget{Store: store}).Allow())
}

func TestALimitCanBeSetAgainAndAgain(t *testing.T) {
	onEveryStore(t, func(t *testing.T, open opener) {
		budget := open("a")
		set(t, budget, "1/s,1 usd/ever")
		running := take(t, withoutSpec(t, open("a")), reserve(usd(0.9))).Grant
		for i := range 100 {
			set(t, budget, fmt.Sprintf("%[1]d/s,%[1]d usd/ever", 2+i))
		}
		assert.Equal(t, "0.9 usd", status(t, budget).Windows[1].Spent.String())
		require.NoError(t, running.Settle(t.Context(), usd(0.01)))
		if budget.Store != nil {
			assert.Equal(t, "0.01 usd", status(t, budget).Windows[1].Spent.String(), "a raised cap still gets the refund")
		}
	})
}

func TestANewBucketStartsAsEmptyAsTheOld(t *testing.T) {
	budget, now := &throttle.Budget{}, epoch
	require.True(t, newLimiter(t, "1000/2m", throttle.Options{Budget: budget}).AllowAt(now))
	l := newLimiter(t, "10/1m", throttle.Options{Budget: budget, Mode: throttle.Bucket})
	for range 600 {
		for now = now.Add(time.Second); l.AllowAt(now); {
			continue
		}
	}
	assert.False(t, newLimiter(t, "10/1m", throttle.Options{Budget: budget, Mode: throttle.Bucket, Margin: throttle.DefaultMargin}).AllowAt(now))
}

func TestKeysThatNeverExpireEndTheWaitForRoom(t *testing.T) {
	l := newLimiter(t, "1/ever", throttle.Options{Keyed: true, MaxKeys: 1})
	require.True(t, l.AllowKey("a"))
	assert.True(t, take(t, l, throttle.Request{Key: "b"}).Final)
}

func TestAReplacedWindowIsOutOfForceButKeepsItsSpending(t *testing.T) {
	onEveryStore(t, func(t *testing.T, open opener) {
		require.NoError(t, open("a").Set(t.Context(), throttle.Limit{Spec: spec.MustParse("2/1d"), PerKey: spec.MustParse("2/2d")}))
		require.Equal(t, 2, drain(t, withoutSpec(t, open("a")), throttle.Request{}))
		require.NoError(t, open("a").Set(t.Context(), throttle.Limit{Spec: spec.MustParse("1000/1h"), PerKey: spec.MustParse("900/1h")}))

		s := status(t, open("a"))
		assert.Len(t, s.Windows, 2)
		assert.Equal(t, throttle.OK, s.Pressure)
		polite, err := throttle.New(spec.Spec{}, throttle.Options{Budget: open("a"), YieldAt: throttle.Concerning})
		require.NoError(t, err)
		assert.True(t, polite.Allow())

		assert.False(t, newLimiter(t, "2/1d", throttle.Options{Budget: open("a")}).Allow())
		assert.Len(t, status(t, open("a")).Windows, 3, "a caller has brought it again")
	})
}

func TestKeysCountOnceThereAreWindowsForThem(t *testing.T) {
	budget := &throttle.Budget{Store: newSteppingStore(), Keep: spec.Day}
	set(t, budget, "100/1h")
	l, err := throttle.New(spec.Spec{}, throttle.Options{Budget: budget, Keyed: true})
	require.NoError(t, err)
	require.True(t, l.AllowKey("a") && l.AllowKey("b"))
	require.NoError(t, budget.Set(t.Context(), throttle.Limit{Spec: spec.MustParse("100/1h"), PerKey: spec.MustParse("2/1h")}))
	assert.EqualValues(t, 2, status(t, budget).Keys)
}

func TestACallerWithoutASpecStopsEvenIfAnotherBeginsARemovedBudgetAgain(t *testing.T) {
	onEveryStore(t, func(t *testing.T, open opener) {
		set(t, open("set"), "5/1h")
		require.True(t, newLimiter(t, "5/1h", throttle.Options{Budget: open("remembered")}).Allow())
		for _, name := range []string{"set", "remembered"} {
			obedient := withoutSpec(t, open(name))
			require.True(t, obedient.Allow())
			require.NoError(t, open(name).Remove(t.Context()))
			require.True(t, newLimiter(t, "1000/1h", throttle.Options{Budget: open(name)}).Allow())
			_, err := obedient.Take(t.Context(), throttle.Request{})
			assert.ErrorIs(t, err, throttle.ErrNoBudget, name)
		}
	})
}

func TestWaitersKeepTheirOrderThroughAPauseOrAServersWait(t *testing.T) {
	for name, stop := range map[string]func(context.Context, *throttle.Budget) error{
		"pause": func(ctx context.Context, b *throttle.Budget) error { return b.Pause(ctx, 3*time.Second) },
		"pause that is ended": func(ctx context.Context, b *throttle.Budget) error {
			time.AfterFunc(3*time.Second, func() { assert.NoError(t, b.Pause(ctx, 0)) })
			return b.Pause(ctx, time.Hour)
		},
		"server": func(ctx context.Context, b *throttle.Budget) error {
			return b.Observe(ctx, throttle.Answer{Feedback: throttle.Feedback{Wait: 3 * time.Second}})
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			store := newSteppingStore()
			require.NoError(t, stop(t.Context(), &throttle.Budget{Store: store}))
			const waiters = 8
			served := make(chan int)
			for i := range waiters {
				go func() {
					assert.NoError(t, newLimiter(t, "1/300ms", throttle.Options{Budget: &throttle.Budget{Store: store}}).Wait(t.Context()))
					served <- i
				}()
				time.Sleep(210 * time.Millisecond)
			}
			assert.Equal(t, waiters, status(t, &throttle.Budget{Store: store}).Waiters, name)
			for i := range waiters {
				assert.Equal(t, i, <-served, name)
			}
		})
	}
}
