package cmd

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/thr/thr/throttle/pool"
)

const (
	// The default queue sees past a long run of one key.
	defaultQueue  = 100_000
	maxQueue      = 10_000_000
	maxQueueBytes = 32 << 20
)

var overflows = choice[pool.Overflow]{"way", []pool.Overflow{pool.Block, pool.Drop, pool.DropOldest, pool.Run}}

// poolFlags size the queue and the workers.
type poolFlags struct {
	settings pool.Settings
	// perKey is the N of --jobs-per-key, which replaces the command's default.
	perKey int
}

func (f *poolFlags) bindQueue(cmd *cobra.Command, size int, overflow pool.Overflow) {
	flags := cmd.Flags()
	flags.Var(parsed(&f.settings.Queue, between(0, maxQueue), strconv.Itoa(size)), "queue", "at most `N` items wait")
	flags.Var(parsed(&f.settings.Overflow, overflows.parse, overflow.String()), "overflow",
		"what a full queue does: `HOW` is block, drop, drop-oldest or run (past the job cap)")
	flags.BoolVar(&f.settings.DropRefused, "drop", false, "drop an item that the rate refuses, rather than wait")
	completeFlag(cmd, "overflow", overflows.names()...)
}

func (f *poolFlags) bindLatest(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.settings.Latest, "latest", false, "keep only the newest waiting item of each key, and always deliver the last")
	// Either of these could lose the last item.
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		return cmp.Or(exclusive(cmd.Flags(), "latest", "drop"), exclusive(cmd.Flags(), "latest", "overflow"))
	}
}

func (f *poolFlags) bindJobs(cmd *cobra.Command, jobs int, perKeyDefault string) {
	flags := cmd.Flags()
	flags.VarP(parsed(&f.settings.Jobs, between(1, pool.MaxJobs), strconv.Itoa(jobs)), "jobs", "j", "run at most `N` at once")
	f.settings.LaneJobs = map[string]int{}
	flags.Func("jobs-per-key", "run at most `[KEY=]N` of each key, or of one, at once (default "+perKeyDefault+")", func(given string) error {
		i := strings.LastIndexByte(given, '=')
		n, err := between(1, pool.MaxJobs)(given[i+1:])
		if i < 0 {
			f.perKey = n
		} else {
			f.settings.LaneJobs[given[:i]] = n
		}
		return err
	})
}

// apply adds the flags to s, which holds the spender's limiter and deadlines.
func (f *poolFlags) apply(s *pool.Settings) {
	all := f.settings
	all.Limiter, all.MaxWait, all.Deadline, all.Waiting = s.Limiter, s.MaxWait, s.Deadline, s.Waiting
	all.QueueBytes, all.JobsPerLane = maxQueueBytes, cmp.Or(f.perKey, all.JobsPerLane)
	*s = all
}
