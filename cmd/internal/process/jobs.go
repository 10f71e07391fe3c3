package process

import (
	"context"
	"errors"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/thr/thr/cmd/internal/batch"
	"github.com/thr/thr/cmd/internal/record"
	"github.com/thr/thr/cmd/internal/spool"
	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/pool"
)

const itemVariable = "THR_ITEM="

// Settings are how a command is run, once or as many jobs.
type Settings struct {
	Path string // empty if items choose the program
	Argv []string
	// Env is the environment of a single command. If nil, it is thr's own.
	Env []string
	// Stdout and Stderr get the output as it comes, unless it is held.
	Stdout, Stderr io.Writer
	// Hold keeps each attempt's output until the attempt is over.
	Hold, JSON bool
	Timeout    time.Duration
	Retries    throttle.Retries

	Children Children
	spool    spool.Spool
}

// Work is the state of one item's command.
type Work struct {
	attempts int
	retries  throttle.Retries
}

// attempt runs the command once, under a grant, and says what follows.
func (s *Settings) attempt(cmd *command, job *batch.Job[Work], grant *throttle.Grant) (Exit, batch.Outcome) {
	out := &output{}
	cmd.stdout, cmd.stderr, cmd.timeout = s.Stdout, s.Stderr, s.Timeout
	if s.Hold {
		out.stdout, out.stderr = s.spool.NewBuffer(), s.spool.NewBuffer()
		cmd.stdout, cmd.stderr = out.stdout, out.stderr
	}
	work := &job.Work
	work.attempts++
	exit, err := s.Children.run(cmd)
	outcome := batch.Outcome{Output: out}
	var unstarted *StartError
	switch {
	case errors.As(err, &unstarted) && s.Path == "":
		outcome.Failure, exit.Status = err, 126
	case err != nil:
		outcome.Fatal = err
	case exit.Status == 0:
		outcome.Fatal = grant.Answer(context.Background(), throttle.Feedback{})
	case s.Children.Ending():
		outcome.Left = true
	case exit.Status == StatusLimited:
		outcome.Fatal = grant.Answer(context.Background(), throttle.Feedback{Limited: true})
		outcome.Failure, outcome.Again = exit, work.retries.AfterRefusal(grant)
	default:
		outcome.Failure = exit
		outcome.After, outcome.Again = work.retries.AfterFailure()
	}
	if s.JSON {
		out.record = newRecord(job, &exit.Status, outcome.Failure)
	}
	if outcome.Again || outcome.Left || outcome.Fatal != nil {
		// The attempt that counts will bring its own.
		out.stdout.Close()
		out.stdout, out.record = nil, nil
	}
	return exit, outcome
}

// Jobs is the action that runs a command for each item.
type Jobs struct {
	*Settings
	// Template is nil if the items only count repeats.
	Template *Template
	// Stdin feeds each item to its command, followed by Terminator.
	Stdin      bool
	Terminator string
	// Null is the input of commands that are not fed.
	Null *os.File
	// StartUp is how long the next job may be held while one is busy starting.
	StartUp time.Duration

	env []string
}

// StartUpTime returns the StartUp that suits the windows. Programs that start
// together fight for the processors, and their requests then leave later than a
// short window's margin allows for. Half a slot's share never lowers the rate.
func StartUpTime(windows []spec.Window) time.Duration {
	var most time.Duration
	for _, w := range windows {
		if share := w.Period / time.Duration(w.Count); w.Unit == "" && w.Period <= 10*time.Second && share >= 4*time.Millisecond {
			most = max(most, min(share/2, 40*time.Millisecond))
		}
	}
	return most
}

type task = pool.Task[batch.Job[Work]]

// Configure implements batch.Action.
func (j *Jobs) Configure(c *pool.Config[batch.Job[Work]]) {
	if c.Start = pool.InTurn; j.StartUp == 0 {
		c.Starting = runtime.NumCPU()
	}
	j.env = slices.Clip(slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, itemVariable) }))
}

// Prepare implements batch.Action.
func (j *Jobs) Prepare(t *task) error {
	t.Value.Work.retries = j.Retries
	t.Request.Open = true
	_, err := j.command(t.Value.Text)
	return err
}

// command is built again for each attempt, so that waiting items stay small.
func (j *Jobs) command(item string) (cmd *command, err error) {
	cmd = &command{path: j.Path, argv: j.Argv, env: j.env, stdin: j.Null}
	if j.Template == nil {
		return cmd, nil
	}
	if cmd.argv, err = j.Template.Expand(item); err != nil {
		return nil, err
	}
	if j.Stdin {
		cmd.input = new(item + j.Terminator)
	}
	if err := checkArgument(item); err == nil {
		cmd.env = append(cmd.env, itemVariable+item)
	} else if !j.Stdin {
		return nil, err
	}
	if cmd.path == "" {
		cmd.path, err = Find(cmd.argv[0])
	}
	return cmd, err
}

// Run implements batch.Action.
func (j *Jobs) Run(t *task) batch.Outcome {
	cmd, err := j.command(t.Value.Text)
	if err != nil {
		return batch.Outcome{Failure: err, Output: j.Rejected(&t.Value, err)}
	}
	cmd.started = func(pid int) {
		awaitStartUp(pid, j.StartUp)
		t.Started()
	}
	_, outcome := j.attempt(cmd, &t.Value, t.Grant)
	return outcome
}

// Rejected implements batch.Action.
func (j *Jobs) Rejected(job *batch.Job[Work], err error) batch.Output {
	if !j.JSON {
		return nil
	}
	return &output{record: newRecord(job, nil, err)}
}

type jsonRecord struct {
	Line     int64  `json:"line"`
	Item     string `json:"item"`
	Exit     *int   `json:"exit"`
	Attempts int    `json:"attempts"`
	Error    string `json:"error,omitempty"`
}

func newRecord(job *batch.Job[Work], exit *int, failure error) *jsonRecord {
	r := &jsonRecord{Line: job.Line, Item: job.Text, Exit: exit, Attempts: job.Work.attempts}
	if failure != nil {
		r.Error = failure.Error()
	}
	return r
}

type output struct {
	stdout, stderr *spool.Buffer
	record         *jsonRecord // nil unless the output is JSON
}

func (o *output) WriteOut(stdout, stderr io.Writer) error {
	if o.record != nil {
		return record.Write(stdout, o.record, record.Field{Name: "stdout", Content: o.stdout}, record.Field{Name: "stderr", Content: o.stderr})
	}
	return errors.Join(o.stdout.CopyTo(stdout), o.stderr.CopyTo(stderr))
}

func (o *output) Close() {
	o.stdout.Close()
	o.stderr.Close()
}
