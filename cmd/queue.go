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
	perKey   []keyJobs
}

type keyJobs struct {
	key  *string
	jobs int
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
	flags.Var(repeated(&f.perKey, parseKeyJobs), "jobs-per-key", "run at most `[KEY=]N` of each key, or of one, at once (default "+perKeyDefault+")")
}

func parseKeyJobs(text string) (k keyJobs, err error) {
	i := strings.LastIndexByte(text, '=')
	if i >= 0 {
		k.key = new(text[:i])
	}
	k.jobs, err = between(1, pool.MaxJobs)(text[i+1:])
	return k, err
}

// apply adds the flags to the spender's settings.
func (f *poolFlags) apply(s *pool.Settings) {
	given := &f.settings
	s.Jobs, s.JobsPerLane, s.LaneJobs = given.Jobs, given.JobsPerLane, map[string]int{}
	s.Queue, s.QueueBytes, s.Overflow, s.DropRefused = given.Queue, maxQueueBytes, given.Overflow, given.DropRefused
	s.Latest = given.Latest
	for _, k := range f.perKey {
		if k.key == nil {
			s.JobsPerLane = k.jobs
		} else {
			s.LaneJobs[*k.key] = k.jobs
		}
	}
}
