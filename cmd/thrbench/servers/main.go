// Command servers measures how soon thr finishes whole jobs against model
// servers whose limits it is not told, on a fake clock.
//
// Speed is the time that a client which can see inside the server takes, over
// thr's time. A job is good at a speed of 85%, with at most 25 refusals plus
// one for each 200 items.
package main

import (
	"cmp"
	"flag"
	"fmt"
	"log"
	"math"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"

	"github.com/thr/thr/spec"
)

const (
	steady   = "steady"
	notRound = "not round"
	rival    = "someone else takes a quarter"
	twoNodes = "two nodes"
	strays   = "0.5% refused at random"
	halves   = "the limit halves"
	doubles  = "the limit doubles"
	// These rows have the same jobs as steady.
	bare     = "steady, no headers"
	waits    = "steady, Retry-After"
	quotas   = "steady, quota headers"
	together = "steady, 16 processes"
)

const roundLimits = "1/s 2/s 5/s 10/s 20/s 50/s 50/10s 10/1m 30/1m 60/1m 100/1m 300/1m 180/15m 100/1h 250/1d 60/1m,600/1h 10/s,100/1m"

// newJob draws a job of a row from a seed.
func newJob(row string, limits []string, seed uint64) *job {
	random := rand.New(rand.NewPCG(seed, 0))
	j := &job{
		row: row, kind: kinds[seed%uint64(len(kinds))], limit: spec.MustParse(limits[random.IntN(len(limits))]), told: "unlimited",
		statesWaits: random.IntN(2) == 0, processes: 1, start: 1.8e9 + 86400*random.Float64(), seed: seed,
	}
	switch row {
	case notRound:
		period := math.Round(2 * math.Pow(1000, random.Float64()))
		count := min(math.Round(3*math.Pow(100, random.Float64())), 40*period)
		j.limit = spec.MustParse(fmt.Sprintf("%g/%gs", count, period))
	case bare, waits, quotas:
		j.statesWaits, j.statesQuota = row != bare, row == quotas
	case together:
		j.processes = workers
	}
	periods := []float64{3.5, 20}[random.IntN(2)]
	j.items = int(max(periods*float64(j.limit.Windows[len(j.limit.Windows)-1].Count), 100, 60*j.rate()))
	return j
}

func (r result) String() string {
	return fmt.Sprintf("seed %d, %s, %s, Retry-After %t, %d items: speed %.0f%%, %d refusals, named %q",
		r.seed, r.kind, r.limit, r.statesWaits, r.items, 100*r.speed, r.refusals, r.named)
}

func main() {
	first := flag.Uint64("seed", 0, "the seed of the first job")
	n := flag.Int("jobs", 200, "jobs in each row")
	limits := flag.String("limits", roundLimits, "the limits to draw from")
	only := flag.String("row", "", "run only the rows that match this pattern")
	verbose := flag.Bool("v", false, "list the jobs")
	flag.Parse()
	wanted := regexp.MustCompile(*only)
	fmt.Println("| Servers | Good jobs | Median speed | Tenth percentile | Slowest job | Named right |\n| --- | --- | --- | --- | --- | --- |")
	for _, row := range []string{steady, notRound, rival, twoNodes, strays, halves, doubles, bare, waits, quotas, together} {
		if !wanted.MatchString(row) {
			continue
		}
		var results []result
		var good, named int
		for seed := range uint64(*n) {
			r, err := newJob(row, strings.Fields(*limits), *first+seed).run()
			if err != nil {
				log.Fatal(err)
			}
			if r.good() {
				good++
			}
			if r.namedRight() {
				named++
			}
			if *verbose {
				fmt.Printf("good %t, named right %t: %s\n", r.good(), r.namedRight(), r)
			}
			results = append(results, r)
		}
		slices.SortFunc(results, func(a, b result) int { return cmp.Compare(a.speed, b.speed) })
		fmt.Printf("| %s | %d%% | %.0f%% | %.0f%% | %.0f%% | %d%% |\n",
			row, 100*good / *n, 100*results[*n/2].speed, 100*results[*n/10].speed, 100*results[0].speed, 100*named / *n)
	}
}
