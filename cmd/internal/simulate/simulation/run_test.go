package simulation_test

import (
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/thr/thr/cmd/internal/simulate/arrival"
	"github.com/thr/thr/cmd/internal/simulate/simulation"
	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
)

const start = 1_727_172_000 * int64(time.Second)

func limiter(t *testing.T, limit string, o throttle.Options) *throttle.Limiter {
	l, err := throttle.New(spec.MustParse(limit), o)
	require.NoError(t, err)
	return l
}

func play(t *testing.T, s simulation.Settings, arrivals []arrival.Arrival) (*simulation.Run, []simulation.Event) {
	var events []simulation.Event
	s.Emit = func(e *simulation.Event) error {
		events = append(events, *e)
		return nil
	}
	r, err := simulation.New(t.Context(), s)
	require.NoError(t, err)
	require.NoError(t, simulation.Play(func(yield func(arrival.Arrival, error) bool) {
		for _, a := range arrivals {
			if !yield(a, nil) {
				return
			}
		}
	}, []*simulation.Run{r}))
	require.Len(t, events, len(arrivals))
	return r, events
}

// scatter returns arrivals on whole seconds.
func scatter(seed uint64, keys, maxCost int) []arrival.Arrival {
	random, at := rand.New(rand.NewPCG(seed, 0)), start
	arrivals := make([]arrival.Arrival, 150)
	for i := range arrivals {
		at += random.Int64N(3) * int64(time.Second)
		arrivals[i] = arrival.Arrival{
			At: at, Zone: time.UTC, Key: strconv.Itoa(random.IntN(keys)),
			Costs: []throttle.Cost{{Amount: int64(1 + random.IntN(maxCost))}},
		}
	}
	return arrivals
}

func TestDecisionsAreTheLimiters(t *testing.T) {
	for seed := range uint64(20) {
		o := throttle.Options{Mode: throttle.Mode(seed % 5), Keyed: true, Total: spec.MustParse("12/30s")}
		arrivals, model := scatter(seed, 2, 2), limiter(t, "4/8s", o)
		_, events := play(t, simulation.Settings{Limiter: limiter(t, "4/8s", o), ManyKeys: true, Charted: seed%2 == 0}, arrivals)
		for i, a := range arrivals {
			d, err := model.TakeAt(t.Context(), time.Unix(0, a.At), throttle.Request{Key: a.Key, Costs: a.Costs})
			require.NoError(t, err)
			require.Equal(t, d.Allowed, events[i].Allowed, "seed %d, item %d", seed, i+1)
			if !d.Allowed {
				require.Equal(t, d.RetryAt().UnixNano(), events[i].Retry, "seed %d, item %d", seed, i+1)
			}
		}
	}
}

// The model tries every waiting item, oldest first, at every second.
func TestQueueMatchesPolling(t *testing.T) {
	for seed := range uint64(40) {
		o := throttle.Options{Mode: throttle.Mode(seed % 5), Keyed: true, Total: spec.MustParse("5/10s")}
		keys := 1 + int(seed%7)
		arrivals, model := scatter(seed, keys, 1), limiter(t, "2/12s", o)
		went := map[int64]int64{}
		for now := start; len(went) < len(arrivals); now += int64(time.Second) {
			blocked := map[string]bool{}
			for i, a := range arrivals {
				if went[int64(i+1)] != 0 || a.At > now || blocked[a.Key] {
					continue
				}
				d, err := model.TakeAt(t.Context(), time.Unix(0, now), throttle.Request{Key: a.Key})
				require.NoError(t, err)
				if blocked[a.Key] = !d.Allowed; d.Allowed {
					went[int64(i+1)] = now
				}
			}
		}
		_, events := play(t, simulation.Settings{Limiter: limiter(t, "2/12s", o), Wait: true, ManyKeys: keys > 1, Charted: seed%2 == 0}, arrivals)
		for _, e := range events {
			require.Equal(t, went[e.Number], e.Decided, "seed %d, item %d", seed, e.Number)
		}
	}
}

func TestRefusalsGrowLinearlyWithKeys(t *testing.T) {
	arrivals := make([]arrival.Arrival, 20_000)
	for i := range arrivals {
		arrivals[i] = arrival.Arrival{At: start, Zone: time.UTC, Key: strconv.Itoa(i % 10_000)}
	}
	for _, maxKeys := range []int{0, 50} {
		l := limiter(t, "1/1m", throttle.Options{Keyed: true, Total: spec.MustParse("10/1s"), MaxKeys: maxKeys})
		r, _ := play(t, simulation.Settings{Limiter: l, Wait: true, ManyKeys: true}, arrivals)
		var refusals int64
		for _, h := range r.Obstacles {
			refusals += h.Refusals
		}
		require.Less(t, refusals, int64(3*len(arrivals)), "max keys %d", maxKeys)
	}
}

func TestPeakMatchesCounting(t *testing.T) {
	for seed := range uint64(20) {
		l := limiter(t, "6/10s", throttle.Options{Mode: throttle.Mode(seed % 5), Keyed: true})
		r, events := play(t, simulation.Settings{Limiter: l, ManyKeys: true, Peaks: true}, scatter(seed, 2, 3))
		var most int64
		for _, first := range events {
			var sum int64
			for _, e := range events {
				if e.Allowed && e.Key == first.Key && first.At <= e.At && e.At < first.At+int64(10*time.Second) {
					sum += e.Costs[0].Amount
				}
			}
			most = max(most, sum)
		}
		require.InDelta(t, most, r.Obstacles[0].Most, 0, "seed %d", seed)
	}
}

func TestTimelineShowsRefillsWhileIdle(t *testing.T) {
	arrivals := []arrival.Arrival{{At: start}, {At: start}, {At: start}, {At: start + int64(4*time.Hour)}}
	r, _ := play(t, simulation.Settings{Limiter: limiter(t, "2/1h", throttle.Options{Mode: throttle.Burst}), Charted: true}, arrivals)
	left := func(n float64) map[*simulation.Obstacle]float64 {
		return map[*simulation.Obstacle]float64{r.Obstacles[0]: n}
	}
	require.Equal(t, []simulation.Bin{
		{Arrived: 3, Allowed: 2, Denied: 1, Left: left(0)}, {Left: left(1)}, {Left: left(2)}, {Left: left(2)}, {Arrived: 1, Allowed: 1, Left: left(1)},
	}, r.Timeline.Columns(time.Hour))
}
