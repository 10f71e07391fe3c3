package throttle_test

import (
	"encoding/binary"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
)

func TestAClockSetBackCostsAtMostOneWindow(t *testing.T) {
	for mode := range throttle.Bucket + 1 {
		for _, keyed := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				store := newSteppingStore()
				var warnings []string
				budget := &throttle.Budget{Store: store, Warn: func(m string) { warnings = append(warnings, m) }}
				l := newLimiter(t, "5/10s", throttle.Options{Mode: mode, Keyed: keyed, Budget: budget})
				drain(t, l, throttle.Request{})
				store.step(-365*24*time.Hour - 3*time.Second)

				waited := waitTimes(t, l, throttle.Request{}, 1)[0]
				assert.True(t, 0 < waited && waited <= 10, "%s waited %vs", mode, waited)
				require.Len(t, warnings, 1)
				assert.Contains(t, warnings[0], "in the future")
			})
		}
	}
}

func TestAWaiterGoesOnAfterASuspendWithoutABurst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newSteppingStore()
		l := newLimiter(t, "1/1h", throttle.Options{Budget: &throttle.Budget{Store: store}})
		require.True(t, l.Allow())
		time.AfterFunc(time.Minute, func() { store.step(10 * time.Hour) })
		assert.InDeltaSlice(t, []float64{60, 3660}, waitTimes(t, l, throttle.Request{}, 2), 1)
	})
}

func TestAnAbandonedTicketLapses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, "1/1s", throttle.Options{Budget: &throttle.Budget{Store: newSteppingStore()}})
		require.Equal(t, 1, drain(t, l, throttle.Request{Ticket: &throttle.Ticket{}}))
		// It lasts half a second past its turn, rounded up to a step of 2^24 ns.
		lapses := time.Now().Add(1500 * time.Millisecond).UnixNano()
		time.Sleep(time.Until(time.Unix(0, lapses|(1<<24-1))))
		assert.Equal(t, throttle.Turn, take(t, l, throttle.Request{}).Cause)
		time.Sleep(time.Nanosecond)
		assert.True(t, l.Allow())
	})
}

func TestANewWindowIsSeededFromTheLogThatKnowsBest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := &throttle.Budget{Store: newSteppingStore()}
		before := newLimiter(t, "60/1h,1000/day@UTC", throttle.Options{Budget: budget})
		for _, n := range []int{60, 60, 10} {
			time.Sleep(time.Hour)
			waitTimes(t, before, throttle.Request{}, n)
		}
		assert.Equal(t, 60, drain(t, newLimiter(t, "70/1h", throttle.Options{Budget: budget}), throttle.Request{}))
		assert.Equal(t, 10, drain(t, newLimiter(t, "200/day@UTC", throttle.Options{Budget: budget}), throttle.Request{}))
	})
}

func TestRecordsStaySmall(t *testing.T) {
	for text, c := range map[string]struct{ cost, bytes int64 }{"1M/1h": {977, 7861}, "100M/1m": {1_000_000, 1915}, "5/1h": {1, 6819}} {
		synctest.Test(t, func(t *testing.T) {
			store := newSteppingStore()
			budget := &throttle.Budget{Store: store}
			newLimiter(t, text, throttle.Options{Budget: budget}).Allow()
			other := newLimiter(t, "unlimited", throttle.Options{Budget: budget})
			for range 4000 {
				time.Sleep(700 * time.Millisecond)
				take(t, other, throttle.Request{Costs: events(c.cost)})
			}
			assert.EqualValues(t, c.bytes, len(store.records["root"]), text)
		})
	}
}

func TestDamageRefundsNothingWhoeverComesFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newSteppingStore()
		budget := &throttle.Budget{Store: store}
		hourly := newLimiter(t, "60/1h", throttle.Options{Budget: budget})
		drain(t, hourly, throttle.Request{})
		store.records["root"] = []byte("junk")

		status(t, budget)
		assert.Greater(t, time.Until(store.expires), time.Hour)
		require.NoError(t, newLimiter(t, "10/100ms", throttle.Options{Budget: budget}).Wait(t.Context()))
		assert.False(t, hourly.Allow())
	})
}

func TestStaleGrantsAreForfeitedButNotWithoutEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newSteppingStore()
		store.delay = 2 * time.Second
		l := newLimiter(t, "5/s,100/d", throttle.Options{Budget: &throttle.Budget{Store: store}})
		require.ErrorIs(t, l.Wait(t.Context()), throttle.ErrUnavailable)
		assert.EqualValues(t, 3, status(t, l.Budget()).Windows[1].Used)
	})
}

func TestALargeCostKeepsItsTurn(t *testing.T) {
	// The large cost waits a second in both modes. A bucket then needs another for the later caller.
	for mode, later := range map[throttle.Mode]time.Duration{throttle.Sliding: time.Second, throttle.Burst: 2 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			l := newLimiter(t, "10/1s", throttle.Options{Mode: mode})
			large := throttle.Request{Costs: events(3), Ticket: &throttle.Ticket{}}
			take(t, l, throttle.Request{Costs: events(8)})
			assert.Equal(t, time.Second, take(t, l, large).Wait)
			assert.Equal(t, later, take(t, l, throttle.Request{}).Wait, "a later caller is told the real wait")
			drain(t, l, throttle.Request{Costs: events(2), Ticket: large.Ticket})
			for i := 0; !take(t, l, large).Allowed; i++ {
				require.Less(t, i, 40, mode)
				l.Allow()
				time.Sleep(100 * time.Millisecond)
			}
		})
	}
}

func TestAnAbandonedWindowAddsNoPressure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := &throttle.Budget{Store: newSteppingStore()}
		require.True(t, newLimiter(t, "1/1h", throttle.Options{Budget: budget}).Allow())
		time.Sleep(2 * time.Hour)
		l := newLimiter(t, "1000/1m", throttle.Options{Budget: budget, YieldAt: throttle.Critical})
		assert.Greater(t, drain(t, l, throttle.Request{}), 5)
	})
}

func TestAnEpochGridIsNotAUTCCalendar(t *testing.T) {
	budget := &throttle.Budget{}
	tuesday := epoch
	require.True(t, newLimiter(t, "1/7d", throttle.Options{Budget: budget, Mode: throttle.Fixed}).AllowAt(tuesday))
	weekly := newLimiter(t, "1/week@UTC", throttle.Options{Budget: budget})
	assert.False(t, weekly.AllowAt(tuesday))
	assert.False(t, weekly.AllowAt(tuesday.AddDate(0, 0, 4)))
}

func sealed(payload []byte) []byte {
	return binary.LittleEndian.AppendUint64(slices.Clone(payload), xxhash.Sum64(payload))
}

func TestANewerRecordIsRefusedAndLeftAlone(t *testing.T) {
	store := newSteppingStore()
	newer := sealed([]byte{4, 0, 0})
	store.records["root"] = newer
	budget := &throttle.Budget{Store: store}
	_, err := newLimiter(t, "5/1h", throttle.Options{Budget: budget}).Take(t.Context(), throttle.Request{})
	require.ErrorIs(t, err, throttle.ErrNewerFormat)
	require.ErrorIs(t, budget.Reset(t.Context()), throttle.ErrNewerFormat)
	assert.Equal(t, newer, store.records["root"])
}

// Records are given a valid checksum, so that the fuzzer reaches the decoder.
func FuzzRecord(f *testing.F) {
	options := func(store *steppingStore) throttle.Options {
		return throttle.Options{Keyed: true, Total: spec.MustParse("9/1h,50/day@UTC"), Budget: &throttle.Budget{Store: store}}
	}
	for mode := range throttle.Bucket + 1 {
		store := newSteppingStore()
		o := options(store)
		o.Mode = mode
		l := newLimiter(f, "3/1m", o)
		require.True(f, l.Allow())
		feedback := throttle.Feedback{Quotas: []throttle.Quota{{Limit: 9, Remaining: 4, Reset: time.Minute}}}
		require.NoError(f, o.Budget.Observe(f.Context(), throttle.Answer{Feedback: feedback}))
		l.Allow()
		f.Add(store.records["root"][:len(store.records["root"])-8])
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		store := newSteppingStore()
		store.records["root"] = sealed(payload)
		o := options(store)
		_, _ = o.Budget.Status(t.Context(), 3)
		if _, err := newLimiter(t, "3/1m", o).Take(t.Context(), throttle.Request{}); err != nil {
			require.ErrorIs(t, err, throttle.ErrNewerFormat)
			return
		}
		require.NoError(t, o.Budget.Reset(t.Context()))
		require.True(t, newLimiter(t, "3/1m", o).Allow(), "a reset repairs any record")
	})
}
