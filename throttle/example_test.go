package throttle_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
)

// A bucket of ten, refilled by one every 20 seconds, is asked every 5 seconds.
func ExampleLimiter_AllowAt_burst() {
	limiter, err := throttle.New(spec.MustParse("10/20s"), throttle.Options{Mode: throttle.Burst})
	if err != nil {
		log.Fatal(err)
	}
	now := time.Date(2024, 9, 24, 10, 0, 0, 0, time.UTC)
	for range 20 {
		fmt.Printf("%-5v @ %v\n", limiter.AllowAt(now), now)
		now = now.Add(5 * time.Second)
	}
	// Output:
	// true  @ 2024-09-24 10:00:00 +0000 UTC
	// true  @ 2024-09-24 10:00:05 +0000 UTC
	// true  @ 2024-09-24 10:00:10 +0000 UTC
	// true  @ 2024-09-24 10:00:15 +0000 UTC
	// true  @ 2024-09-24 10:00:20 +0000 UTC
	// true  @ 2024-09-24 10:00:25 +0000 UTC
	// true  @ 2024-09-24 10:00:30 +0000 UTC
	// true  @ 2024-09-24 10:00:35 +0000 UTC
	// true  @ 2024-09-24 10:00:40 +0000 UTC
	// true  @ 2024-09-24 10:00:45 +0000 UTC
	// true  @ 2024-09-24 10:00:50 +0000 UTC
	// true  @ 2024-09-24 10:00:55 +0000 UTC
	// true  @ 2024-09-24 10:01:00 +0000 UTC
	// false @ 2024-09-24 10:01:05 +0000 UTC
	// false @ 2024-09-24 10:01:10 +0000 UTC
	// false @ 2024-09-24 10:01:15 +0000 UTC
	// true  @ 2024-09-24 10:01:20 +0000 UTC
	// false @ 2024-09-24 10:01:25 +0000 UTC
	// false @ 2024-09-24 10:01:30 +0000 UTC
	// false @ 2024-09-24 10:01:35 +0000 UTC
}

// A hundred events fit in each day, counted from the first.
func ExampleLimiter_AllowAt_interval() {
	limiter, err := throttle.New(spec.MustParse("100/24h"), throttle.Options{Mode: throttle.Interval})
	if err != nil {
		log.Fatal(err)
	}
	now := time.Date(2024, 9, 24, 10, 0, 0, 0, time.UTC)
	allowed := 0
	for range 2 {
		all := true
		for range 100 {
			if limiter.AllowAt(now) {
				allowed++
			} else {
				all = false
			}
			now = now.Add(time.Second)
		}
		fmt.Printf("%-5v @ %v for last %d events...\n", all, now, allowed)

		some, denied := false, 0
		for range 23 {
			now = now.Add(time.Hour)
			if limiter.AllowAt(now) {
				some = true
			} else {
				denied++
			}
		}
		fmt.Printf("%-5v @ %v for last %d events...\n", some, now, denied)
		now = now.Add(time.Hour)
	}
	// Output:
	// true  @ 2024-09-24 10:01:40 +0000 UTC for last 100 events...
	// false @ 2024-09-25 09:01:40 +0000 UTC for last 23 events...
	// true  @ 2024-09-25 10:03:20 +0000 UTC for last 200 events...
	// false @ 2024-09-26 09:03:20 +0000 UTC for last 23 events...
}

// Each customer has a budget of requests and of tokens.
func ExampleLimiter_Take() {
	limiter, err := throttle.New(spec.MustParse("50/1m,20k tokens/1m"), throttle.Options{Keyed: true})
	if err != nil {
		log.Fatal(err)
	}
	for _, customer := range []string{"a", "a", "a", "b"} {
		d, err := limiter.Take(context.Background(), throttle.Request{
			Key:   customer,
			Costs: []throttle.Cost{{Unit: "tokens", Amount: 8000}},
		})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(customer, d.Allowed, d.Wait.Round(time.Minute))
	}
	// Output:
	// a true 0s
	// a true 0s
	// a false 1m0s
	// b true 0s
}

// A grant reserves the most that the work may cost, and is settled at what it did.
func ExampleGrant_Settle() {
	ctx := context.Background()
	limiter, err := throttle.New(spec.MustParse("5000 tokens/1m,2 at once"), throttle.Options{})
	if err != nil {
		log.Fatal(err)
	}
	d, err := limiter.WaitFor(ctx, throttle.Request{Open: true, Costs: []throttle.Cost{{Unit: "tokens", Amount: 4000}}})
	if err != nil {
		log.Fatal(err)
	}
	show := func() {
		left, err := limiter.Remaining(ctx, "")
		fmt.Println(left[0].Remaining, left[1].Remaining, err)
	}
	show()
	if err := d.Grant.Settle(ctx, throttle.Cost{Unit: "tokens", Amount: 300}); err != nil {
		log.Fatal(err)
	}
	show()
	// Output:
	// 1000 1 <nil>
	// 4700 2 <nil>
}
