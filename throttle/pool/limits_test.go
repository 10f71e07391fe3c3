package pool_test

import (
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/filestore"
	"github.com/thr/thr/throttle/pool"
)

func newLimiter(t *testing.T, limit string, o throttle.Options) *throttle.Limiter {
	l, err := throttle.New(spec.MustParse(limit), o)
	require.NoError(t, err)
	return l
}

// A tally is a pool that counts what becomes of its tasks.
type tally struct {
	*pool.Pool[string]
	ran    atomic.Int64
	notRun [pool.Failed + 1]atomic.Int64
}

func newTally(t *testing.T, s pool.Settings) *tally {
	c := &tally{}
	c.Pool = pool.New(t.Context(), pool.Config[string]{
		Settings: s, Start: pool.Inline,
		Run:    func(*task) pool.Next { c.ran.Add(1); return pool.Next{} },
		NotRun: func(_ *task, why pool.Reason, _ throttle.Decision) { c.notRun[why].Add(1) },
	})
	return c
}

func TestALimitInAUnitThatNothingPaysLeavesTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, "2/1s", throttle.Options{})
		p := newTally(t, pool.Settings{Limiter: l, Queue: 10})
		for range 10 {
			require.NoError(t, p.Submit(&task{}))
		}
		time.Sleep(1100 * time.Millisecond)
		require.NoError(t, l.Budget().Set(t.Context(), throttle.Limit{Spec: spec.MustParse("2/1s,5 usd/ever")}))
		time.Sleep(time.Second)
		assert.ErrorIs(t, p.Submit(&task{}), pool.ErrStopped)
		assert.ErrorIs(t, p.Wait(), throttle.ErrNoCost)
		assert.Equal(t, []int64{4, 6, 0}, []int64{p.ran.Load(), p.notRun[pool.Stopped].Load(), p.notRun[pool.Failed].Load()})
	})
}

func TestEndlessTasksOfAKeyThatWasLeftStopThePool(t *testing.T) {
	t.Parallel()
	p := newTally(t, pool.Settings{Limiter: newLimiter(t, "1/1h", throttle.Options{Keyed: true}), MaxWait: new(time.Duration(0))})
	var submitted int64
	for submitted < 200_000 && p.Submit(&task{}) == nil {
		submitted++
	}
	require.NoError(t, p.Wait())
	assert.Less(t, submitted, int64(200_000))
	assert.Equal(t, submitted-1, p.notRun[pool.Late].Load())
}

func TestDroppedTasksAreCountedAcrossRuns(t *testing.T) {
	for name, c := range map[string]struct {
		settings pool.Settings
		want     []string
	}{
		"drop":   {pool.Settings{DropRefused: true}, []string{"a:0", "b:0", "a:2", "a:1", "b:1"}},
		"latest": {pool.Settings{Latest: true, Queue: 9}, []string{"a:0", "b:0", "a:1", "b:0", "a:1", "a:0", "b:0"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				store := filestore.New(t.TempDir())
				var seen []string
				// Each run is given bursts of keys, 70 s apart.
				for _, bursts := range [][]string{{"abaab", "aa"}, {"ab"}} {
					c.settings.Limiter = newLimiter(t, "1/1m", throttle.Options{Keyed: true, Budget: &throttle.Budget{Store: store, Name: "alerts", Keep: spec.Day}})
					p := pool.New(t.Context(), pool.Config[string]{
						Settings: c.settings, Start: pool.Inline, CountDropped: true,
						Run:    func(t *task) pool.Next { seen = append(seen, fmt.Sprint(t.Lane, ":", t.Dropped)); return pool.Next{} },
						NotRun: func(*task, pool.Reason, throttle.Decision) {},
					})
					for _, burst := range bursts {
						for _, key := range burst {
							require.NoError(t, p.Submit(&task{Lane: string(key), Request: throttle.Request{Key: string(key)}}))
						}
						time.Sleep(70 * time.Second)
					}
					require.NoError(t, p.Wait())
					time.Sleep(time.Minute)
				}
				assert.Equal(t, c.want, seen)
			})
		})
	}
}

func TestFarTriesTheLastTaskOfTheLaneNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var seen string
		p := pool.New(t.Context(), pool.Config[string]{
			Settings: pool.Settings{Limiter: newLimiter(t, "unlimited", throttle.Options{}), Queue: 9},
			Run: func(t *task) pool.Next {
				time.Sleep(time.Second)
				seen += t.Value
				return pool.Next{Again: seen == "1", Far: seen == "1"}
			},
		})
		for _, name := range "1234" {
			require.NoError(t, p.Submit(&task{Value: string(name)}))
		}
		require.NoError(t, p.Wait())
		assert.Equal(t, "14123", seen)
	})
}

func TestOtherRoutesPassOneWhoseQuotaIsSpent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, start := newLimiter(t, "unlimited", throttle.Options{}), time.Now()
		var seen []string
		p := pool.New(t.Context(), pool.Config[string]{Settings: pool.Settings{Limiter: l, Queue: 9}, Run: func(run *task) pool.Next {
			seen = append(seen, fmt.Sprint(run.Value, "@", time.Since(start).Truncate(time.Minute).Minutes()))
			quota := throttle.Quota{Name: run.Value[:1], Limit: 100, Remaining: 99, Reset: time.Minute, Routed: true}
			if run.Value == "s1" {
				quota.Remaining = 0
			}
			assert.NoError(t, run.Grant.Answer(t.Context(), throttle.Feedback{Quotas: []throttle.Quota{quota}}))
			return pool.Next{}
		}})
		for _, name := range []string{"c1", "s1", "s2", "s3", "c2"} {
			scope := throttle.Scope{Host: "a.test", Route: int64(name[0])}
			require.NoError(t, p.Submit(&task{Value: name, Lane: scope.Host, Request: throttle.Request{Open: true, Scope: scope}}))
		}
		require.NoError(t, p.Wait())
		assert.Equal(t, []string{"c1@0", "s1@0", "c2@0", "s2@1", "s3@1"}, seen)
	})
}

func TestALongWaitIsReportedAgainAfterAShorterOneEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var lastWait atomic.Int64
		limiter := newLimiter(t, "1/1s,2/1h", throttle.Options{Keyed: true})
		p := pool.New(t.Context(), pool.Config[string]{
			Settings: pool.Settings{Limiter: limiter, Queue: 9, Waiting: func(d throttle.Decision) { lastWait.Store(int64(d.Wait)) }},
			Run:      func(*task) pool.Next { return pool.Next{} },
		})
		for _, key := range []string{"a", "a", "a", "b", "b"} {
			if key == "b" {
				time.Sleep(2 * time.Second)
			}
			require.NoError(t, p.Submit(&task{Lane: key, Request: throttle.Request{Key: key}}))
		}
		time.Sleep(time.Minute)
		assert.InDelta(t, time.Hour-time.Minute-4*time.Second, lastWait.Load(), float64(throttle.Recheck))
		require.NoError(t, p.Wait())
	})
}

func TestAPoolsForecastDoesNotWaitBehindItsOwnTicket(t *testing.T) {
	for _, key := range []string{"", "a"} {
		synctest.Test(t, func(t *testing.T) {
			budget := &throttle.Budget{Store: filestore.New(t.TempDir()), Name: "api"}
			p := pool.New(t.Context(), pool.Config[string]{
				Settings: pool.Settings{Limiter: newLimiter(t, "1/1h", throttle.Options{Keyed: key != "", Budget: budget}), Queue: 9},
				Run:      func(*task) pool.Next { return pool.Next{} },
				NotRun:   func(*task, pool.Reason, throttle.Decision) {},
			})
			for range 2 {
				require.NoError(t, p.Submit(&task{Lane: key, Request: throttle.Request{Key: key}}))
			}
			time.Sleep(10 * time.Second)
			left, err := p.Forecast(0)
			require.NoError(t, err)
			assert.Equal(t, time.Hour-10*time.Second, left, "key %q", key)
			p.Stop()
			require.NoError(t, p.Wait())
		})
	}
}
