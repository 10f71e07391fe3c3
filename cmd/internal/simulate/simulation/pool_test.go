package simulation_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/thr/thr/cmd/internal/simulate/arrival"
	"github.com/thr/thr/cmd/internal/simulate/simulation"
	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/pool"
)

func went(item int64, at int64) string {
	return fmt.Sprintf("item %d at %v", item, time.Duration(at-start))
}

// runInPool submits each arrival at its time, and returns when each item went, in order.
func runInPool(t *testing.T, limit string, o throttle.Options, arrivals []arrival.Arrival) (order []string) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(time.Unix(0, start)))
		p := pool.New(t.Context(), pool.Config[int64]{
			Settings: pool.Settings{Limiter: limiter(t, limit, o), Queue: len(arrivals)}, Start: pool.Inline,
			Run: func(task *pool.Task[int64]) pool.Next {
				order = append(order, went(task.Value, time.Now().UnixNano()))
				return pool.Next{}
			},
		})
		for i, a := range arrivals {
			time.Sleep(time.Until(time.Unix(0, a.At)))
			synctest.Wait()
			require.NoError(t, p.Submit(&pool.Task[int64]{Value: int64(i + 1), Lane: a.Key, Request: throttle.Request{Key: a.Key, Costs: a.Costs}}))
		}
		require.NoError(t, p.Wait())
	})
	return order
}

func simulate(t *testing.T, limit string, o throttle.Options, manyKeys bool, arrivals []arrival.Arrival) (order []string) {
	_, events := play(t, simulation.Settings{Limiter: limiter(t, limit, o), Wait: true, ManyKeys: manyKeys}, arrivals)
	for _, e := range events {
		order = append(order, went(e.Number, e.Decided))
	}
	return order
}

func TestThePoolGoesInTheSimulatedOrder(t *testing.T) {
	for seed := range uint64(150) {
		random := rand.New(rand.NewPCG(seed, 1))
		limit := fmt.Sprintf("%d/%ds,%d tokens/%ds", 1+random.IntN(3), 1+random.IntN(4), 10+random.IntN(20), 1+random.IntN(9))
		o := throttle.Options{Mode: throttle.Mode(random.IntN(int(throttle.Bucket) + 1)), Keyed: true, MaxKeys: max(random.IntN(8)-3, 0)}
		if random.IntN(4) > 0 {
			o.Total = spec.MustParse(fmt.Sprintf("%d/2s,%d tokens/%ds", 1+random.IntN(6), 10+random.IntN(20), 1+random.IntN(3)))
		}
		keys, at := 1+random.IntN(7), start
		arrivals := make([]arrival.Arrival, 60)
		for i := range arrivals {
			at += random.Int64N(3) * random.Int64N(5) * int64(100*time.Millisecond)
			arrivals[i] = arrival.Arrival{At: at, Zone: time.UTC, Key: strconv.Itoa(random.IntN(keys)), Costs: []throttle.Cost{{Unit: "tokens", Amount: random.Int64N(11)}}}
		}
		require.Equal(t, simulate(t, limit, o, keys > 1, arrivals), runInPool(t, limit, o, arrivals), "seed %d: %s, %+v", seed, limit, o)
	}
}

func TestAKeyThatWaitsForItselfAndTheTotalHoldsUpNoOther(t *testing.T) {
	arrive := func(key string, tokens int64) arrival.Arrival {
		return arrival.Arrival{At: start, Zone: time.UTC, Key: key, Costs: []throttle.Cost{{Unit: "tokens", Amount: tokens}}}
	}
	arrivals := []arrival.Arrival{arrive("a", 5), arrive("a", 10), arrive("b", 1)}
	o, want := throttle.Options{Keyed: true, Total: spec.MustParse("10 tokens/2s")}, []string{"item 1 at 0s", "item 3 at 0s", "item 2 at 2s"}
	require.Equal(t, want, simulate(t, "1/1s", o, true, arrivals))
	require.Equal(t, want, runInPool(t, "1/1s", o, arrivals))
}
