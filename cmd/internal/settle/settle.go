// Package settle ends grants at their real costs: it is what --actual and
// --refund do, for a response's body and for a job's output alike.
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

	read  atomic.Int64 // whole outputs of work that succeeded
	found sync.Map     // holds the index of each of Actual that has had a value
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
		first, err := strconv.Atoi(strings.Replace(word, "xx", "00", 1))
		last, _ := strconv.Atoi(strings.Replace(word, "xx", "99", 1))
		switch {
		case word == "failed":
			all.failed = true
		case err != nil || first < 0 || last < first || last > 599:
			return all, fmt.Errorf(`%q is not a status such as 404, 5xx or 1, nor "failed"`, word)
		}
		for code := first; code <= last && word != "failed"; code++ {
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

// Unfound lists the selectors that have had no value, though work has succeeded.
func (r *Rules) Unfound() (selectors []string) {
	for i, c := range r.Actual {
		if _, found := r.found.Load(i); !found && c.Selector != nil && r.read.Load() > 0 {
			selectors = append(selectors, c.Selector.String())
		}
	}
	return selectors
}

// An Ending is how a piece of work ended.
type Ending struct {
	// Status is its HTTP or exit status, or -1 if it has none.
	Status int
	Failed bool
	// Whole means that its output was read to the end.
	Whole bool
}

// End ends the grant of the work whose output o has seen.
func (o *Output) End(ctx context.Context, g *throttle.Grant, e Ending) error {
	r := o.rules
	if r.Refund.failed && e.Failed || r.Refund.Has(e.Status) {
		return g.Refund(ctx)
	}
	// A running total that was cut short would understate the cost.
	if o.finish(); !e.Whole && !o.done {
		return g.End(ctx)
	}
	if !e.Failed {
		r.read.Add(1)
	}
	var actual []throttle.Cost
	var lacking []string
	for i, c := range r.Actual {
		if cost, found := o.value(i); found {
			r.found.Store(i, true)
			actual = item.AddCost(actual, cost)
		} else {
			lacking = append(lacking, c.Unit)
		}
	}
	// So would a sum that lacks a part.
	return g.Settle(ctx, slices.DeleteFunc(actual, func(c throttle.Cost) bool { return slices.Contains(lacking, c.Unit) })...)
}

// HTTP returns the rules as a transport's Settle, which is nil if they are empty.
func (r *Rules) HTTP() func(*http.Response) httplimit.Settler {
	if r.Empty() {
		return nil
	}
	return func(resp *http.Response) httplimit.Settler {
		if resp == nil {
			return response{r.NewOutput(), Ending{Status: -1, Failed: true}}
		}
		status := resp.StatusCode
		return response{r.NewOutput(), Ending{Status: status, Failed: status >= 400 && !r.Accept.Has(status)}}
	}
}

type response struct {
	*Output
	ending Ending
}

func (r response) End(ctx context.Context, g *throttle.Grant, whole bool) error {
	r.ending.Whole = whole
	return r.Output.End(ctx, g, r.ending)
}
