package lanes_test

import (
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/pool/lanes"
)

type entry = lanes.Entry[struct{}]

func TestEntriesThatComeBackKeepTheirOrder(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		var q lanes.Queue[struct{}]
		for range 60 {
			q.Push(&entry{}, strconv.Itoa(random.IntN(12)))
		}
		start := func(n int) (started []*entry) {
			for range n {
				started = append(started, q.Next(0))
				q.Start(q.Next(0))
			}
			return started
		}
		first := start(20)
		for _, i := range random.Perm(len(first)) {
			q.End(first[i])
			q.Push(first[i], strconv.Itoa(random.IntN(12)))
		}
		for i, e := range start(60) {
			require.EqualValues(t, i+1, e.Number(), "seed %d", seed)
		}
		require.Zero(t, q.Len())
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
