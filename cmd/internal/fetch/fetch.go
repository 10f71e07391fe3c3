// Package fetch is the action of thr urls: it turns items into HTTP requests,
// follows redirects and pages, and keeps the bodies.
package fetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"

	"github.com/thr/thr/cmd/internal/batch"
	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/cmd/internal/settle"
	"github.com/thr/thr/cmd/internal/spool"
	"github.com/thr/thr/throttle/httplimit"
	"github.com/thr/thr/throttle/pool"
)

const maxRedirects = 10

// A Fetcher is the action that fetches each item.
type Fetcher struct {
	// Context, when it ends, cuts off the requests in flight.
	Context   context.Context
	Transport *httplimit.Transport
	Builder   *Builder
	Pricer    *item.Pricer
	// Accept lists statuses that count as done, beside those below 400.
	Accept settle.Statuses
	// Pick, if set, chooses the part of each body that is written.
	Pick *item.Selector
	// Next, if set, leads from page to page.
	Next *Next
	// Folder, if set, gets the bodies.
	Folder *Folder
	JSON   bool
	// Explain adds the start of a failed response's body to its error.
	Explain bool

	spool                 spool.Spool
	pagesRead, tokenNamed atomic.Bool
}

// Work is what the pool holds for each item.
type Work struct {
	address address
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
	seen                 map[uint64]bool // checksums of pages and tokens
}

type task = pool.Task[batch.Job[Work]]

// MissedNext reports whether pages were read and none had the field or header
// that --next looks for. The selector is nil for the Link header.
func (f *Fetcher) MissedNext() (selector *item.Selector, missed bool) {
	return f.nextSelector(), f.pagesRead.Load() && !f.tokenNamed.Load()
}

// Configure implements batch.Action.
func (f *Fetcher) Configure(c *pool.Config[batch.Job[Work]]) {
	c.Start = pool.Due
	if !f.Builder.headers.files {
		return
	}
	// A waiting item must not be held back for a token that has since been renewed.
	c.Before = func(t *task) {
		job, headers := &t.Value, f.Builder.headers.current()
		if prog := cmp.Or(job.Work.progress, &progress{}); job.Work.headers != headers && prog.redirects == 0 && f.open(job, prog, headers) == nil {
			t.Request.Scope = prog.request.scope()
		}
	}
}

// Prepare implements batch.Action.
func (f *Fetcher) Prepare(t *task) (err error) {
	job := &t.Value
	if job.Work.address, err = f.Builder.addressOf(&job.Item); err != nil {
		return err
	}
	var prog progress
	if err := f.open(job, &prog, f.Builder.headers.current()); err != nil {
		return err
	}
	f.setLane(t, &prog)
	return nil
}

// Describe implements batch.Describer.
func (f *Fetcher) Describe(job *batch.Job[Work]) string {
	var prog progress
	_ = f.open(job, &prog, f.Builder.headers.current()) // Prepare has done the same
	return prog.request.describe(job.Work.headers.marked)
}

// open makes the request for the job's next page, with the given headers.
func (f *Fetcher) open(job *batch.Job[Work], prog *progress, headers *headerSet) (err error) {
	job.Work.headers, prog.redirects = headers, 0
	if prog.first, err = f.Builder.build(&job.Item, job.Work.address, headers); err != nil {
		return err
	}
	prog.page = prog.first
	switch {
	case f.Next == nil && job.Pages > 0:
		err = errors.New("the journal has some of its pages; give --next again")
	case f.Next != nil && f.Next.inBody && prog.first.body == nil:
		err = fmt.Errorf("--next body.%s needs a request with a body", f.Next.name)
	case job.Pages > 0:
		sum, token := openBookmark(&prog.first, job.NextPage)
		prog.see(sum)
		prog.seeToken(token)
		err = f.Next.apply(&prog.page, token)
	}
	prog.request = prog.page
	return err
}

// setLane queues the request under its destination's key. With no keys each host
// and credential has a lane, so that one that must pause holds up no other.
func (f *Fetcher) setLane(t *task, prog *progress) {
	scope := prog.request.scope()
	if t.Request.Scope = scope; f.Pricer.By == nil {
		t.Lane = scope.Host + " " + scope.Credential
		return
	}
	it := t.Value.Item
	if it.URL = prog.request.address.url(); prog.redirects > 0 && !it.IsObject() && !f.Builder.fills() {
		it.Text = string(prog.request.address)
	}
	t.Request.Key = string(f.Pricer.AppendKey(nil, &it))
	t.Lane = t.Request.Key
}

// Run implements batch.Action.
func (f *Fetcher) Run(t *task) batch.Outcome {
	job := &t.Value
	prog := job.Work.progress
	if prog == nil {
		prog = &progress{call: f.newCall()}
		job.Work.progress = prog
		if err := f.open(job, prog, job.Work.headers); err != nil {
			return batch.Outcome{Failure: err, Output: f.Rejected(job, err)}
		}
	}
	var r reply
	outcome := f.attempt(t, prog, &r)
	_, fromLimiter := errors.AsType[*httplimit.BudgetError](outcome.Failure)
	switch {
	case outcome.Failure != nil && f.Context.Err() != nil:
		return batch.Outcome{Left: true}
	case outcome.Again:
		if fromLimiter {
			outcome.Failure = nil // only its slot went to someone else
		}
		return outcome
	case fromLimiter, isLocal(outcome.Failure):
		return batch.Outcome{Fatal: outcome.Failure}
	}
	if outcome.Output, outcome.Fatal = f.outputOf(job, &r, outcome.Failure); outcome.Failure == nil && r.next != "" {
		outcome.NextPage, outcome.Failure = r.next, f.turnPage(t, prog, &r.page)
	}
	return outcome
}

func (f *Fetcher) newCall() httplimit.Call {
	return httplimit.Call{Retries: f.Transport.Retries, Denies: f.denies}
}

// turnPage gets the task ready for the page after p.
func (f *Fetcher) turnPage(t *task, prog *progress, p *page) error {
	next := t.Value
	next.Pages, next.NextPage = next.Pages+1, p.next
	prog.call = f.newCall()
	if err := f.open(&next, prog, next.Work.headers); err != nil {
		return err
	}
	f.setLane(t, prog)
	return p.stop
}

// attempt sends the request once, and says what follows.
func (f *Fetcher) attempt(t *task, prog *progress, r *reply) batch.Outcome {
	var file string
	if f.Folder != nil {
		file = f.Folder.pathOf(&t.Value)
	}
	packed := isArchive(file) && f.Pick == nil && f.Next == nil
	req := prog.request.build(f.Context, packed)
	prog.call.Request, prog.call.Started, prog.call.Packed = t.Request, t.Started, packed
	result := f.Transport.Try(req, &prog.call)
	outcome := batch.Outcome{Next: result.Next, Failure: result.Err}
	resp := result.Response
	if resp == nil {
		return outcome
	}
	defer discard(resp)
	r.status, r.header = resp.StatusCode, resp.Header
	accepted := f.Accept.Has(r.status)
	switch {
	case f.denies(r.status) && f.Builder.headers.noOlderThan(0) != t.Value.Work.headers:
		// The token has been renewed, and the server did nothing with the old one.
		outcome.Failure = f.open(&t.Value, prog, f.Builder.headers.current())
		outcome.Again = outcome.Failure == nil
		f.setLane(t, prog)
	case result.Limited || r.status >= http.StatusBadRequest && !accepted:
		outcome.Failure = f.explain(statusError(r.status, result.Limited), result.Reason, req, r, resp.Body)
		outcome.Denied = f.denies(r.status)
	case isRedirect(resp) && !accepted:
		if prog.redirects++; prog.redirects > maxRedirects {
			return batch.Outcome{Failure: fmt.Errorf("more than %d redirects", maxRedirects)}
		}
		err := prog.request.redirect(resp)
		f.setLane(t, prog)
		return batch.Outcome{Next: pool.Next{Again: err == nil}, Failure: err}
	default:
		outcome = batch.Outcome{Failure: f.keep(prog, r, resp.Body, file)}
		if _, cut := errors.AsType[*readError](outcome.Failure); cut {
			outcome.After, outcome.Again = f.Transport.AfterFailure(req, &prog.call)
		}
	}
	return outcome
}

// Rejected implements batch.Action.
func (f *Fetcher) Rejected(job *batch.Job[Work], failure error) batch.Output {
	// Without room for the record, the failure is still reported on standard error.
	out, _ := f.outputOf(job, &reply{}, failure)
	return out
}
