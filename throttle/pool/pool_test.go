package pool_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/pool"
)

type task = pool.Task[string]

// A trial runs tasks named like "a1", whose first letter is their key.
type trial struct {
	spec        string
	options     throttle.Options
	config      pool.Settings
	start       pool.Start
	independent bool
	work        time.Duration
	tasks       string
	during      func(*throttle.Limiter, *pool.Pool[string])
	next        func(*task) pool.Next
}

// run returns "a1@0" for a start at 0 s, and "a1:fate@0" for a task not run.
func (c trial) run(t *testing.T) string {
	t.Helper()
	var log []string
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		start := time.Now()
		note := func(what string) {
			mu.Lock()
			defer mu.Unlock()
			log = append(log, fmt.Sprintf("%s@%g", what, time.Since(start).Seconds()))
		}
		l, err := throttle.New(spec.MustParse(c.spec), c.options)
		require.NoError(t, err)
		config := pool.Config[string]{Settings: c.config, Start: c.start, Independent: c.independent}
		config.Limiter = l
		config.NotRun = func(t *task, why pool.Reason, _ throttle.Decision) {
			note(t.Value + ":" + []string{"refused", "overflowed", "late", "stopped", "replaced", "failed"}[why])
		}
		config.Run = func(task *task) pool.Next {
			if c.start == pool.Due {
				time.Sleep(100 * time.Millisecond)
				d, err := l.Take(t.Context(), task.Request)
				assert.True(t, err == nil && d.Allowed, "%s was started without a slot", task.Value)
				task.Grant = d.Grant
			}
			note(task.Value)
			task.Started()
			time.Sleep(c.work)
			if c.next != nil {
				return c.next(task)
			}
			return pool.Next{}
		}
		p := pool.New(t.Context(), config)
		for name := range strings.FieldsSeq(c.tasks) {
			if p.Submit(&task{Value: name, Lane: name[:1], Request: throttle.Request{Key: name[:1], Open: true}}) != nil {
				note(name + ":stopped")
			}
		}
		if c.during != nil {
			c.during(l, p)
		}
		require.NoError(t, p.Wait())
	})
	slices.Sort(log)
	return strings.Join(log, " ")
}

func thrice(t *task) pool.Next {
	t.Value += "'"
	return pool.Next{Again: !strings.HasSuffix(t.Value, "'''")}
}

func TestSchedules(t *testing.T) {
	type config = pool.Settings
	keyed := throttle.Options{Keyed: true}
	for name, c := range map[string]struct {
		trial
		want string
	}{
		"long jobs do not slow the rate": {
			trial{spec: "1/2s", config: config{Jobs: 3}, work: 5 * time.Second, tasks: "a1 a2 a3"},
			"a1@0 a2@2 a3@4",
		},
		"a slot is taken only when a worker is ready": {
			trial{spec: "2/10s", work: 8 * time.Second, tasks: "a1 a2 a3 a4"},
			"a1@0 a2@8 a3@16 a4@24",
		},
		"a blocked key holds up no other": {
			trial{spec: "1/1s", options: keyed, config: config{Queue: 9}, start: pool.Inline, tasks: "a1 a2 a3 b1 b2"},
			"a1@0 a2@1 a3@2 b1@0 b2@1",
		},
		"a total goes in input order": {
			trial{spec: "9/1s", options: throttle.Options{Keyed: true, Total: spec.MustParse("1/1s")}, config: config{Queue: 9}, tasks: "a1 b1 a2 c1"},
			"a1@0 a2@2 b1@1 c1@3",
		},
		"each key has its own workers": {
			trial{spec: "unlimited", work: time.Second, tasks: "a1 a2 b1 b2 b3", config: config{Queue: 9, Jobs: 9, JobsPerLane: 1, LaneJobs: map[string]int{"b": 2}}},
			"a1@0 a2@1 b1@0 b2@0 b3@1",
		},
		"a new key waits for room": {
			trial{spec: "1/1073741824ns", options: throttle.Options{Keyed: true, MaxKeys: 1}, config: config{MaxWait: new(time.Second)}, tasks: "a1 b1"},
			"a1@0 b1:late@0",
		},
		"overflow drop": {
			trial{spec: "unlimited", work: time.Second, tasks: "a1 a2 a3 a4 a5", config: config{Jobs: 2, Queue: 1, Overflow: pool.Drop}},
			"a1@0 a2@0 a3@1 a4:overflowed@0 a5:overflowed@0",
		},
		"overflow drop-oldest": {
			trial{spec: "unlimited", work: time.Second, tasks: "a1 a2 a3 a4 a5", config: config{Jobs: 2, Queue: 1, Overflow: pool.DropOldest}},
			"a1@0 a2@0 a3:overflowed@0 a4:overflowed@0 a5@1",
		},
		"overflow run passes the job cap but not the rate": {
			trial{spec: "3/1s", work: 9 * time.Second, tasks: "a1 a2 a3 a4 a5", config: config{Queue: 1, Overflow: pool.Run}},
			"a1@0 a2@0 a3@0 a4@1 a5@10",
		},
		"a full queue still starts an idle key": {
			trial{spec: "unlimited", work: time.Second, tasks: "a1 a2 a3 b1", config: config{Jobs: 9, JobsPerLane: 1, Queue: 1, Overflow: pool.Drop}},
			"a1@0 a2@1 a3:overflowed@0 b1@0",
		},
		"drop only what the rate refuses": {
			trial{spec: "2/1h", work: time.Second, tasks: "a1 a2 a3", config: config{DropRefused: true}},
			"a1@0 a2@1 a3:refused@2",
		},
		"max-wait leaves a key at once and lets others finish": {
			trial{spec: "1/1s,2/1h", options: keyed, config: config{Queue: 9, MaxWait: new(time.Minute)}, tasks: "a1 a2 a3 a4 b1 b2"},
			"a1@0 a2@1 a3:late@1 a4:late@1 b1@0 b2@1",
		},
		"waiting for a worker is not waiting for a slot": {
			trial{spec: "2/1h", work: time.Minute, config: config{Queue: 9, MaxWait: new(time.Duration(0))}, tasks: "a1 a2 a3"},
			"a1@0 a2@60 a3:late@120",
		},
		"due starts no more than there are slots": {
			trial{spec: "2/1s", config: config{Jobs: 9, Queue: 9}, start: pool.Due, tasks: "a1 b1 a2 b2 a3"},
			"a1@0.1 a2@1.2 a3@2.3 b1@0.1 b2@1.3",
		},
		"nor on the room that one answer stated": {
			trial{spec: "3/1s", config: config{Jobs: 9, Queue: 9}, start: pool.Due, tasks: "a1 a2 a3 a4"},
			"a1@0.1 a2@0.1 a3@0.1 a4@1.2",
		},
		"a reset wakes every key": {
			trial{spec: "1/1h", options: keyed, config: config{Queue: 9}, tasks: "a1 a2 b1 b2", during: func(l *throttle.Limiter, _ *pool.Pool[string]) {
				time.Sleep(1200 * time.Millisecond)
				assert.NoError(t, l.Budget().Reset(t.Context()))
			}},
			"a1@0 a2@1.5 b1@0 b2@1.5",
		},
		"stop lets running work finish": {
			trial{spec: "unlimited", work: time.Minute, config: config{Queue: 9}, tasks: "a1 a2", during: func(_ *throttle.Limiter, p *pool.Pool[string]) {
				time.Sleep(time.Second)
				p.Stop()
			}},
			"a1@0 a2:stopped@1",
		},
		"latest lets a burst through, and then only the last of each key": {
			trial{spec: "2/1s", options: keyed, config: config{Queue: 9, Latest: true}, start: pool.Inline, tasks: "a1 a2 a3 a4 b1 a5"},
			"a1@0 a2@0 a3:replaced@0 a4:replaced@0 a5@1 b1@0",
		},
		"latest keeps a key's turn under a total": {
			trial{spec: "9/1s", options: throttle.Options{Keyed: true, Total: spec.MustParse("1/1s")}, config: config{Queue: 9, Latest: true}, tasks: "a1 a2 b1 a3"},
			"a1@0 a2:replaced@0 a3@1 b1@2",
		},
		"latest does not retry what has been overtaken": {
			trial{spec: "unlimited", work: time.Second, config: config{Queue: 9, Latest: true}, tasks: "a1 a2", next: func(t *task) pool.Next {
				return pool.Next{Again: t.Value == "a1", After: 5 * time.Second}
			}},
			"a1:replaced@6 a1@0 a2@1",
		},
		"a place is taken as soon as a task of the pool frees it": {
			trial{spec: "2 at once", work: 1003 * time.Millisecond, config: config{Jobs: 9, Queue: 9}, tasks: "a1 b1 c1 d1 e1"},
			"a1@0 b1@0 c1@1.003 d1@1.003 e1@2.006",
		},
		"so is a key's": {
			trial{spec: "1 at once", options: keyed, work: 1003 * time.Millisecond, config: config{Jobs: 9, Queue: 9}, tasks: "a1 a2 b1"},
			"a1@0 a2@1.003 b1@0",
		},
		"a nudge finds a place that was freed outside the pool": {
			trial{spec: "1 at once", config: config{Queue: 1}, during: func(l *throttle.Limiter, p *pool.Pool[string]) {
				d, err := l.Take(t.Context(), throttle.Request{Open: true})
				assert.NoError(t, errors.Join(err, p.Submit(&task{Value: "a1", Request: throttle.Request{Open: true}})))
				time.Sleep(3 * time.Millisecond)
				assert.NoError(t, d.Grant.End(t.Context()))
				p.Nudge()
			}},
			"a1@0.003",
		},
		"a key that is spent for good is left": {
			trial{spec: "1/ever", options: keyed, config: config{Queue: 9}, tasks: "a1 a2 a3 b1"},
			"a1@0 a2:late@0 a3:late@0 b1@0",
		},
		"independent tasks go on after one is left for good": {
			trial{spec: "1/ever", independent: true, tasks: "a1 a2", during: func(l *throttle.Limiter, p *pool.Pool[string]) {
				time.Sleep(time.Second)
				assert.NoError(t, l.Budget().Reset(t.Context()))
				assert.NoError(t, p.Submit(&task{Value: "a3", Lane: "a"}))
			}},
			"a1@0 a2:late@0 a3@1",
		},
		"drop finishes a task that has begun": {
			trial{spec: "2/1s", config: config{DropRefused: true}, work: time.Millisecond, tasks: "a1", next: thrice},
			"a1''@1 a1'@0.001 a1@0",
		},
		"so does drop-oldest": {
			trial{spec: "1/1s", config: config{Queue: 1, Overflow: pool.DropOldest}, tasks: "a1", next: thrice, during: func(_ *throttle.Limiter, p *pool.Pool[string]) {
				time.Sleep(time.Millisecond)
				assert.NoError(t, p.Submit(&task{Value: "b1"}))
			}},
			"a1''@2 a1'@1 a1@0 b1:overflowed@0.001",
		},
		"a retry spends a slot and holds up nothing": {
			trial{spec: "1/1s", config: config{Queue: 9}, tasks: "a1 a2 a3 a4", next: func(t *task) pool.Next {
				t.Value += "'"
				return pool.Next{Again: t.Value == "a1'", After: 1500 * time.Millisecond}
			}},
			"a1'@2 a1@0 a2@1 a3@3 a4@4",
		},
	} {
		t.Run(name, func(t *testing.T) { assert.Equal(t, c.want, c.run(t)) })
	}
}

func TestATaskKeepsItsTurnWhileItConnects(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, err := throttle.New(spec.MustParse("1/1s"), throttle.Options{})
		require.NoError(t, err)
		require.True(t, l.Allow())
		p := pool.New(t.Context(), pool.Config[string]{Settings: pool.Settings{Limiter: l}, Start: pool.Due, Run: func(*task) pool.Next {
			time.Sleep(100 * time.Millisecond)
			assert.False(t, l.Allow())
			return pool.Next{}
		}})
		require.NoError(t, p.Submit(&task{}))
		require.NoError(t, p.Wait())
	})
}

func TestAWithdrawnTaskSpendsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, err := throttle.New(spec.MustParse("1/1s"), throttle.Options{})
		require.NoError(t, err)
		require.True(t, l.Allow())
		p := pool.New(t.Context(), pool.Config[string]{Settings: pool.Settings{Limiter: l, Queue: 1}})
		leaving := &task{}
		require.NoError(t, p.Submit(leaving))
		time.Sleep(900 * time.Millisecond)
		require.True(t, p.Withdraw(leaving))
		time.Sleep(100 * time.Millisecond)
		assert.True(t, l.Allow())
		assert.NoError(t, p.Wait())
	})
}
