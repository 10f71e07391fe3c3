// Package batch takes items through a pool to an action, and reports what
// became of them. exec and urls differ only in the action.
package batch

import (
	"github.com/thr/thr/cmd/internal/console"
	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/cmd/internal/journal"
	"github.com/thr/thr/cmd/internal/spool"
	"github.com/thr/thr/throttle/pool"
)

// A Job is an item with the action's own state for it.
type Job[W any] struct {
	item.Item
	Work W
	// Occurrence counts from 1 among equal items, if Settings.Numbered is set.
	Occurrence uint32
	// Pages counts the item's pages that are done, also by earlier runs. NextPage is the
	// last Outcome.NextPage or Outcome.Checkpoint.
	Pages    int32
	NextPage string

	index int64
	key   journal.Key
	spool *spool.Spool
	host  *host // nil unless the action names one
	trial bool  // it is among the first items of its host
}

// A Task is a job in the pool.
type Task[W any] = pool.Task[Job[W]]

// NewBuffer returns a buffer for the job's output.
func (j *Job[W]) NewBuffer() *spool.Buffer { return j.spool.NewBuffer() }

// step returns the step that leaves the job where it is now.
func (j *Job[W]) step(out Output) *journal.Step {
	return &journal.Step{Key: j.key, Position: journal.Position{Pages: j.Pages, Next: j.NextPage}, Output: out}
}

// An Action is what is done with each item.
type Action[W any] interface {
	// Configure sets the parts of the pool that are the action's to choose.
	Configure(*pool.Config[Job[W]])
	// Prepare checks an item before it may spend anything, and may set its
	// Work, Lane and host. Calls do not overlap.
	Prepare(*Task[W]) error
	// Run makes one attempt.
	Run(*Task[W]) Outcome
	// Rejected returns the output, if any, for an item that is not run.
	Rejected(*Job[W], error) Output
	// Describe says what Run would do with a prepared job, without secrets and fit for a terminal.
	Describe(*Job[W]) string
}

// An Outcome is the end of an attempt. The zero value is a success without output.
type Outcome struct {
	pool.Next
	Output Output
	// Failure is why the item failed, or why it goes again.
	Failure error
	// NextPage, if set, makes Output one page of the item, and says where the item
	// goes on. It is stored in the journal. With a Failure, the page still counts.
	NextPage string
	// Checkpoint, if set, is the NextPage that a rerun gets if the item is not done by
	// then. It counts no page. Use it to say that a request must not be sent again.
	Checkpoint string
	// Kind is the same for failures that are alike. It is empty for one that says
	// nothing about the host's other items.
	Kind string
	// Fatal ends the run, and leaves the item undone.
	Fatal error
	// Left means that the attempt was cut short, and the item is neither done nor failed.
	Left bool
}

// An Output is written whole, in its turn, and then closed. Its buffers come from
// the job's NewBuffer.
type Output = spool.Output

// A Source calls yield with each item, until that returns an error.
type Source = func(yield func(item.Item) error) error

// Settings are the parts of a run that all actions have.
type Settings struct {
	Console  *console.Console
	Progress *console.Progress
	Pool     pool.Settings
	Pricer   *item.Pricer
	Source   Source
	// Resume, if set, is the journal's path. ResumeAnyway goes on with one that does not fit.
	Resume       string
	ResumeAnyway bool
	// Job describes the command or the request, without secrets. A journal serves one job.
	Job string
	// Identity, if set, returns the values of an item that the job uses. By default all count.
	Identity func(*item.Item) string
	// Header, if set, is given the first item, and returns what goes before all output.
	Header func(first *item.Item) ([]byte, error)
	// Noun, if set, replaces "line" for items that were not read from input.
	Noun string
	// Count is the number of items, if that is known beforehand.
	Count int64
	// Aborted, if set, is told of an error that ends the run.
	Aborted func(error)

	Ordered, Numbered, FailFast, ShowProgress, DryRun bool
}
