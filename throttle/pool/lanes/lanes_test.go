package lanes_test

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/pool/lanes"
)

type entry = lanes.Entry[struct{}]

func TestFollowingIsWhatNextWouldGive(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		q := lanes.Queue[struct{}]{Jobs: func(string) int { return 1 + random.IntN(6) }}
		for range 60 {
			q.Push(&entry{}, strconv.Itoa(random.IntN(12)))
		}
		var running []*entry
		for range 8 {
			switch e := q.Next(0); random.IntN(3) {
			case 0:
				q.Refuse(e, 0, &throttle.Decision{Local: true, Wait: time.Second})
			default:
				q.Start(e)
				running = append(running, e)
			}
		}
		if len(running) > 0 {
			q.End(running[0])
			q.Push(running[0], running[0].Lane())
		}

		foreseen := slices.AppendSeq([]*entry{q.Next(0)}, q.Following(q.Next(0)))
		var started []*entry
		for e := q.Next(0); e != nil; e = q.Next(0) {
			q.Start(e)
			started = append(started, e)
		}
		require.True(t, slices.Equal(foreseen, started), "seed %d", seed)
	}
}

func TestARefusalForAllHoldsOnlyLaterLanes(t *testing.T) {
	var q lanes.Queue[struct{}]
	a, b, c := &entry{}, &entry{}, &entry{}
	q.Push(a, "a")
	q.Push(b, "b")
	q.Push(c, "c")
	q.Refuse(a, 0, &throttle.Decision{Local: true, Wait: 5})
	q.Refuse(b, 0, &throttle.Decision{Wait: 9})
	require.Nil(t, q.Next(4))
	require.EqualValues(t, 5, q.Due())
	require.Same(t, a, q.Next(5))
	q.Refuse(a, 5, &throttle.Decision{Local: true, Wait: 50})
	require.Nil(t, q.Next(8))
	require.Same(t, b, q.Next(9))
}
