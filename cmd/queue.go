package cmd

import (
	"strings"

	"github.com/thr/thr/throttle/pool"
)

const (
	// The default queue sees past a long run of one key.
	defaultQueue  = 100_000
	maxQueue      = 10_000_000
	maxQueueBytes = 32 << 20

	latestUsage = "keep only the newest waiting item of each key, and always deliver the last"
)

var overflows = choice[pool.Overflow]{"way", []pool.Overflow{pool.Block, pool.Drop, pool.DropOldest, pool.Run}}

func (c *spender) bindQueue(size int, overflow pool.Overflow) {
	c.pool.Queue, c.pool.QueueBytes, c.pool.Overflow = size, maxQueueBytes, overflow
	c.option("queue", withDefault("at most `N` items wait", size), into(&c.pool.Queue, between(0, maxQueue)))
	c.option("overflow", "what a full queue does: `HOW` is block, drop, drop-oldest or run (past the job cap) (default "+overflow.String()+")",
		into(&c.pool.Overflow, overflows.parse), overflows.names()...)
	c.toggle("drop", "drop an item that the rate refuses, rather than wait", &c.pool.DropRefused)
}

func (c *spender) bindJobs(jobs int, perKeyDefault string) {
	c.pool.Jobs, c.pool.LaneJobs = jobs, map[string]int{}
	parse := between(1, pool.MaxJobs)
	c.option("jobs,j", withDefault("run at most `N` at once", jobs), into(&c.pool.Jobs, parse))
	c.option("jobs-per-key", "run at most `[KEY=]N` of each key, or of one, at once (default "+perKeyDefault+")", func(value string) error {
		i := strings.LastIndexByte(value, '=')
		n, err := parse(value[i+1:])
		if i < 0 {
			c.pool.JobsPerLane = n
		} else {
			c.pool.LaneJobs[value[:i]] = n
		}
		return err
	})
}
