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

	"github.com/cespare/xxhash/v2"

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

// Work is the state of one item's requests.
type Work struct {
	address address
	headers *headerSet // what its requests are made with
	// started is nil until the first attempt, so that waiting items stay small.
	started *work
}

type work struct {
	// first is the item's own request, page that for the page at hand, and request
	// where the page's redirects have led.
	first, page, request request
	number               int32 // of the page
	call                 httplimit.Call
	redirects            int
	seen                 map[uint64]bool // checksums of pages and tokens
}

type task = pool.Task[batch.Job[Work]]

// MissedNext reports whether no page had a place for the token of --next, and
// what was to pick it. That is nil for the Link header.
func (f *Fetcher) MissedNext() (at *item.Selector, missed bool) {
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
		job, headers := &t.Value, f.Builder.headers.current(rereadEvery)
		if w := cmp.Or(job.Work.started, &work{}); job.Work.headers != headers && w.redirects == 0 && f.open(job, w, headers) == nil {
			t.Request.Scope = w.request.scope()
		}
	}
}

// Prepare implements batch.Action.
func (f *Fetcher) Prepare(t *task) (err error) {
	job := &t.Value
	if job.Work.address, err = f.Builder.addressOf(&job.Item); err != nil {
		return err
	}
	var w work
	if err := f.open(job, &w, f.Builder.headers.current(rereadEvery)); err != nil {
		return err
	}
	f.route(t, &w)
	return nil
}

// Describe implements batch.Describer.
func (f *Fetcher) Describe(job *batch.Job[Work]) string {
	var w work
	_ = f.open(job, &w, f.Builder.headers.current(rereadEvery)) // Prepare has done the same
	return w.request.describe(job.Work.headers.marked)
}

// open makes the request for the job's next page, with the given headers.
func (f *Fetcher) open(job *batch.Job[Work], w *work, headers *headerSet) (err error) {
	if w.number != job.Pages+1 {
		w.number, w.call = job.Pages+1, httplimit.Call{Retries: f.Transport.Retries, Denies: f.denies}
	}
	job.Work.headers, w.redirects = headers, 0
	if w.first, err = f.Builder.build(&job.Item, job.Work.address, headers); err != nil {
		return err
	}
	switch w.page = w.first; {
	case f.Next == nil && job.Pages > 0:
		err = errors.New("the journal has some of its pages; give --next again")
	case f.Next != nil:
		if err = f.Next.check(&w.first); err == nil && job.Pages > 0 {
			sum, token := openBookmark(&w.first, job.NextPage)
			w.see(sum)
			w.see(xxhash.Sum64String("token " + token))
			err = f.Next.apply(&w.page, token)
		}
	}
	w.request = w.page
	return err
}

// route queues the request under its destination's key. With no keys each host
// and credential has a lane, so that one that must pause holds up no other.
func (f *Fetcher) route(t *task, w *work) {
	scope := w.request.scope()
	if t.Request.Scope = scope; f.Pricer.By == nil {
		t.Lane = scope.Host + " " + scope.Credential
		return
	}
	it := t.Value.Item
	if it.URL = w.request.address.url(); w.redirects > 0 && !it.IsObject() && !f.Builder.fills() {
		it.Text = string(w.request.address)
	}
	t.Request.Key = string(f.Pricer.AppendKey(nil, &it))
	t.Lane = t.Request.Key
}

// Run implements batch.Action.
func (f *Fetcher) Run(t *task) batch.Outcome {
	job := &t.Value
	if job.Work.started == nil {
		job.Work.started = &work{}
	}
	w := job.Work.started
	if w.number == 0 {
		if err := f.open(job, w, job.Work.headers); err != nil {
			return batch.Outcome{Failure: err, Output: f.Rejected(job, err)}
		}
	}
	var r reply
	outcome := f.attempt(t, w, &r)
	var broken *httplimit.BudgetError
	switch {
	case outcome.Failure != nil && f.Context.Err() != nil:
		return batch.Outcome{Left: true}
	case outcome.Again:
		if errors.As(outcome.Failure, &broken) {
			outcome.Failure = nil // only its slot went to someone else
		}
		return outcome
	case errors.As(outcome.Failure, &broken), isLocal(outcome.Failure):
		return batch.Outcome{Fatal: outcome.Failure}
	}
	if outcome.Output, outcome.Fatal = f.outputOf(job, &r, outcome.Failure); outcome.Failure == nil && r.next != "" {
		outcome.NextPage, outcome.Failure = r.next, f.turnPage(t, w, &r.page)
	}
	return outcome
}

// turnPage gets the task ready for the page after p.
func (f *Fetcher) turnPage(t *task, w *work, p *page) error {
	next := t.Value
	next.Pages, next.NextPage = next.Pages+1, p.next
	if err := f.open(&next, w, next.Work.headers); err != nil {
		return err
	}
	f.route(t, w)
	return p.stop
}

// attempt sends the request once, and says what follows.
func (f *Fetcher) attempt(t *task, w *work, r *reply) batch.Outcome {
	var file string
	if f.Folder != nil {
		file = f.Folder.pathOf(&t.Value)
	}
	packed := isArchive(file) && f.Pick == nil && f.Next == nil
	req := w.request.build(f.Context, packed)
	w.call.Request, w.call.Started, w.call.Packed = t.Request, t.Started, packed
	result := f.Transport.Try(req, &w.call)
	outcome := batch.Outcome{Next: result.Next, Failure: result.Err}
	resp := result.Response
	if resp == nil {
		return outcome
	}
	defer func() { _ = resp.Body.Close() }() // all that counts has been read by then
	r.status, r.header = resp.StatusCode, resp.Header
	accepted := f.Accept.Has(r.status)
	switch {
	case f.denies(r.status) && f.Builder.headers.current(0) != t.Value.Work.headers:
		// The token has been renewed, and the server did nothing with the old one.
		outcome.Failure = f.open(&t.Value, w, f.Builder.headers.current(rereadEvery))
		outcome.Again = outcome.Failure == nil
		f.route(t, w)
	case result.Limited || r.status >= http.StatusBadRequest && !accepted:
		outcome.Failure = f.explain(statusError(r.status, result.Limited), result.Reason, req, r, resp.Body)
		outcome.Denied = f.denies(r.status)
	case isRedirect(resp) && !accepted:
		if w.redirects++; w.redirects > maxRedirects {
			return batch.Outcome{Failure: fmt.Errorf("more than %d redirects", maxRedirects)}
		}
		err := w.request.redirect(resp)
		f.route(t, w)
		return batch.Outcome{Next: pool.Next{Again: err == nil}, Failure: err}
	default:
		outcome = batch.Outcome{Failure: f.keep(w, r, resp.Body, file)}
		if _, cut := errors.AsType[*readError](outcome.Failure); cut {
			outcome.After, outcome.Again = f.Transport.AfterFailure(req, &w.call)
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
