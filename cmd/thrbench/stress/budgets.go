//go:build linux

package main

import (
	"fmt"
	"time"

	"github.com/thr/thr/cmd/thrbench/stress/check"
)

// reserved is twelve times the mean real cost.
const reserved = 120

// A budget is what the checker is told, and the arguments that tell thr the same.
type budget struct {
	check.Budget
	args []string
}

func (b budget) keyed() bool { return b.Windows[0].PerKey }

// refunds means that the first attempt of each item fails.
func (b budget) refunds() bool { return b.Windows[0].Refunds }

// ends means that thr must see the work end, which wait and lines cannot.
func (b budget) ends() bool { return b.AtOnce > 0 || b.refunds() || b.Windows[0].Reserved > 0 }

// addBudgets keeps the rates low, so that two cores start each item well within the margin.
func (w *world) addBudgets(store, location string) {
	short, long := check.Window{Count: 20, Period: 2 * time.Second}, check.Window{Count: 70, Period: 10 * time.Second}
	perKey := check.Window{Count: 8, Period: 2 * time.Second, PerKey: true}
	text := func(w check.Window) string { return fmt.Sprintf("%d/%s", w.Count, w.Period) }
	add := func(name string, atOnce int, windows []check.Window, args ...string) {
		name = store + "-" + name
		args = append(args, "--name", name, "--store", location, "--margin", w.margin.String())
		w.budgets = append(w.budgets, budget{check.Budget{Name: name, Store: store, Windows: windows, AtOnce: atOnce}, args})
	}
	add("plain", 0, []check.Window{short, long}, text(short)+","+text(long))
	add("keyed", 0, []check.Window{perKey, long}, text(perKey), "--total", text(long))
	add("places", 3, []check.Window{short}, text(short)+",3 at once")
	add("tokens", 0, []check.Window{{Count: 300, Period: 2 * time.Second, Reserved: reserved}},
		"300 tokens/2s", "--cost", fmt.Sprint("tokens=", reserved), "--actual", "tokens=json:cost")
	add("refunds", 0, []check.Window{{Count: 4, Period: 2 * time.Second, Refunds: true}},
		"4/2s", "--refund", fmt.Sprint(jobFailure, ",", httpFailure), "--retries", "1")
	// The checker counts hundredths of a cent. The cap is met well before the run ends.
	hundredths := 10*reserved + 20*int(w.span.Seconds())
	add("money", 0, []check.Window{{Count: hundredths, Reserved: reserved}},
		fmt.Sprintf("%.4f usd/ever,8/1s", float64(hundredths)/1e4),
		"--cost", fmt.Sprintf("usd=%.4f", reserved/1e4), "--actual", "usd=json:cost*0.0001")
}
