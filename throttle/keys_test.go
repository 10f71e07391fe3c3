package throttle_test

import (
	"context"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/filestore"
)

func setKey(t require.TestingT, b *throttle.Budget, key, text string) {
	require.NoError(t, b.SetKey(context.Background(), key, spec.MustParse(text), throttle.Sliding, 0))
}

func TestAKeysOwnLimitReachesRunningCallers(t *testing.T) {
	onEveryStore(t, func(t *testing.T, open opener) {
		set(t, open("a"), "100/1h")
		running := withoutSpec(t, open("a"))
		require.True(t, running.AllowKey("search"))
		setKey(t, open("a"), "search", "2/1h")
		assert.Equal(t, 2, drain(t, running, throttle.Request{Key: "search"}))
		setKey(t, open("a"), "search", "5/1h")
		assert.Equal(t, 3, drain(t, running, throttle.Request{Key: "search"}), "raising it refunds nothing")
		require.NoError(t, open("a").RemoveKey(t.Context(), "search"))
		assert.Equal(t, 94, drain(t, running, throttle.Request{Key: "search"}))
	})
}

func TestDroppedEventsAreToldToTheKeysNextGrant(t *testing.T) {
	onEveryStore(t, func(t *testing.T, open opener) {
		caller := func() *throttle.Limiter {
			return newLimiter(t, "9/1h", throttle.Options{Keyed: true, Budget: open("a")})
		}
		require.NoError(t, caller().NoteDropped(t.Context(), "x", 2))
		require.NoError(t, caller().NoteDropped(t.Context(), "x", 3))
		var told []int64
		for _, key := range []string{"y", "x", "x"} {
			told = append(told, take(t, caller(), throttle.Request{Key: key}).Dropped)
		}
		assert.Equal(t, []int64{0, 5, 0}, told)
	})
}

func TestANewLimitCountsWhatWasSpentUnderTheOld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, "10/1s", throttle.Options{})
		waitTimes(t, l, throttle.Request{}, 100)
		set(t, l.Budget(), "100/1h")
		time.Sleep(time.Minute)
		assert.False(t, l.Allow())
	})
}

func TestACapThatComesLaterCountsRunningWork(t *testing.T) {
	onEveryStore(t, func(t *testing.T, open opener) {
		l := newLimiter(t, "100/1h", throttle.Options{Budget: open("q")})
		var grants []*throttle.Grant
		for range 8 {
			grants = append(grants, take(t, l, throttle.Request{Open: true}).Grant)
		}
		set(t, open("q"), "2 at once")
		other := withoutSpec(t, open("q"))
		for _, g := range grants[1:] {
			require.Equal(t, throttle.Busy, take(t, other, throttle.Request{Open: true}).Cause)
			require.NoError(t, g.End(t.Context()))
			require.NoError(t, l.Budget().Flush(t.Context()))
		}
		held := take(t, other, throttle.Request{Open: true})
		require.True(t, held.Allowed)

		require.NoError(t, open("q").Remove(t.Context()))
		set(t, open("q"), "2 at once")
		assert.Equal(t, throttle.Busy, take(t, withoutSpec(t, open("q")), throttle.Request{Open: true}).Cause, "a removal leaves the places")
		require.NoError(t, held.Grant.End(t.Context()))
		require.NoError(t, grants[0].End(t.Context()))
		require.NoError(t, l.Budget().Flush(t.Context()))
	})
}

func TestTheEndOfTheLastGrantIsSavedUnasked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newSteppingStore()
		l := newLimiter(t, "9/1h", throttle.Options{Budget: &throttle.Budget{Store: store}})
		require.NoError(t, take(t, l, throttle.Request{Open: true}).Grant.End(t.Context()))
		time.Sleep(50 * time.Millisecond)
		synctest.Wait()
		assert.Empty(t, status(t, &throttle.Budget{Store: store}).Open)
		assert.Equal(t, 2, store.writes)
	})
}

func TestRunningWorkSpendsMorePastThoseWhoWaitForItsPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, "1 at once,3/1h,1000B/1s", throttle.Options{})
		piece := throttle.Cost{Unit: spec.Bytes, Amount: 1000}
		g, start := take(t, l, reserve(piece)).Grant, time.Now()
		waiter := reserve(piece)
		waiter.Ticket = &throttle.Ticket{}
		require.False(t, take(t, l, waiter).Allowed)
		for range 5 {
			require.NoError(t, g.Spend(t.Context(), piece))
		}
		assert.Equal(t, 5*time.Second, time.Since(start))
		assert.EqualValues(t, 1, status(t, l.Budget()).Windows[1].Used, "it is no event")
	})
}

func TestABucketHoldsAmountsThatPassThirtyTwoBits(t *testing.T) {
	l := newLimiter(t, "10GB/1h", throttle.Options{Mode: throttle.Bucket})
	req := throttle.Request{Costs: []throttle.Cost{{Unit: spec.Bytes, Amount: 1e9}}}
	for i := range 11 {
		d, err := l.TakeAt(t.Context(), epoch, req)
		require.NoError(t, err)
		assert.Equal(t, time.Duration(i/10)*6*time.Minute, d.Wait)
	}
}

func TestAWrappedStoreKeepsItsLocks(t *testing.T) {
	store := filestore.New(t.TempDir())
	defer func() { assert.NoError(t, store.Close()) }()
	l := newLimiter(t, "1 at once", throttle.Options{Budget: &throttle.Budget{Store: &cutStore{Store: store}, Name: "a"}})
	g := take(t, l, throttle.Request{Open: true}).Grant
	assert.NotNil(t, g.Lock())
	require.NoError(t, g.End(t.Context()))
}

// BenchmarkKeyLimits decides among 100,000 live keys, of which none or 1,000 have limits of their own.
func BenchmarkKeyLimits(b *testing.B) {
	for _, where := range []string{"memory", "files"} {
		for _, limited := range []int{0, 1000} {
			b.Run(where+"/"+strconv.Itoa(limited), func(b *testing.B) {
				budget := &throttle.Budget{Name: "a"}
				if where == "files" {
					budget.Store = filestore.New(b.TempDir())
				}
				require.NoError(b, budget.Set(b.Context(), throttle.Limit{Spec: spec.MustParse("unlimited"), PerKey: spec.MustParse("1000/30m")}))
				l, err := throttle.New(spec.Spec{}, throttle.Options{Budget: budget, Keyed: true})
				require.NoError(b, err)
				keys := make([]string, throttle.DefaultMaxKeys)
				for i := range keys {
					keys[i] = strconv.Itoa(i)
					if i%100 == 0 && limited > 0 {
						setKey(b, budget, keys[i], strconv.Itoa(1000+i)+"/30m")
					}
					require.True(b, l.AllowKey(keys[i]))
				}
				for i := 0; b.Loop(); i++ {
					l.AllowKey(keys[i%len(keys)])
				}
				start := time.Now()
				_, err = budget.Status(b.Context(), 5)
				require.NoError(b, err)
				b.ReportMetric(time.Since(start).Seconds(), "s/status")
			})
		}
	}
}
