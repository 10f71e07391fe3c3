// Middleware runs whole jobs against real rate limiters on loopback, side by side, with thr
// and with the AWS SDK's adaptive retry mode. Start it with the script beside it, run.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/signal"
	"regexp"
	"sync"
	"sync/atomic"
	"time"
)

// Each round trip takes delay, and up to jitter more on the way to the limiter.
const delay, jitter = 100 * time.Millisecond, 20 * time.Millisecond

// A job is so many items under a limit of count in each period.
type job struct {
	items, count int
	period       time.Duration
	periodName   string
}

var jobs = []job{{600, 10, time.Second, "second"}, {200, 60, time.Minute, "minute"}}

// A cell is one client doing one job against a limiter of its own.
type cell struct {
	limiter limiter
	job     job
	client  client
	trace   *slog.Logger

	front          *httptest.Server
	done, refusals atomic.Int64
	took           time.Duration
	said           string
}

func main() {
	binary := flag.String("thr", "thr", "the `binary` to measure, by its absolute path or on PATH")
	spec := flag.String("spec", "unlimited", "what thr is told: a spec, and perhaps flags")
	only := flag.String("only", "", "run the rows whose limiter, limit and client match `regexp`")
	copies := flag.Int("copies", 1, "how many of each row to run side by side")
	timeout := flag.Duration("timeout", 10*time.Minute, "when to stop the jobs that are still running")
	verbose := flag.Bool("v", false, "log each answer")
	flag.Parse()
	trace := slog.New(slog.DiscardHandler)
	if *verbose {
		trace = slog.New(slog.NewTextHandler(os.Stderr, nil))
	}
	chosen, err := regexp.Compile(*only)
	if err != nil {
		log.Fatal(err)
	}
	var cells []*cell
	for _, l := range limiters {
		for _, j := range jobs {
			for _, c := range []client{thrClient(*binary, *spec), {"AWS SDK", awsAdaptive}} {
				for n := range *copies {
					next := &cell{limiter: l, job: j, client: c, trace: trace.With("copy", n)}
					if chosen.MatchString(next.String()) {
						cells = append(cells, next)
					}
				}
			}
		}
	}
	if err := runAll(cells, *timeout); err != nil {
		log.Fatal(err)
	}
	report(cells)
}

func (c *cell) String() string {
	return fmt.Sprintf("%s | %d/%s | %s", c.limiter.name, c.job.count, c.job.periodName, c.client.name)
}

// runAll starts every limiter before any job, so that no job competes with their start-up.
func runAll(cells []*cell, timeout time.Duration) error {
	ctx, stopSignals := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stopSignals()
	dir, err := os.MkdirTemp("", "thr-middleware")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	for _, c := range cells {
		address, stop, err := c.limiter.start(ctx, c.job, dir)
		if err != nil {
			return err
		}
		defer stop()
		c.front = httptest.NewServer(c.distant(address))
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var wg sync.WaitGroup
	for _, c := range cells {
		wg.Go(func() { c.run(ctx) })
	}
	wg.Wait()
	return nil
}

// distant puts the delay in front of a limiter, and counts its answers.
func (c *cell) distant(address string) http.Handler {
	return &httputil.ReverseProxy{
		Transport: &http.Transport{MaxIdleConnsPerHost: workers},
		Rewrite: func(r *httputil.ProxyRequest) {
			time.Sleep(delay/2 + rand.N(jitter))
			r.SetURL(&url.URL{Scheme: "http", Host: address})
		},
		ModifyResponse: func(resp *http.Response) error {
			c.trace.Info(c.String(), "item", resp.Request.URL.Path, "status", resp.StatusCode)
			time.Sleep(delay / 2)
			if resp.StatusCode == http.StatusOK {
				c.done.Add(1)
			} else {
				c.refusals.Add(1)
			}
			return nil
		},
	}
}

func (c *cell) run(ctx context.Context) {
	var urls []string
	for i := range c.job.items {
		urls = append(urls, fmt.Sprintf("%s/%d", c.front.URL, i))
	}
	start := time.Now()
	c.said = c.client.fetch(ctx, urls)
	c.took = time.Since(start)
}

func report(cells []*cell) {
	fmt.Println("| Limiter | Limit | Client | Done | Seconds | Speed | Refusals | Said |")
	fmt.Println("| --- | --- | --- | --- | --- | --- | --- | --- |")
	refusals := map[string]int64{}
	for _, c := range cells {
		speed := "-"
		if c.done.Load() == int64(c.job.items) {
			speed = fmt.Sprintf("%.0f%%", 100*(c.limiter.least(c.job)+delay).Seconds()/c.took.Seconds())
		}
		fmt.Printf("| %s | %d of %d | %.0f | %s | %d | %s |\n", c, c.done.Load(), c.job.items, c.took.Seconds(), speed, c.refusals.Load(), c.said)
		refusals[c.client.name] += c.refusals.Load()
	}
	fmt.Println("\nRefusals in all:", refusals)
}
