package batch

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestReadingWaitsOnlyForAFastRun(t *testing.T) {
	for pause, fast := range map[time.Duration]bool{100 * time.Microsecond: true, time.Second: false} {
		synctest.Test(t, func(t *testing.T) {
			const items = 20_000
			l, start, done := newLead(), time.Now(), make(chan struct{})
			defer close(done)
			go func() {
				for {
					select {
					case <-done:
						return
					case <-time.After(pause):
						l.attempt()
					}
				}
			}()
			for fed := range int64(items) {
				l.await(fed, nil)
			}
			assert.Equal(t, fast, l.attempts.Load() > items*3/4)
			assert.Equal(t, fast, time.Since(start) > 2*leadWait)
		})
	}
}
