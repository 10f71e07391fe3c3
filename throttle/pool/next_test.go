package pool_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/thr/thr/throttle/pool"
)

func TestRepeatWaitsBetweenAttemptsUntilItsContextEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		start := time.Now()
		var at []time.Duration
		attempts := func(n int) func() pool.Next {
			return func() pool.Next {
				at, n = append(at, time.Since(start)/time.Second), n-1
				return pool.Next{Again: n > 0, After: 3 * time.Second}
			}
		}
		assert.NoError(t, pool.Repeat(ctx, attempts(2)))
		assert.ErrorIs(t, pool.Repeat(ctx, attempts(99)), context.DeadlineExceeded)
		assert.Equal(t, []time.Duration{0, 3, 3, 6, 9}, at)
	})
}
