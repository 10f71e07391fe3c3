//go:build linux

// Servers measures how much of a server's quota thr uses when it is not told
// the limit, and how often it is refused. It prints Markdown.
//
//	go -C cmd/thrbench run ./servers          a seeded grid of servers, on a fake clock
//	go -C cmd/thrbench run ./servers -real    the command and its peers, a minute each
package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"log"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
)

func main() {
	log.SetFlags(0)
	log.SetPrefix("servers: ")
	seed := flag.Uint64("seed", 1, "draw the grid's limits and latencies from seed `N`")
	only := flag.String("only", "", "run only the cells, or with -real the clients, that match `REGEX`")
	worst := flag.Int("worst", 10, "list the `N` worst cells")
	minutes := flag.Int("minutes", 0, "in place of the grid, run the rows of -real on the fake clock, with `N` seeds each")
	onClock := flag.Bool("real", false, "run the command and its peers on the real clock")
	count := flag.Float64("count", 20, "with -real or -minutes, the servers take `N` requests a second")
	thr := flag.String("thr", "", "with -real, measure the command at `PATH`")
	flag.Parse()
	pattern, err := regexp.Compile(*only)
	if err != nil {
		log.Fatal(err)
	}
	if *onClock {
		if err := compare(pattern, *count, *seed, *thr); err != nil {
			log.Fatal(err)
		}
		return
	}
	debug.SetGCPercent(1600) // the heap is tiny, and every decision writes a record
	cells := grid(*seed)
	if *minutes > 0 {
		cells = nil
		for i := range len(rows) * *minutes {
			cells = append(cells, minute(rows[i / *minutes], *count, *seed<<16+uint64(i)))
		}
	}
	results, err := run(slices.DeleteFunc(cells, func(c cell) bool { return !pattern.MatchString(c.String()) }))
	if err != nil {
		log.Fatal(err)
	}
	report(results, *worst)
}

type result struct {
	cell
	score
}

// run returns the cells' results, worst first.
func run(cells []cell) ([]result, error) {
	results, failures := make([]result, len(cells)), make([]error, len(cells))
	inTurns(runtime.GOMAXPROCS(0), len(cells), func(i int) {
		results[i].cell = cells[i]
		if results[i].score, failures[i] = simulate(cells[i]); failures[i] != nil {
			failures[i] = fmt.Errorf("%s: %w", cells[i], failures[i])
		}
	})
	slices.SortStableFunc(results, func(a, b result) int { return cmp.Compare(b.miss(b.row), a.miss(a.row)) })
	return results, errors.Join(failures...)
}

// inTurns calls do with each number below n, so many at once.
func inTurns(atOnce, n int, do func(i int)) {
	turns := make(chan struct{}, atOnce)
	var wg sync.WaitGroup
	for i := range n {
		turns <- struct{}{}
		wg.Go(func() {
			do(i)
			<-turns
		})
	}
	wg.Wait()
}

func report(results []result, worst int) {
	fmt.Println("| Cells | On target | Median: used, refused | Worst cell |\n| --- | --- | --- | --- |")
	summarise("all", results, func(result) bool { return true })
	for _, r := range rows {
		summarise(r.String(), results, func(x result) bool { return x.row == r })
	}
	for _, t := range twists {
		summarise(string(t), results, func(x result) bool { return x.twist == t })
	}
	fmt.Println("\n| Worst cells | Used, refused |\n| --- | --- |")
	for _, r := range results[:min(worst, len(results))] {
		fmt.Printf("| %s | %s |\n", r.cell, r.score)
	}
}

func summarise(name string, results []result, belongs func(result) bool) {
	var used, refused []float64
	var worst score
	met := 0
	for _, r := range slices.Backward(results) {
		if belongs(r) {
			used, refused, worst = append(used, r.used), append(refused, r.refused), r.score
			if r.miss(r.row) <= 1 {
				met++
			}
		}
	}
	if len(used) > 0 {
		fmt.Printf("| %s | %d of %d | %s | %s |\n", name, met, len(used), score{median(used), median(refused)}, worst)
	}
}

func median(values []float64) float64 {
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}
