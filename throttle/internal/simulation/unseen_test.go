//go:build !race

package simulation

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
)

// twoCallers runs a scene with two keyed limiters on Redis, each in a process of its own.
func twoCallers(t *testing.T, text string, scene func(w *world, a, b *throttle.Limiter)) {
	simulate(t, 1, onRedis, false, func(w *world) {
		open := func() *throttle.Limiter {
			p := w.open(w.budgets[0])
			p.wire.oneWay, p.of.processes = 0, append(p.of.processes, p)
			l, err := throttle.New(spec.MustParse(text), throttle.Options{Budget: p.handle, Keyed: true, Refundable: true})
			require.NoError(w, err)
			return l
		}
		scene(w, open(), open())
	})
}

func TestAnEntryFromBeforeTheClockWasSetBackAgesNoLaterEvent(t *testing.T) {
	twoCallers(t, "2/10s", func(w *world, a, b *throttle.Limiter) {
		d, err := b.Take(w.Context(), throttle.Request{Open: true})
		require.NoError(w, err)
		require.True(w, a.Allow())
		time.Sleep(time.Minute)
		require.NoError(w, d.Grant.End(w.Context()))
		w.behind += 30 * time.Second
		require.True(w, a.AllowKey("other"), "this brings the root up to date, and not the key")
		require.Equal(w, []bool{true, true, false}, []bool{a.Allow(), a.Allow(), a.Allow()})
	})
}

func TestAKeysEntriesFromBeforeAResetStayVoid(t *testing.T) {
	twoCallers(t, "3/1h", func(w *world, a, b *throttle.Limiter) {
		require.True(w, a.Allow())
		require.True(w, b.Allow())
		require.NoError(w, a.Budget().Reset(w.Context()))
		require.Equal(w, []bool{true, true, true, false}, []bool{a.Allow(), a.Allow(), a.Allow(), a.Allow()})
	})
}
