// Package settle ends grants at their real costs: it is what --actual, --refund
// and metering do, for a response's body and for a job's output alike.
package settle

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/cmd/internal/llm"
	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/httplimit"
)

// Rules are a command's --actual and --refund. They are safe for concurrent
// use once their fields are set.
type Rules struct {
	Actual []item.Cost
	Refund Statuses
	// Accept lists HTTP statuses that are no failure, beside those below 400.
	Accept Statuses
	// Meter settles calls to language models, once it has been started.
	Meter llm.Meter

	read  atomic.Bool // some work has succeeded, and its whole output was read
	found sync.Map    // holds the index of each of Actual that has had a value
}

// Statuses are the HTTP or exit statuses of a --refund or an --accept.
type Statuses struct {
	codes  []int
	failed bool
}

// Parse returns s with those of a list such as "404,5xx" or "failed".
func (s *Statuses) Parse(list string) (Statuses, error) {
	all := *s
	for word := range strings.SplitSeq(strings.ToLower(list), ",") {
		word = strings.TrimSpace(word)
		if word == "failed" {
			all.failed = true
			continue
		}
		first, err := strconv.Atoi(strings.Replace(word, "xx", "00", 1))
		last, _ := strconv.Atoi(strings.Replace(word, "xx", "99", 1))
		if err != nil || first < 0 || last < first || last > 599 {
			return all, fmt.Errorf(`%q is not a status such as 404, 5xx or 1, nor "failed"`, word)
		}
		for code := first; code <= last; code++ {
			all.codes = append(all.codes, code)
		}
	}
	return all, nil
}

// Has reports whether a status was listed.
func (s *Statuses) Has(status int) bool { return slices.Contains(s.codes, status) }

// ParseHTTP is Parse for the statuses of responses alone.
func (s *Statuses) ParseHTTP(list string) (Statuses, error) {
	all, err := s.Parse(list)
	if err != nil || all.failed || slices.Min(all.codes) < http.StatusOK {
		return all, fmt.Errorf("%q is not a list of statuses from 200 to 599, such as 404,410 or 4xx", list)
	}
	return all, nil
}

// Empty reports whether there is nothing to do but end each grant.
func (r *Rules) Empty() bool { return len(r.Actual) == 0 && !r.refunds() }

func (r *Rules) refunds() bool { return r.Refund.failed || len(r.Refund.codes) > 0 }

// Refundable reports whether events or bytes may be given back.
func (r *Rules) Refundable() bool {
	return r.refunds() || slices.ContainsFunc(r.Actual, func(c item.Cost) bool { return !spec.Fractional(c.Unit) })
}

// Check refuses an --actual in a unit that nothing reserves, which is likely a typo.
func (r *Rules) Check(reserved []item.Cost) error {
	for _, c := range r.Actual {
		if c.Unit != "" && !slices.ContainsFunc(reserved, func(other item.Cost) bool { return other.Unit == c.Unit }) {
			return fmt.Errorf("--actual %[1]s=… has nothing to settle; reserve the most that it may be with --cost %[1]s=…", c.Unit)
		}
	}
	return nil
}

// Report returns the notes that end a run: what was spent on each model, and
// which selectors never had a value.
func (r *Rules) Report() []string {
	notes := r.Meter.Account()
	for i, c := range r.Actual {
		if _, found := r.found.Load(i); !found && c.Selector != nil && r.read.Load() {
			notes = append(notes, fmt.Sprintf("--actual %s matched no output, so the reservations stood", c.Selector))
		}
	}
	return notes
}

// An Ending is how a piece of work ended.
type Ending struct {
	// Status is its HTTP or exit status. Work that has none has 0 or less, and has failed.
	Status int
	Failed bool
	// Whole means that its output was read to the end.
	Whole bool
	// rejected means that a server turned the request down, and so did no work.
	rejected bool
}

// End ends the grant of the work whose output o has seen.
func (o *Output) End(ctx context.Context, g *throttle.Grant, e Ending) error {
	r := o.rules
	if r.Refund.failed && e.Failed || r.Refund.Has(e.Status) {
		return g.Refund(ctx)
	}
	o.endLine()
	e.Whole = e.Whole || o.done
	var costs []throttle.Cost
	if o.call != nil {
		costs = o.call.End(e.Status, e.Whole)
	}
	// The meter outranks --actual, so that all callers pay a budget's prices.
	for _, c := range o.actual(e) {
		if !slices.ContainsFunc(costs, func(metered throttle.Cost) bool { return metered.Unit == c.Unit }) {
			costs = append(costs, c)
		}
	}
	return g.Settle(ctx, costs...)
}

// actual returns the costs that the rules' Actual have found. A running total that
// was cut short would understate its cost, and so would a sum that lacks a part.
func (o *Output) actual(e Ending) (costs []throttle.Cost) {
	r := o.rules
	if e.Whole && !e.Failed {
		r.read.Store(true)
	}
	var lacking []string
	for i, c := range r.Actual {
		cost, found := o.value(i)
		if found {
			r.found.Store(i, true)
		}
		switch {
		case found && e.Whole:
			costs = item.AddCost(costs, cost)
		case e.rejected && spec.Fractional(c.Unit):
			costs = item.AddCost(costs, throttle.Cost{Unit: c.Unit})
		default:
			lacking = append(lacking, c.Unit)
		}
	}
	return slices.DeleteFunc(costs, func(c throttle.Cost) bool { return slices.Contains(lacking, c.Unit) })
}

// Settler is a transport's Settle. It returns nil if the request's grant needs only to be ended.
func (r *Rules) Settler(req *http.Request) httplimit.Settler {
	call := r.Meter.Watch(req)
	if call == nil && r.Empty() {
		return nil
	}
	o := r.NewOutput()
	o.call = call
	return response{o}
}

type response struct{ *Output }

func (r response) End(ctx context.Context, g *throttle.Grant, status int, whole bool) error {
	failed := status == 0 || status >= 400 && !r.rules.Accept.Has(status)
	return r.Output.End(ctx, g, Ending{Status: status, Failed: failed, Whole: whole, rejected: failed && status/100 == 4})
}
