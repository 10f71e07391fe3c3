package batch

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestOnlyAFastRunHoldsReadingBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var stalled, fast lead
		start := time.Now()
		stalled.await(100_000)
		assert.Equal(t, 6*leadWait, time.Since(start))

		go func() {
			for range 1000 {
				time.Sleep(time.Millisecond)
				fast.attempts.Add(10)
			}
		}()
		fast.await(10_000 + shortLead)
		assert.EqualValues(t, 10_000, fast.attempts.Load())
	})
}
