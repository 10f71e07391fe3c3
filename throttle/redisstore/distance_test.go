package redisstore_test

import (
	"cmp"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/redisstore/redistest"
	"github.com/thr/thr/throttle/redisstore/redistest/relay"
)

// patient keeps a busy machine from passing for an outage, in which a slot may be wasted.
const patient = "?dial_timeout=1m&read_timeout=1m"

// A site is a server that its callers reach with a delay, each on a connection of its own.
type site struct {
	*testing.T
	server *redistest.Server
	relay  *relay.Relay
}

func newSite(t *testing.T) *site {
	t.Parallel()
	server := redistest.Start(t)
	r, err := relay.Start(server.Addr(), 4*time.Millisecond)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, r.Close()) })
	return &site{t, server, r}
}

func (s *site) caller(name, text string, o throttle.Options) *throttle.Limiter {
	o.Budget = budget(s.T, s.relay.URL()+patient, name)
	l, err := throttle.New(spec.MustParse(text), o)
	require.NoError(s, err)
	return l
}

// race runs n callers at once.
func race(n int, caller func(i int)) {
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { caller(i) })
	}
	wg.Wait()
}

// drain takes slots until one is refused, and returns how many it got.
func (s *site) drain(l *throttle.Limiter, req throttle.Request) (n int64) {
	for ; ; n++ {
		if d, err := l.Take(s.Context(), req); !assert.NoError(s, err) || !d.Allowed {
			return n
		}
	}
}

// trips returns how many times the script has run.
func (s *site) trips() (n int) {
	stats := connect(s.T, s.server).InfoMap(s.Context(), "commandstats")
	_, err := fmt.Sscanf(cmp.Or(stats.Item("Commandstats", "cmdstat_evalsha"), "calls=0"), "calls=%d", &n)
	require.NoError(s, err)
	return n
}

func tokens(n int64) []throttle.Cost { return []throttle.Cost{{Unit: "tokens", Amount: n}} }

func TestDistantRacersGetExactlyTheLimit(t *testing.T) {
	s := newSite(t)
	for _, mode := range []throttle.Mode{throttle.Sliding, throttle.Burst, throttle.Interval, throttle.Bucket} {
		for _, keyed := range []bool{false, true} {
			var won atomic.Int64
			race(12, func(int) {
				l := s.caller(fmt.Sprint(mode, keyed), "60/30d", throttle.Options{Mode: mode, Keyed: keyed})
				won.Add(s.drain(l, throttle.Request{Key: "k"}))
			})
			assert.EqualValues(t, 60, won.Load(), "%s, keyed: %v", mode, keyed)
		}
	}
}

func TestDistantWaitersKeepASlidingWindow(t *testing.T) {
	s := newSite(t)
	const limit, period = 20, 200 * time.Millisecond
	// Each slot was spent at some instant between these two.
	type grant struct{ decided, confirmed time.Time }
	var mu sync.Mutex
	var grants []grant
	race(10, func(int) {
		l := s.caller("api", "20/200ms", throttle.Options{})
		for range 10 {
			d, err := l.WaitFor(t.Context(), throttle.Request{})
			assert.NoError(t, err)
			mu.Lock()
			grants = append(grants, grant{d.At, time.Now()})
			mu.Unlock()
		}
	})
	for _, first := range grants {
		within := 0
		for _, g := range grants {
			if !g.decided.Before(first.decided) && g.confirmed.Sub(first.decided) < period {
				within++
			}
		}
		require.LessOrEqual(t, within, limit)
	}
}

func TestDistantCallersDoNotTakeTurns(t *testing.T) {
	s := newSite(t)
	const callers, each = 16, 40
	// They differ in spec, key and cost, and hold places.
	limiters := make([]*throttle.Limiter, callers)
	for i := range limiters {
		total := spec.MustParse(fmt.Sprintf("%d tokens/1h,100 at once", 100_000+i%2))
		limiters[i] = s.caller("api", "1000/1h", throttle.Options{Keyed: true, Total: total})
		_, err := limiters[i].Peek(t.Context(), throttle.Request{Costs: tokens(1)})
		require.NoError(t, err)
	}
	race(callers, func(i int) {
		for range each {
			d, err := limiters[i].Take(t.Context(), throttle.Request{Key: fmt.Sprint(i), Costs: tokens(int64(10 + i)), Open: true})
			assert.True(t, err == nil && d.Allowed, err)
			assert.NoError(t, d.Grant.Settle(t.Context(), tokens(3)...))
		}
	})
	assert.Less(t, s.trips(), 2*callers*each*3/2, "a grant and its end each take about one trip")

	status, err := budget(t, s.relay.URL(), "api").Status(t.Context(), callers)
	require.NoError(t, err)
	assert.EqualValues(t, callers, status.Keys)
	l := s.caller("api", "100000 tokens/1h", throttle.Options{})
	left, err := l.Remaining(t.Context(), "")
	require.NoError(t, err)
	assert.EqualValues(t, 100_000-3*callers*each, left[0].Remaining, "every refund has come back")
}

func TestDistantCallersSettleUnderOneKeyWithoutTakingTurns(t *testing.T) {
	s := newSite(t)
	const callers, each = 12, 20
	for _, mode := range []throttle.Mode{throttle.Sliding, throttle.Interval} {
		open := func() *throttle.Limiter {
			return s.caller(mode.String(), "50000 tokens/30d", throttle.Options{Mode: mode, Keyed: true})
		}
		before := s.trips()
		race(callers, func(i int) {
			l := open()
			for range each {
				d, err := l.Take(t.Context(), throttle.Request{Costs: tokens(int64(100 + i)), Open: true})
				assert.True(t, err == nil && d.Allowed, err)
				assert.NoError(t, d.Grant.Settle(t.Context(), tokens(3)...))
			}
		})
		assert.Less(t, s.trips()-before, 2*callers*each*5/4, mode)
		left, err := open().Remaining(t.Context(), "")
		require.NoError(t, err)
		assert.EqualValues(t, 50_000-3*callers*each, left[0].Remaining, mode)
	}
}

func TestDistantCallersShareAServersQuotaWithoutTakingTurns(t *testing.T) {
	s := newSite(t)
	const callers, each = 12, 30
	scope := throttle.Scope{Host: "a.test", Route: 7}
	var remaining atomic.Int64
	remaining.Store(1000)
	ask := func(l *throttle.Limiter) {
		d, err := l.WaitFor(t.Context(), throttle.Request{Scope: scope, Open: true})
		assert.NoError(t, err)
		quota := throttle.Quota{Name: "core", Limit: 1000, Remaining: remaining.Add(-1), Reset: time.Hour, Routed: true}
		assert.NoError(t, d.Grant.Answer(t.Context(), throttle.Feedback{Quotas: []throttle.Quota{quota}}))
		assert.NoError(t, d.Grant.End(t.Context()))
	}
	ask(s.caller("api", "9999/1h", throttle.Options{}))
	race(callers, func(int) {
		l := s.caller("api", "9999/1h", throttle.Options{})
		for range each {
			ask(l)
		}
	})
	assert.Less(t, s.trips(), 2*callers*each*5/4, "a grant and its answer each take about one trip")
}

func TestDistantCallersOfUnequalCostsNeverOverspend(t *testing.T) {
	s := newSite(t)
	var events, spent atomic.Int64
	race(12, func(i int) {
		cost := int64(1 + i*i)
		n := s.drain(s.caller("api", "5000 tokens/1h,900/1h", throttle.Options{}), throttle.Request{Costs: tokens(cost)})
		events.Add(n)
		spent.Add(n * cost)
	})
	assert.EqualValues(t, 5000, spent.Load())
	assert.LessOrEqual(t, events.Load(), int64(900))
}

func TestDistantHoldersNeverExceedTheirPlaces(t *testing.T) {
	s := newSite(t)
	for _, keyed := range []bool{false, true} {
		var running atomic.Int32
		race(12, func(int) {
			l := s.caller(fmt.Sprint(keyed), "3 at once", throttle.Options{Keyed: keyed})
			for range 3 {
				d, err := l.WaitFor(t.Context(), throttle.Request{Open: true})
				assert.NoError(t, err)
				assert.LessOrEqual(t, running.Add(1), int32(3))
				time.Sleep(10 * time.Millisecond)
				running.Add(-1)
				assert.NoError(t, d.Grant.End(t.Context()))
			}
		})
	}
}

func TestAnOldCopyGrantsNothingThatIsGone(t *testing.T) {
	s := newSite(t)
	for name, intervene := range map[string]func(name string){
		"spent":  func(name string) { s.drain(s.caller(name, "9/1h", throttle.Options{}), throttle.Request{}) },
		"paused": func(name string) { assert.NoError(t, budget(t, s.relay.URL(), name).Pause(t.Context(), time.Hour)) },
		"set": func(name string) {
			assert.NoError(t, budget(t, s.relay.URL(), name).Set(t.Context(), throttle.Limit{Spec: spec.MustParse("2/1h")}))
		},
		"owed": func(name string) {
			d, err := s.caller(name, "9/1h", throttle.Options{}).Take(t.Context(), throttle.Request{Open: true})
			assert.NoError(t, err)
			assert.NoError(t, d.Grant.Settle(t.Context(), throttle.Cost{Amount: 7}))
		},
	} {
		l := s.caller(name, "9/1h", throttle.Options{})
		require.Equal(t, 2, spend(t, l, 2))
		intervene(name)
		assert.False(t, l.Allow(), name)
	}
}

func TestALostReplyNeverGivesBackTwice(t *testing.T) {
	s := newSite(t)
	for _, keyed := range []bool{false, true} {
		l, warned := warning(s.caller(fmt.Sprint(keyed), "100 tokens/1h", throttle.Options{Keyed: keyed}))
		var d throttle.Decision
		for range 3 {
			var err error
			d, err = l.Take(t.Context(), throttle.Request{Costs: tokens(30), Open: true})
			require.NoError(t, err)
		}
		s.relay.LoseReplies.Store(true)
		go func() {
			<-warned
			s.relay.LoseReplies.Store(false)
		}()
		require.NoError(t, d.Grant.Settle(t.Context(), tokens(20)...))
		assert.EqualValues(t, 20, s.drain(l, throttle.Request{Costs: tokens(1)}))
	}
}

func TestTakeEachIsOneTripAndStopsAtARefusal(t *testing.T) {
	s := newSite(t)
	l := s.caller("api", "2/1h", throttle.Options{Keyed: true})
	require.True(t, l.AllowKey("a"))
	before := s.trips()
	var reqs []throttle.Request
	for _, key := range "bacbdefghaz" {
		reqs = append(reqs, throttle.Request{Key: string(key)})
	}
	decisions, err := l.TakeEach(t.Context(), reqs, nil)
	require.NoError(t, err)
	require.Len(t, decisions, 10)
	assert.True(t, decisions[8].Allowed && !decisions[9].Allowed)
	assert.LessOrEqual(t, s.trips()-before, 3, "one, unless a slow machine misses the time it offered")
	assert.EqualValues(t, 2, s.drain(l, throttle.Request{Key: "z"}), "nothing was spent past the refusal")

	reqs[2].Costs = []throttle.Cost{{Amount: 3}}
	reqs[0].Key, reqs[1].Key = "x", "y"
	decisions, err = l.TakeEach(t.Context(), reqs, nil)
	require.ErrorIs(t, err, throttle.ErrCost)
	require.Len(t, decisions, 2, "those before the error stand")
}

func TestALongLogIsFoldedAway(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	var won atomic.Int64
	race(4, func(int) {
		won.Add(int64(spend(t, limiter(t, server.URL(), "api", "3000/1h"), 3000)))
	})
	assert.EqualValues(t, 3000, won.Load())
	client := connect(t, server)
	for _, key := range append(client.Keys(t.Context(), "*:state").Val(), client.Keys(t.Context(), "*:key:*").Val()...) {
		assert.Less(t, client.StrLen(t.Context(), key).Val(), int64(30_000), "3,000 entries take 42 kB")
	}
}
