package journal

import (
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestFinishedItemsAreFoundOnceEachInAnyOrder(t *testing.T) {
	for seed, disorder := range []int{1, 50, 10 * maxOutOfOrder} {
		random := rand.New(rand.NewPCG(uint64(seed), 0))
		near := func(i int) Digest { return DigestOf(strconv.Itoa(i/2 + random.IntN(disorder))) }
		f, left := newFinished(0), map[Digest]int{}
		for i := range 4 * maxOutOfOrder {
			d := near(i)
			f.add(d)
			left[d]++
		}
		for i := range 5 * maxOutOfOrder {
			d := near(i)
			require.Equal(t, left[d] > 0, f.take(d), "disorder %d, item %d", disorder, i)
			left[d]--
		}
	}
}
