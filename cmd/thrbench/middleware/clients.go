package main

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
)

// workers is thr's default, and so what the SDK gets too.
const workers = 16

// A client fetches each URL, and returns the last that it had to say.
type client struct {
	name  string
	fetch func(ctx context.Context, urls []string) (said string)
}

func thrClient(binary, spec string) client {
	return client{"thr", func(ctx context.Context, urls []string) string {
		store, err := os.MkdirTemp("", "thr-store")
		if err != nil {
			return err.Error()
		}
		defer func() { _ = os.RemoveAll(store) }()
		var said strings.Builder
		thr := exec.CommandContext(ctx, binary, append([]string{"urls", "--name", "api", "--store", store}, strings.Fields(spec)...)...) //nolint:gosec // the user names it
		thr.Stdin, thr.Stderr = strings.NewReader(strings.Join(urls, "\n")), &said
		if err := thr.Run(); err != nil {
			return err.Error()
		}
		_, limit, _ := strings.Cut(said.String(), "seems to allow ")
		limit, _, _ = strings.Cut(limit, ";")
		return strings.TrimSpace(limit)
	}}
}

var errRefused = errors.New("refused")

// awsAdaptive uses the SDK's adaptive retry mode as its middleware does. It has
// two advantages over thr: it is told that every error is a refusal, and it never gives an item up.
func awsAdaptive(ctx context.Context, urls []string) string {
	mode := retry.NewAdaptiveMode(func(o *retry.AdaptiveModeOptions) {
		o.Throttles = append(o.Throttles, retry.IsErrorThrottleFunc(func(err error) aws.Ternary {
			return aws.BoolTernary(errors.Is(err, errRefused))
		}))
	})
	web := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: workers}}
	queue := make(chan string)
	var wg sync.WaitGroup
	for range workers {
		wg.Go(func() {
			for url := range queue {
				for tries := 1; errors.Is(awsAttempt(ctx, mode, web, url), errRefused); tries++ {
					// After its last attempt the SDK returns the error, and the caller starts again at once.
					if attempt := tries % mode.MaxAttempts(); attempt > 0 {
						wait, _ := mode.RetryDelay(attempt, errRefused)
						time.Sleep(wait)
					}
				}
			}
		})
	}
	for _, url := range urls {
		queue <- url
	}
	close(queue)
	wg.Wait()
	return ""
}

func awsAttempt(ctx context.Context, mode *retry.AdaptiveMode, web *http.Client, url string) error {
	release, err := mode.GetAttemptToken(ctx)
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	resp, err := web.Do(req)
	if err != nil {
		return err
	}
	_, _ = io.Copy(io.Discard, resp.Body)
	if resp.StatusCode != http.StatusOK {
		err = errRefused
	}
	return errors.Join(err, release(err), resp.Body.Close())
}
