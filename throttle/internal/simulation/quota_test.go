//go:build !race

package simulation

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
)

// Each caller decides on a copy that lacks the others' latest answers. None is lost or counted twice.
func TestCallersOnRedisShareAServersQuotaExactly(t *testing.T) {
	simulate(t, 1, onRedis, false, func(w *world) {
		b, scope, remaining := w.budgets[0], throttle.Scope{Host: "a.test", Route: 7}, int64(1000)
		for range 12 {
			p := w.open(b)
			var err error
			p.limiter, err = throttle.New(spec.MustParse("9999/1h"), throttle.Options{Budget: p.handle})
			require.NoError(w, err)
			b.processes = append(b.processes, p)
		}
		reset := time.Now().Add(time.Hour)
		for range 360 {
			d, err := pick(w, b.processes...).limiter.WaitFor(w.Context(), throttle.Request{Scope: scope, Open: true})
			require.NoError(w, err)
			remaining--
			quota := throttle.Quota{Name: "core", Limit: 1000, Remaining: remaining, Reset: time.Until(reset), Routed: true}
			require.NoError(w, d.Grant.Answer(w.Context(), throttle.Feedback{Quotas: []throttle.Quota{quota}}))
			require.NoError(w, d.Grant.End(w.Context()))
		}
		time.Sleep(time.Second)
		d, err := b.processes[0].limiter.Peek(w.Context(), throttle.Request{Scope: scope})
		require.NoError(w, err)
		require.Equal(w, remaining, d.LocalRoom)
	})
}
