package learn

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// full returns a limit of 60 in a quarter of an hour, just spent, from a server that has only refused for a minute.
func full() (l *Limit, now int64) {
	l, now = &Limit{windows: []window{{fixed, 60, 15 * minute}}, memory: minute, calm: longestCalm}, 1000*day+minute
	for range 60 {
		now += second / 10
		l.Sent(now)
		l.Passed(now, now, 1)
	}
	l.progress = 0 // no other test is due
	return l, now
}

func TestAWindowThatFittedByChanceCostsOneShortWait(t *testing.T) {
	l, now := full()
	_, due := l.Check(now)
	require.Equal(t, 2*minute, due-now)
	l.Sent(due)
	l.Passed(due, due, 1)
	room, _ := l.Check(due + second)
	assert.Positive(t, room)
}

func TestATrueLongWindowCostsFewProbes(t *testing.T) {
	l, now := full()
	probes := 0
	for {
		_, now = l.Check(now)
		if now >= 1000*day+15*minute {
			break
		}
		l.Sent(now)
		l.Refused(now, Refusal{At: now, Crowd: 1})
		probes++
		require.LessOrEqual(t, probes, 3)
	}
	assert.Less(t, now, 1000*day+16*minute)
}
