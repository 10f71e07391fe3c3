package process

import (
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/thr/thr/cmd/internal/batch"
	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle/pool"
)

// WithSlot adds to env what a command is told about its slot: its key, and how many
// of that key were dropped or skipped since the last one ran.
func WithSlot(env []string, key string, dropped int64) []string {
	return append(slices.Clip(env), "THR_KEY="+strings.ReplaceAll(key, "\x00", ""), "THR_DROPPED="+strconv.FormatInt(dropped, 10))
}

const itemVariable = "THR_ITEM"

// Jobs is the action that runs a command for each item.
type Jobs struct {
	*Settings
	// Template is nil if the items only count repeats.
	Template *Template
	// Stdin feeds each item to its command, followed by Terminator.
	Stdin      bool
	Terminator string
	// StartUp is how long the next job may be held while one is busy starting.
	StartUp time.Duration
}

// StartUpTime returns the StartUp that suits the windows. Programs that start
// together fight for the processors, and their requests then leave later than a
// short window's margin allows for. The time is at most half the gap between slots,
// so it never lowers the rate.
func StartUpTime(windows []spec.Window) time.Duration {
	var most time.Duration
	for _, w := range windows {
		if share := w.Period / time.Duration(max(w.Count, 1)); w.Unit == "" && w.Period <= 10*time.Second && share >= 4*time.Millisecond {
			most = max(most, min(share/2, 40*time.Millisecond))
		}
	}
	return most
}

type task = batch.Task[Work]

// Configure implements batch.Action.
func (j *Jobs) Configure(c *pool.Config[batch.Job[Work]]) {
	c.Start, c.CountDropped = pool.InTurn, true
	if j.StartUp == 0 {
		c.Starting = runtime.NumCPU()
	}
	_ = os.Unsetenv(itemVariable) // an outer thr may have set it
}

// Prepare implements batch.Action.
func (j *Jobs) Prepare(t *task) error {
	t.Value.Work.retries = j.Retries
	t.Request.Open = true
	_, err := j.command(&t.Value.Item)
	return err
}

// command is built again for each attempt, so that waiting items stay small.
func (j *Jobs) command(it *item.Item) (cmd *command, err error) {
	cmd = &command{Cmd: exec.Cmd{Path: j.Path, Args: j.Argv, Env: os.Environ()}}
	if j.Template == nil {
		return cmd, nil
	}
	if cmd.Args, err = j.Template.Fill(it); err != nil {
		return nil, err
	}
	if j.Stdin {
		cmd.Stdin = strings.NewReader(it.Text + j.Terminator)
	}
	// An item that no variable can hold may still run, if only its parts are used.
	if err := checkArgument(it.Text); err == nil {
		cmd.Env = append(cmd.Env, itemVariable+"="+it.Text)
	} else if slices.ContainsFunc(j.Argv, func(arg string) bool { return strings.Contains(arg, itemVariable) }) {
		return nil, err
	}
	if cmd.Path == "" {
		cmd.Path, err = Find(cmd.Args[0])
	}
	return cmd, err
}

// Run implements batch.Action.
func (j *Jobs) Run(t *task) batch.Outcome {
	cmd, err := j.command(&t.Value.Item)
	if err != nil {
		return batch.Outcome{Failure: err, Output: j.Rejected(&t.Value, err)}
	}
	cmd.Env = WithSlot(cmd.Env, t.Request.Key, t.Dropped)
	cmd.started = func(pid int) {
		awaitStartUp(pid, j.StartUp)
		t.Started()
	}
	_, outcome := j.attempt(cmd, &t.Value, t.Grant)
	return outcome
}

// Describe is the item's command, for --dry-run.
func (j *Jobs) Describe(job *batch.Job[Work]) string {
	cmd, _ := j.command(&job.Item) // Prepare has done the same
	return text.Command(cmd.Args)
}

// Rejected implements batch.Action.
func (j *Jobs) Rejected(job *batch.Job[Work], err error) batch.Output {
	if !j.JSON {
		return batch.Output{}
	}
	// Without room for the record, the failure is still reported on standard error.
	out, _ := recordOf(job, nil, err, batch.Output{})
	return out
}
