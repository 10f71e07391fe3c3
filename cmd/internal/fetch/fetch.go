// Package fetch is the action of thr urls: it turns items into HTTP requests,
// follows redirects and pages, and keeps the bodies.
package fetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/thr/thr/cmd/internal/batch"
	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/cmd/internal/settle"
	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/httplimit"
	"github.com/thr/thr/throttle/pool"
)

// Flags are what the command line says about every item.
type Flags struct {
	To, Method, Agent string
	Headers, Data     []string
	// Stdin is what @- reads.
	Stdin *os.File
	// Accept lists statuses that count as done, beside those below 400.
	Accept    settle.Statuses
	Picks     []Pick
	Next      []Next
	OutputDir string
	JSON, CSV bool
	// Resumable means that a journal records what is done.
	Resumable bool
	// Explain adds the start of a failed response's body to its error.
	Explain bool
}

// A Fetcher is the action that fetches each item.
type Fetcher struct {
	*builder
	// Context, when it ends, cuts off the requests in flight.
	Context   context.Context
	Transport *httplimit.Transport
	Pricer    *item.Pricer
	// Meter, if set, adds what a request costs to the given costs.
	Meter func(method string, u *url.URL, body string, given []throttle.Cost) ([]throttle.Cost, error)

	folder *folder // nil without OutputDir
	// memory counts the bytes of the bodies that are held whole.
	memory *semaphore.Weighted
	// table is the layout of the rows that CSV writes.
	table                 item.Table
	soughtNext, foundNext atomic.Bool
}

// Work is what the pool holds for each item.
type Work struct {
	url     *url.URL
	headers *headerSet // what its requests are made with
	// progress is nil until the first attempt, so that waiting items stay small.
	progress *progress
}

type task = pool.Task[batch.Job[Work]]

// New checks the flags, and reads the files that they name. Unless it is for a dry
// run, it makes the output folder.
func New(flags Flags, dryRun bool) (*Fetcher, error) {
	b, err := newBuilder(flags)
	if err != nil {
		return nil, err
	}
	f := &Fetcher{builder: b, memory: semaphore.NewWeighted(maxHeld)}
	for i, p := range f.Picks {
		if slices.ContainsFunc(f.Picks[:i], func(earlier Pick) bool { return earlier.column() == p.column() }) {
			return nil, fmt.Errorf("two --pick are named %q; write each as NAME=SELECTOR", p.column())
		}
	}
	if dir, err := item.ParseTemplate(f.OutputDir, item.Argument, item.Marks{Whole: "{}", Names: true}); err != nil || dir.Marked() {
		return nil, text.WithHint(errors.New("--output-dir takes no marks"), "thr names the files, and --json tells which is whose")
	}
	if f.OutputDir != "" && !dryRun {
		if f.folder, err = newFolder(b); err != nil {
			return nil, fmt.Errorf("--output-dir: %w", err)
		}
	}
	return f, nil
}

// MissedNext reports whether pages were read and none had what --next looks for.
func (f *Fetcher) MissedNext() bool { return f.soughtNext.Load() && !f.foundNext.Load() }

// Configure implements batch.Action.
func (f *Fetcher) Configure(c *pool.Config[batch.Job[Work]]) {
	c.Start = pool.Due
	// A waiting item must not be held back for a token that has since been renewed.
	c.Before = func(t *task) {
		if t.Value.Work.headers == f.headers.current() {
			return
		}
		if p := f.progressOf(&t.Value); p.redirects == 0 && p.makeRequest() == nil {
			t.Request.Scope = p.request.scope()
		}
	}
}

// Prepare implements batch.Action.
func (f *Fetcher) Prepare(t *task) (err error) {
	job := &t.Value
	// Its cells would stand under another file's header.
	if f.table.Names != nil && job.Table != nil && !slices.Equal(job.Table.Names, f.table.Names) {
		return errors.New("its columns differ from the first file's; --csv writes one header")
	}
	if job.Work.url, err = f.urlOf(&job.Item); err != nil {
		return err
	}
	return f.progressOf(job).makePricedRequest(t)
}

// Describe implements batch.Action.
func (f *Fetcher) Describe(job *batch.Job[Work]) string {
	p := f.progressOf(job)
	_ = p.makeRequest() // Prepare has done the same
	return p.request.describe(job.Work.headers)
}

// Run implements batch.Action.
func (f *Fetcher) Run(t *task) batch.Outcome {
	job := &t.Value
	p := f.progressOf(job)
	if job.Work.progress == nil {
		job.Work.progress = p
		if err := p.makeRequest(); err != nil {
			return batch.Outcome{Failure: err, Output: f.Rejected(job, err)}
		}
	}
	defer p.dropReply()
	outcome := p.attempt(t)
	_, fromLimiter := errors.AsType[*httplimit.BudgetError](outcome.Failure)
	switch {
	case outcome.Failure != nil && f.Context.Err() != nil:
		return batch.Outcome{Left: true}
	case fromLimiter && outcome.Again:
		return batch.Outcome{Next: outcome.Next} // only its slot went to someone else
	case fromLimiter:
		return batch.Outcome{Fatal: outcome.Failure}
	case outcome.Again || outcome.Fatal != nil:
		return outcome
	}
	var err error
	outcome.Output, err = p.output(outcome.Failure)
	outcome.Failure = cmp.Or(outcome.Failure, err)
	if outcome.Failure == nil && p.nextPage != "" {
		job.NextPage, outcome.NextPage = p.nextPage, p.nextPage
		p.call = httplimit.Call{Retries: f.Transport.Retries}
		outcome.Failure = p.makePricedRequest(t)
	}
	return outcome
}

// Rejected implements batch.Action.
func (f *Fetcher) Rejected(job *batch.Job[Work], failure error) batch.Output {
	// Without room for the record, the failure is still reported on standard error.
	out, _ := f.progressOf(job).output(failure)
	return out
}
