package fetch

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/thr/thr/cmd/internal/batch"
	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/cmd/internal/spool"
	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/throttle/httplimit"
	"github.com/thr/thr/throttle/pool"
)

const maxRedirects = 10

// A Fetcher is the action that fetches each item.
type Fetcher struct {
	// Context, when it ends, cuts off the requests in flight.
	Context   context.Context
	Transport *httplimit.Transport
	Defaults  Defaults
	Pricer    *item.Pricer
	// Accept lists statuses that count as done, beside those below 400.
	Accept []int
	// Folder, if set, gets the bodies.
	Folder *Folder
	JSON   bool
	// Explain adds the start of a failed response's body to its error.
	Explain bool
	// Probe is how long a host's first request goes alone, to learn its quota.
	Probe time.Duration

	spool   spool.Spool
	denials denials
}

// Work is the state of one item's request. It is nil until the item's first
// attempt, so that waiting items stay small.
type Work = *work

type work struct {
	request   request
	id        json.RawMessage
	shown     string // the first URL, without its user part
	call      httplimit.Call
	status    int
	redirects int
}

type task = pool.Task[batch.Job[Work]]

// Configure implements batch.Action.
func (f *Fetcher) Configure(c *pool.Config[batch.Job[Work]]) {
	c.Start = pool.Due
	c.Gate = func(t *task, running int) time.Duration {
		if running >= f.denials.left(t.Request.Scope.Host) {
			return time.Minute
		}
		return f.Transport.Gate(t.Request.Scope.Host, running, f.Probe)
	}
	c.Skip = func(t *task) bool {
		if f.denials.left(t.Request.Scope.Host) > 0 {
			return false
		}
		t.Value.Err = fmt.Errorf("not sent: %s denied %d requests in a row; check the credentials", t.Request.Scope.Host, maxDenials)
		return true
	}
}

// Prepare implements batch.Action.
func (f *Fetcher) Prepare(t *task) error {
	r, _, err := f.Defaults.parse(t.Value.Text)
	if err == nil {
		f.route(t, &r)
	}
	return err
}

// route gives each host a lane when there are no keys, so that one that asks
// for a pause holds up no other.
func (f *Fetcher) route(t *task, r *request) {
	t.Request.Scope.Host = httplimit.HostOf(r.url)
	if t.Lane = t.Request.Key; f.Pricer.By == nil {
		t.Lane = t.Request.Scope.Host
	}
}

func (f *Fetcher) workOf(job *batch.Job[Work]) *work {
	if job.Work == nil {
		job.Work = &work{call: httplimit.Call{Retries: f.Transport.Retries}}
		w := job.Work
		// An item that does not parse is reported by Prepare.
		if w.request, w.id, _ = f.Defaults.parse(job.Text); w.request.url != nil && (f.JSON || f.Folder != nil) {
			shown := *w.request.url
			shown.User = nil
			w.shown = shown.String()
		}
	}
	return job.Work
}

// Run implements batch.Action.
func (f *Fetcher) Run(t *task) batch.Outcome {
	w := f.workOf(&t.Value)
	w.call.Request, w.call.Started, w.status = t.Request, t.Started, 0
	req := w.request.build(f.Context)
	result := f.Transport.Try(req, &w.call)
	outcome := batch.Outcome{Next: pool.Next{Again: result.Again, After: result.After}, Failure: result.Err}
	out := &output{}
	if resp := result.Response; resp != nil {
		w.status = resp.StatusCode
		outcome = f.respond(t, req, result, out)
		httplimit.Discard(resp)
	}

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
	if f.JSON {
		out.record = newRecord(&t.Value, out.path, outcome.Failure)
	}
	outcome.Output = out
	return outcome
}

func (f *Fetcher) respond(t *task, req *http.Request, result httplimit.Result, out *output) (outcome batch.Outcome) {
	resp, w := result.Response, t.Value.Work
	accepted := slices.Contains(f.Accept, w.status)
	if !result.Limited {
		f.denials.note(t.Request.Scope.Host, !accepted && (w.status == http.StatusUnauthorized || w.status == http.StatusForbidden))
	}
	location := resp.Header.Get("Location")
	switch {
	case result.Limited || w.status >= 400 && !accepted:
		outcome.Failure, outcome.Again, outcome.After = statusError(w.status, result.Limited), result.Again, result.After
		if f.Explain {
			start, _ := io.ReadAll(io.LimitReader(resp.Body, 16<<10))
			outcome.Failure = fmt.Errorf("%w: %s", outcome.Failure, text.Brief(withoutEchoes(string(start), req)))
		}
	case location != "" && !accepted && slices.Contains([]int{301, 302, 303, 307, 308}, w.status):
		outcome.Failure = f.follow(t, location)
		outcome.Again = outcome.Failure == nil
	default:
		if outcome.Failure = f.keep(&t.Value, resp, out); outcome.Failure != nil && !isLocal(outcome.Failure) {
			outcome.After, outcome.Again = f.Transport.AfterFailure(req, &w.call)
		}
	}
	return outcome
}

// withoutEchoes hides whatever the request sent that may be a credential, since
// servers quote it back.
func withoutEchoes(body string, req *http.Request) string {
	password, _ := req.URL.User.Password()
	sent := []string{password}
	for name, values := range req.Header {
		if !slices.Contains(plainHeaders, name) {
			sent = append(sent, values...)
		}
	}
	for _, values := range req.URL.Query() {
		sent = append(sent, values...)
	}
	for word := range strings.FieldsSeq(strings.Join(sent, " ")) {
		if len(word) >= 4 {
			body = strings.ReplaceAll(body, word, "…")
		}
	}
	return strings.TrimSpace(body)
}

func statusError(status int, limited bool) error {
	message := strings.TrimSpace(fmt.Sprintf("%d %s", status, http.StatusText(status)))
	if limited && status != http.StatusTooManyRequests {
		message += " (rate limited)"
	}
	return errors.New(message)
}

// follow queues the next hop, under its destination's key.
func (f *Fetcher) follow(t *task, location string) error {
	w := t.Value.Work
	if w.redirects++; w.redirects > maxRedirects {
		return fmt.Errorf("more than %d redirects", maxRedirects)
	}
	if err := w.request.redirect(w.status, location); err != nil {
		return err
	}
	if by := f.Pricer.By; by != nil && !by.OfBody() {
		t.Request.Key = f.Pricer.KeyOf(w.request.url.String())
	}
	f.route(t, &w.request)
	return nil
}

// keep reads the whole body, so that a broken one never reaches the output.
func (f *Fetcher) keep(job *batch.Job[Work], resp *http.Response, out *output) (err error) {
	if f.Folder != nil {
		out.path, err = f.Folder.save(job.Work.shown, job.Text, job.Occurrence, resp.Body)
		return err
	}
	body := f.spool.NewBuffer()
	if _, err := body.ReadFrom(resp.Body); err != nil {
		body.Close()
		return fmt.Errorf("read body: %w", err)
	}
	out.body = body
	return nil
}

// isLocal reports whether this machine failed, rather than the server.
func isLocal(err error) bool {
	var full *spool.Error
	var unsaved *saveError
	return errors.As(err, &full) || errors.As(err, &unsaved)
}

// Rejected implements batch.Action.
func (f *Fetcher) Rejected(job *batch.Job[Work], err error) batch.Output {
	if !f.JSON {
		return nil
	}
	f.workOf(job)
	return &output{record: newRecord(job, "", err)}
}
