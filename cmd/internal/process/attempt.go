package process

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/thr/thr/cmd/internal/batch"
	"github.com/thr/thr/cmd/internal/record"
	"github.com/thr/thr/cmd/internal/settle"
	"github.com/thr/thr/cmd/internal/spool"
	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/throttle"
)

// Settings are how a command is run, once or as many jobs.
type Settings struct {
	Path string // empty if items choose the program
	Argv []string
	// Env is the environment of a single command. If nil, it is thr's own.
	Env []string
	// Stdout and Stderr get the output as it comes, unless it is spooled.
	Stdout, Stderr io.Writer
	// SpoolStdout and SpoolStderr keep each attempt's output until the attempt is over.
	SpoolStdout, SpoolStderr bool
	JSON                     bool
	Timeout                  time.Duration
	Retries                  throttle.Retries
	// LimitedIf, if set, recognises a refusal for rate in the output of a command that failed.
	LimitedIf *regexp.Regexp
	// Settle is nil if no grants are given.
	Settle *settle.Rules

	Children Children
}

// Work is the state of one item's command.
type Work struct {
	attempts int
	retries  throttle.Retries
}

// attempt runs the command once, ends its grant, and says whether to run it again.
func (s *Settings) attempt(cmd *command, job *batch.Job[Work], grant *throttle.Grant) (Exit, batch.Outcome) {
	var out batch.Output
	cmd.Stdout, cmd.Stderr = s.Stdout, s.Stderr
	// The command inherits the lock of its place, and so keeps that should thr be killed.
	cmd.ExtraFiles = withLock(grant.Lock())
	if s.SpoolStdout || s.JSON {
		out.Stdout = job.NewBuffer()
		cmd.Stdout = out.Stdout
	}
	if s.SpoolStderr || s.JSON {
		out.Stderr = job.NewBuffer()
		cmd.Stderr = out.Stderr
	}
	rules, last := cmp.Or(s.Settle, &settle.Rules{}), &tail{}
	costs := rules.NewOutput()
	if len(rules.Actual) > 0 {
		cmd.Stdout = io.MultiWriter(cmd.Stdout, costs)
	}
	if s.LimitedIf != nil {
		cmd.Stdout, cmd.Stderr = io.MultiWriter(cmd.Stdout, last), io.MultiWriter(cmd.Stderr, last)
	}
	job.Work.attempts++
	exit, err := s.Children.run(cmd, s.Timeout)
	outcome := s.outcomeOf(&exit, err, &job.Work, grant, last)
	ending := settle.Ending{Status: exit.Status, Failed: exit.Status != 0, Whole: exit.Status == 0 && !exit.ended}
	outcome.Fatal = errors.Join(outcome.Fatal, costs.End(context.Background(), grant, ending))

	switch {
	case outcome.Again || outcome.Left || outcome.Fatal != nil:
		// Only the attempt that finishes the item gives standard output and a record.
		out.Stdout.Close()
		outcome.Output.Stderr = out.Stderr
	case s.JSON:
		outcome.Output, outcome.Fatal = recordOf(job, &exit.Status, outcome.Failure, out)
	default:
		outcome.Output = out
	}
	return exit, outcome
}

// outcomeOf also tells the budget how the attempt went.
func (s *Settings) outcomeOf(exit *Exit, err error, work *Work, grant *throttle.Grant, last *tail) (outcome batch.Outcome) {
	switch {
	case errors.As(err, new(*StartError)) && s.Path == "":
		exit.Status = 126
		return batch.Outcome{Failure: err}
	case errors.Is(err, spool.ErrNotHeld):
		exit.Status = -1
		return batch.Outcome{Failure: err}
	case err != nil:
		exit.Status = -1
		return batch.Outcome{Fatal: err}
	case exit.ended && exit.Timeout == 0:
		// A job that was told to end may exit 0 with its work undone.
		return batch.Outcome{Left: true}
	}
	answer := throttle.Feedback{Retried: work.retries.Refused()}
	if exit.Status != 0 && s.LimitedIf != nil {
		answer.Reason, exit.limited = last.match(s.LimitedIf)
	}
	exit.limited = exit.limited || exit.Status == statusLimited
	answer.Limited = exit.limited
	outcome.Fatal = grant.Answer(context.Background(), answer)
	if exit.Status == 0 {
		return outcome
	}
	outcome.Failure = *exit
	if exit.limited {
		outcome.After, outcome.Again = work.retries.AfterRefusal(grant)
	} else {
		outcome.After, outcome.Again = work.retries.AfterFailure()
	}
	return outcome
}

// tailSize is how much of the end of a command's output LimitedIf sees.
const tailSize = 64 << 10

// A tail keeps the end of both of a command's streams.
type tail struct {
	mu   sync.Mutex
	data []byte
}

func (t *tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.data = append(t.data, p...)
	t.data = t.data[max(len(t.data)-tailSize, 0):]
	return len(p), nil
}

// match returns the line where the pattern first matches, fit to show.
func (t *tail) match(pattern *regexp.Regexp) (line string, found bool) {
	at := pattern.FindIndex(t.data)
	if at == nil {
		return "", false
	}
	line, _, _ = strings.Cut(string(t.data[bytes.LastIndexByte(t.data[:at[0]], '\n')+1:]), "\n")
	return text.Brief(strings.TrimSpace(line)), true
}

type jsonRecord struct {
	Line     int64  `json:"line"`
	Item     string `json:"item"`
	Exit     *int   `json:"exit"`
	Attempts int    `json:"attempts"`
	Error    string `json:"error,omitempty"`
}

// recordOf closes out, and returns it as one JSON line.
func recordOf(job *batch.Job[Work], exit *int, failure error, out batch.Output) (batch.Output, error) {
	defer out.Close()
	fields := &jsonRecord{Line: job.Line, Item: text.MaskJSON(job.Text), Exit: exit, Attempts: job.Work.attempts}
	if failure != nil {
		fields.Error = failure.Error()
	}
	line := job.NewBuffer()
	err := record.Write(line, fields, record.Field{Name: "stdout", Content: out.Stdout}, record.Field{Name: "stderr", Content: out.Stderr})
	if err != nil {
		line.Close()
		return batch.Output{}, err
	}
	return batch.Output{Stdout: line}, nil
}
