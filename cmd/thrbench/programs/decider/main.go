// Decider takes slots from a shared budget as fast as it can. It prints
// "ready", starts when its input closes, and then prints how many it took.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-redis/redis_rate/v10"
	"github.com/redis/go-redis/v9"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/filestore"
	"github.com/thr/thr/throttle/redisstore"
)

// perMinute never binds, yet is low enough for thr's log to grow as in real use.
const perMinute = 1_000_000

type decision func(context.Context) (allowed bool, err error)

func main() {
	log.SetFlags(0)
	peer := flag.Bool("peer", false, "use redis_rate, not thr")
	store := flag.String("store", "", "a folder or a redis:// URL")
	name := flag.String("name", "", "the budget's name")
	callers := flag.Int("callers", 1, "goroutines that ask at once")
	span := flag.Duration("for", time.Second, "how long to ask")
	flag.Parse()

	open := openThr
	if *peer {
		open = openPeer
	}
	decide, err := open(*store, *name)
	if err == nil {
		err = run(decide, *callers, *span)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func run(decide decision, callers int, span time.Duration) error {
	// One round first, so that connecting and loading scripts is not timed.
	if _, err := ask(decide, callers, 0); err != nil {
		return err
	}
	fmt.Println("ready")
	if _, err := io.Copy(io.Discard, os.Stdin); err != nil {
		return err
	}
	taken, err := ask(decide, callers, span)
	fmt.Println(taken)
	return err
}

// ask has each caller decide at least once, and on until span has passed.
func ask(decide decision, callers int, span time.Duration) (int64, error) {
	var taken atomic.Int64
	var wg sync.WaitGroup
	errs := make([]error, callers)
	end := time.Now().Add(span)
	for i := range callers {
		wg.Go(func() {
			for more := true; more; more = time.Until(end) > 0 {
				if allowed, err := decide(context.Background()); err != nil || !allowed {
					errs[i] = errors.Join(errors.New("no slot was granted"), err)
					return
				}
				taken.Add(1)
			}
		})
	}
	wg.Wait()
	return taken.Load(), errors.Join(errs...)
}

func openThr(location, name string) (decision, error) {
	budget := &throttle.Budget{Name: name}
	if strings.HasPrefix(location, "redis://") {
		store, err := redisstore.Open(location)
		if err != nil {
			return nil, err
		}
		budget.Store = store
	} else {
		budget.Store = filestore.New(location)
	}
	l, err := throttle.New(spec.MustParse(fmt.Sprintf("%d/1m", perMinute)), throttle.Options{Budget: budget})
	return func(ctx context.Context) (bool, error) {
		d, err := l.Take(ctx, throttle.Request{})
		return d.Allowed, err
	}, err
}

func openPeer(location, name string) (decision, error) {
	options, err := redis.ParseURL(location)
	if err != nil {
		return nil, err
	}
	l := redis_rate.NewLimiter(redis.NewClient(options))
	return func(ctx context.Context) (bool, error) {
		r, err := l.Allow(ctx, name, redis_rate.PerMinute(perMinute))
		return err == nil && r.Allowed == 1, err
	}, nil
}
