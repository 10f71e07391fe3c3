package console_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/thr/thr/cmd/internal/console"
	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
)

func TestProgressSpeaksInTheSpecsOwnUnit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := spec.MustParse("6/1m,100/1h")
		p := console.NewProgress(s)
		line := p.Line(func() (time.Duration, bool) { return time.Hour, true })
		for range 6 {
			p.Spent(nil)
			p.Done.Add(1)
		}
		p.Failed.Add(1)
		p.Waiting(throttle.Decision{Wait: time.Minute, Cause: throttle.Spent, Window: &s.Windows[0]})
		time.Sleep(20 * time.Second)
		assert.Equal(t, "6 done, 1 failed | 6/1m | next slot in 40s (6/1m)", line(100))

		p.Total.Store(1200)
		assert.Regexp(t, `^6/1,200 done, .* \| ends [-: \d]+ \(in 1h\)$`, line(100))
		assert.Equal(t, "6/1,200 done, 1 failed | 6/1m | next 40s (6/1m) | ends in 1h", line(60))
		time.Sleep(time.Minute)
		assert.Contains(t, line(100), " | 0/1m | ends")
	})
}

func TestARateThatIsSeldomAskedForIsAMean(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := console.NewProgress(spec.MustParse("10/1s"))
		for range 600 {
			p.Spent(nil)
		}
		time.Sleep(time.Minute)
		assert.Equal(t, "0 done | 10/1s", p.Line(nil)(100))
	})
}
