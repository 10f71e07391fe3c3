package check

import (
	"slices"
	"strings"
	"testing"
	"time"
)

func at(ms int) time.Time { return time.UnixMilli(1_700_000_000_000 + int64(ms)) }

func span(fromMs, toMs int) Span { return Span{at(fromMs), at(toMs)} }

// run does one item, named by a letter, at each instant.
func run(items string, ms ...int) *Run {
	r := &Run{Span: span(0, slices.Max(append(ms, 0)))}
	for i, item := range items {
		r.Events = append(r.Events, Event{At: at(ms[i]), Item: string(item)})
	}
	return r
}

func killed(r *Run) *Run { r.Killed, r.Status = true, -1; return r }

func exited(status int, r *Run) *Run { r.Status = status; return r }

func stopped(fromMs, toMs int, r *Run) *Run { r.Stops = append(r.Stops, span(fromMs, toMs)); return r }

func batch(items string, runs ...*Run) *Batch {
	return &Batch{Name: "batch", Budget: "api", Items: strings.Split(items, ""), Workers: 1, Runs: runs}
}

func keyed(key string, b *Batch) *Batch { b.Key = key; return b }

func workers(n int, b *Batch) *Batch { b.Workers = n; return b }

func TestProblems(t *testing.T) {
	const exceeded, repeated, failed = "window exceeded", "item repeated", "failed without cause"
	all := func(batches ...*Batch) []*Batch { return batches }
	tests := []struct {
		name    string
		batches []*Batch
		want    string
	}{
		{"a slot frees exactly a period later", all(batch("abc", run("abc", 0, 0, 1000))), ""},
		{"a millisecond early", all(batch("abc", run("abc", 0, 0, 999))), exceeded},
		{"over across a second's boundary", all(batch("abc", run("abc", 900, 950, 1100))), exceeded},
		{"over between processes", all(batch("ab", run("ab", 0, 500)), batch("c", run("c", 200))), exceeded},
		{"over the long window only", all(batch("abcde", run("abcde", 0, 1000, 2000, 3000, 4000))), exceeded},
		{"keys count apart", all(batch("ab", run("ab", 0, 1)), keyed("k", batch("ab", run("ab", 0, 1)))), ""},
		{"keys share the total", all(batch("abc", run("abc", 0, 1, 2000)), keyed("k", batch("ab", run("ab", 0, 1)))), exceeded},
		{"nothing happened", nil, "no work"},

		{"one late start", all(batch("abc", stopped(0, 900, run("abc", 900, 901, 902)))), ""},
		{"two late starts", all(batch("abcd", stopped(0, 900, run("abcd", 900, 901, 902, 903)))), exceeded},
		{"two late workers", all(workers(2, batch("abcd", stopped(0, 900, run("abcd", 900, 901, 902, 903))))), ""},
		{"long after the stop", all(batch("abc", stopped(0, 100, run("abc", 900, 901, 902)))), exceeded},
		{"before the stop", all(batch("abc", stopped(903, 950, run("abc", 900, 901, 902)))), exceeded},
		{"another process's stop", all(batch("abc", run("abc", 900, 901, 902)), batch("d", stopped(0, 900, run("d", 3000)))), exceeded},

		{"lost", all(batch("ab", run("a", 0))), "item lost"},
		{"made up", all(batch("a", run("az", 0, 1))), "unknown item"},
		{"in flight at a kill", all(batch("ab", killed(run("a", 0)), run("ab", 2000, 2001))), ""},
		{"finished before a kill", all(batch("ab", killed(run("ab", 0, 1)), run("ab", 2000, 2001))), repeated},
		{"repeated with no kill", all(batch("a", exited(125, run("a", 0)), run("a", 2000))), repeated},
		{"twice in one run", all(batch("a", run("aa", 0, 1))), repeated},
		{"a rerun that does nothing", all(batch("ab", run("ab", 0, 1), run(""))), ""},
		{"a rerun that repeats", all(batch("ab", run("ab", 0, 1), run("b", 3000))), repeated},

		{"idle too long", all(batch("ab", run("ab", 0, 30_002))), "stuck"},
		{"idle because stopped", all(batch("ab", stopped(1000, 2000, run("ab", 0, 30_002)))), ""},
		{"never finished", all(batch("a", killed(run("a", 0)))), "stuck"},
		{"gave up in an outage", all(batch("a", exited(125, run("")), run("a", 10))), ""},
		{"gave up outside one", all(batch("a", &Run{Span: span(5000, 5100), Status: 125}, run("a", 6000))), failed},
		{"crashed in an outage", all(batch("a", exited(2, run("")), run("a", 10))), failed},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			h := History{
				Budgets: []Budget{{Name: "api", Store: "files", Windows: []Window{{Count: 2, Period: time.Second, PerKey: true}, {Count: 4, Period: 10 * time.Second}}}},
				Batches: test.batches,
				Outages: []Outage{{span(0, 100), "files"}, {span(5000, 5100), "redis"}},
				Grace:   100 * time.Millisecond, Patience: 30 * time.Second,
			}
			expectOnly(t, h, test.want)
		})
	}
}

func expectOnly(t *testing.T, h History, want string) {
	t.Helper()
	var kinds []string
	for _, problem := range h.Problems() {
		kind, _, _ := strings.Cut(problem, ":")
		kinds = append(kinds, kind)
	}
	if got := strings.Join(kinds, ", "); got != want {
		t.Errorf("Problems() = %q, want only %q", h.Problems(), want)
	}
}

func costing(r *Run, costs ...int) *Run {
	for i, cost := range costs {
		r.Events[i].Cost = cost
	}
	return r
}

func lasting(ms int, r *Run) *Run {
	for i, e := range r.Events {
		r.Events[i].Until = e.At.Add(time.Duration(ms) * time.Millisecond)
	}
	return r
}

func firstRefunded(r *Run) *Run { r.Events[0].Refunded = true; return r }

func TestProblemsOfGrantsThatEnd(t *testing.T) {
	const exceeded, kept = "window exceeded", "nothing given back"
	places := Budget{AtOnce: 2}
	tokens := Budget{Windows: []Window{{Count: 100, Period: time.Second, Reserved: 50}}}
	refunds := Budget{Windows: []Window{{Count: 2, Period: time.Second, Refunds: true}}}
	money := Budget{Windows: []Window{{Count: 100, Reserved: 50}}}
	for _, test := range []struct {
		name   string
		budget Budget
		batch  *Batch
		want   string
	}{
		{"a place is taken as it is freed", places, batch("abc", lasting(50, run("abc", 0, 10, 50))), ""},
		{"a millisecond before", places, batch("abc", lasting(50, run("abc", 0, 10, 49))), "too many at once"},
		{"a stop excuses no place", places, batch("abc", stopped(11, 48, lasting(50, run("abc", 0, 10, 49)))), "too many at once"},
		{"one at a time", places, batch("ab", lasting(20, run("ab", 0, 20))), "places unused"},

		{"real costs fill the window", tokens, batch("abc", costing(run("abc", 0, 1, 2), 25, 25, 50)), ""},
		{"real costs pass it", tokens, batch("abc", costing(run("abc", 0, 1, 2), 25, 26, 50)), exceeded},
		{"reservations stood", tokens, batch("abc", costing(run("abc", 0, 1, 1000), 5, 5, 5)), kept},

		{"a refunded slot is used again", refunds, batch("ab", firstRefunded(run("aab", 0, 1, 2))), ""},
		{"and again", refunds, batch("abc", firstRefunded(run("aabc", 0, 1, 2, 3))), exceeded},
		{"never used again", refunds, batch("a", firstRefunded(run("aa", 0, 1))), kept},
		{"a refunded attempt is not the work", refunds, batch("abc", firstRefunded(run("abc", 0, 1, 2))), "item lost"},

		{"a cap leaves work", money, batch("abcd", exited(75, costing(run("abc", 0, 9000, 20_000), 25, 25, 50))), ""},
		{"a cap never refills", money, batch("abc", stopped(1, 20_000, costing(run("abc", 0, 9000, 20_000), 25, 26, 50))), exceeded},
		{"only a cap leaves work", places, batch("ab", exited(75, lasting(50, run("ab", 0, 1)))), "failed without cause, stuck"},
	} {
		t.Run(test.name, func(t *testing.T) {
			test.budget.Name = "api"
			expectOnly(t, History{Budgets: []Budget{test.budget}, Batches: []*Batch{test.batch}, Grace: time.Second, Patience: time.Minute}, test.want)
		})
	}
}
