//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"

	"github.com/thr/thr/cmd/thrbench/internal/rig"
	"github.com/thr/thr/cmd/thrbench/servers/model"
)

// A client sends requests to a URL, 16 at a time, until ctx ends.
type client struct {
	name string
	// It meets so many rows at once, each for so many seconds.
	rows    int
	seconds float64
	run     func(ctx context.Context, dir, url string) error
}

func clients(thr string) []client {
	return []client{
		{"thr urls unlimited", len(rows), 60, program(thr, "urls", "unlimited")},
		{"AWS adaptive", len(rows), 60, awsAdaptive},
		// Each copy needs over half a processor, so more at once would measure the machine.
		{"parallel --delay auto (15 s)", 2, 15, program("parallel", "--will-cite", "-j16", "--delay", "0.1auto", "curl", "-fs")},
	}
}

// compare runs each client in turn against the rows, side by side.
func compare(only *regexp.Regexp, count float64, seed uint64, thr string) error {
	ctx, stop := rig.Interruptible()
	defer stop()
	dir, err := os.MkdirTemp("", "thr-servers")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	if thr, err = rig.Thr(ctx, dir, thr); err != nil {
		return err
	}
	table := []string{"| Server: quota used, requests refused |", "| --- |"}
	for _, r := range rows {
		table = append(table, fmt.Sprintf("| %s |", r))
	}
	for _, c := range clients(thr) {
		if !only.MatchString(c.name) {
			continue
		}
		table[0], table[1] = table[0]+" "+c.name+" |", table[1]+" --- |"
		failures := make([]error, len(rows))
		inTurns(c.rows, len(rows), func(i int) {
			var s score
			at := minute(rows[i], count, seed+uint64(i))
			at.length = c.seconds
			s, failures[i] = measure(ctx, dir, c, at)
			table[2+i] += fmt.Sprintf(" %s |", s)
		})
		if errors.Join(failures...) != nil {
			return fmt.Errorf("%s: %w", c.name, errors.Join(failures...))
		}
	}
	fmt.Println(strings.Join(table, "\n"))
	return nil
}

// A live server is a model behind HTTP. Its run starts with the first request.
type live struct {
	cell
	started chan struct{}

	mu     sync.Mutex
	server *model.Server
	start  float64
}

func (l *live) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	time.Sleep(span(l.jitter * rand.Float64())) //nolint:gosec // jitter is no secret
	l.mu.Lock()
	now, status := secondsOf(time.Now()), http.StatusServiceUnavailable
	if l.server == nil {
		l.server, l.start = l.cell.server(now), now
		close(l.started)
	}
	if now < l.start+l.length {
		status = l.server.Arrive(now, w.Header())
	}
	l.mu.Unlock()
	time.Sleep(span(l.latency))
	w.WriteHeader(status)
}

func measure(ctx context.Context, dir string, c client, at cell) (score, error) {
	dir, err := os.MkdirTemp(dir, "")
	if err != nil {
		return score{}, err
	}
	l := &live{cell: at, started: make(chan struct{})}
	server := httptest.NewServer(l)
	defer server.Close()
	running, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		select {
		case <-l.started:
			rig.Sleep(running, span(at.length))
			stop()
		case <-running.Done():
		}
	}()
	if err := c.run(running, dir, server.URL+"/item"); running.Err() == nil || ctx.Err() != nil {
		return score{}, errors.Join(fmt.Errorf("%s: ended early", at.row), err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return scoreOf(l.server, l.start, l.start+at.length), nil
}

// program returns a client that is fed more URLs than it can fetch.
func program(argv ...string) func(ctx context.Context, dir, url string) error {
	return func(ctx context.Context, dir, url string) error {
		cmd := rig.Command(ctx, dir, argv...)
		cmd.Stdin = strings.NewReader(strings.Repeat(url+"\n", 100_000))
		cmd.SysProcAttr.Setpgid = true
		cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
		return cmd.Run()
	}
}

var errThrottled = errors.New("throttled")

// awsAdaptive drives the SDK's adaptive mode as its retry middleware does: a
// token for each attempt, and its back-off between the attempts at one request.
func awsAdaptive(ctx context.Context, _, url string) error {
	mode := retry.NewAdaptiveMode(func(o *retry.AdaptiveModeOptions) {
		o.Throttles = append(o.Throttles, retry.IsErrorThrottleFunc(func(err error) aws.Ternary {
			return aws.BoolTernary(errors.Is(err, errThrottled))
		}))
	})
	web := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 16}}
	defer web.CloseIdleConnections()
	failures := make([]error, 16)
	var wg sync.WaitGroup
	for i := range failures {
		wg.Go(func() {
			for attempt := 1; failures[i] == nil; attempt++ {
				var refused bool
				if refused, failures[i] = awsAttempt(ctx, mode, web, url); !refused || attempt == mode.MaxAttempts() {
					attempt = 0
					continue
				}
				delay, _ := mode.RetryDelay(attempt, errThrottled)
				rig.Sleep(ctx, delay)
			}
		})
	}
	wg.Wait()
	return errors.Join(failures...)
}

func awsAttempt(ctx context.Context, mode *retry.AdaptiveMode, web *http.Client, url string) (refused bool, err error) {
	release, err := mode.GetAttemptToken(ctx)
	if err != nil {
		return false, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return false, err
	}
	resp, err := web.Do(req)
	if err != nil {
		return false, err
	}
	_, _ = io.Copy(io.Discard, resp.Body)
	_ = resp.Body.Close()
	if resp.StatusCode == http.StatusTooManyRequests {
		return true, release(errThrottled)
	}
	return false, release(nil)
}
