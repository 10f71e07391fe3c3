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
	"strings"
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

// progress is how far an item's requests have come.
type progress struct {
	// first is the item's own request, page that for the page at hand, and request
	// where the page's redirects have led.
	first, page, request request
	call                 httplimit.Call // the attempts at this page
	redirects            int
	seen                 map[uint64]bool // checksums of pages and of their tokens
	// lackedRoom means that a body could not be written to the disk before.
	lackedRoom bool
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
		job := &t.Value
		if job.Work.headers == f.headers.current() {
			return
		}
		if prog := cmp.Or(job.Work.progress, &progress{}); prog.redirects == 0 && f.makeRequest(job, prog) == nil {
			t.Request.Scope = httplimit.ScopeOf(prog.request.toHTTP(f.Context, false))
		}
	}
}

// Prepare implements batch.Action.
func (f *Fetcher) Prepare(t *task) (err error) {
	job := &t.Value
	if err := f.checkColumns(&job.Item); err != nil {
		return err
	}
	if job.Work.url, err = f.urlOf(&job.Item); err != nil {
		return err
	}
	return f.makePricedRequest(t, &progress{})
}

func (f *Fetcher) makePricedRequest(t *task, prog *progress) error {
	if err := f.makeRequest(&t.Value, prog); err != nil {
		return err
	}
	return f.price(t, prog)
}

// Describe implements batch.Action.
func (f *Fetcher) Describe(job *batch.Job[Work]) string {
	var prog progress
	_ = f.makeRequest(job, &prog) // Prepare has done the same
	return prog.request.describe(job.Work.headers)
}

// makeRequest makes the request with which the job goes on, with the headers of the moment.
func (f *Fetcher) makeRequest(job *batch.Job[Work], prog *progress) (err error) {
	job.Work.headers, prog.redirects = f.headers.current(), 0
	if prog.first, err = f.firstRequest(&job.Item, job.Work.url, job.Work.headers); err != nil {
		return err
	}
	prog.page = prog.first
	at := parseBookmark(job.NextPage)
	if at.tokens != nil {
		if len(at.tokens) != len(f.Next) {
			return errors.New("the journal has some of its pages; give the same --next again")
		}
		if prog.seen == nil {
			prog.seen = map[uint64]bool{}
		}
		prog.seen[at.sum], prog.seen[sumOf(at.tokens)] = true, true
	}
	for i, n := range f.Next {
		if n.inBody && prog.first.body == "" {
			return errors.New("--next " + n.flag + " needs a request with a body")
		}
		if at.tokens != nil {
			err = cmp.Or(err, n.apply(&prog.page, fillSharedParts(&prog.first, at.tokens[i])))
		}
	}
	prog.request = prog.page
	switch method, location, redirected := strings.Cut(at.detour, " "); {
	case err != nil:
	case redirected:
		err = prog.request.follow(method, fillSharedParts(&prog.first, location))
	case at.detour == carriedOut && !f.Transport.RetryUnsafe:
		err = errors.New("an earlier run sent it, and it may have been carried out; to send it again, add --retry-unsafe")
	}
	return err
}

// price gives the task the key and costs of the request at hand. With no keys each
// host and credential has a lane, so that one that must pause holds up no other.
func (f *Fetcher) price(t *task, prog *progress) error {
	r, it := &prog.request, t.Value.Item
	it.URL, it.Sent = r.url, new(cmp.Or(r.body, href(r.url)))
	if r.url != prog.page.url && !it.IsObject() && !f.linesFillMarks() {
		it.Text = href(r.url) // a redirect counts under its destination's key
	}
	priced, err := f.Pricer.Price(&it)
	if err == nil && f.Meter != nil {
		priced.Costs, err = f.Meter(r.method, r.url, r.body, priced.Costs)
	}
	scope := httplimit.ScopeOf(r.toHTTP(f.Context, false))
	t.Request.Key, t.Request.Costs, t.Request.Scope = priced.Key, priced.Costs, scope
	t.Lane = priced.Key
	if f.Pricer.By == nil {
		t.Lane = scope.Host + " " + scope.Credential
	}
	return err
}

// Run implements batch.Action.
func (f *Fetcher) Run(t *task) batch.Outcome {
	job := &t.Value
	if job.Work.progress == nil {
		job.Work.progress = &progress{call: f.newCall()}
		if err := f.makeRequest(job, job.Work.progress); err != nil {
			return batch.Outcome{Failure: err, Output: f.Rejected(job, err)}
		}
	}
	var r reply
	defer func() {
		r.body.Close()
		f.memory.Release(r.held)
	}()
	outcome := f.attempt(t, &r)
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
	outcome.Output, err = f.outputOf(job, &r, outcome.Failure)
	outcome.Failure = cmp.Or(outcome.Failure, err)
	if outcome.Failure == nil && r.next != "" {
		job.NextPage, job.Work.progress.call = r.next, f.newCall()
		outcome.NextPage, outcome.Failure = r.next, f.makePricedRequest(t, job.Work.progress)
	}
	return outcome
}

func (f *Fetcher) newCall() httplimit.Call {
	return httplimit.Call{Retries: f.Transport.Retries, Denies: f.denies}
}

// Rejected implements batch.Action.
func (f *Fetcher) Rejected(job *batch.Job[Work], failure error) batch.Output {
	// Without room for the record, the failure is still reported on standard error.
	out, _ := f.outputOf(job, &reply{}, failure)
	return out
}
