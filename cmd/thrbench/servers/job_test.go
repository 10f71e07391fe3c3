package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// shortJob returns a job of three and a half periods.
func shortJob(row, limit string, k kind) *job {
	j := newJob(row, []string{limit}, 1)
	j.kind, j.items = k, max(int(3.5*float64(j.limit.Windows[len(j.limit.Windows)-1].Count)), 100)
	return j
}

func TestEachKindOfServerIsLearnedAndNamed(t *testing.T) {
	for _, k := range kinds {
		var right []result
		for seed := range uint64(3) {
			j := shortJob([]string{bare, waits, together}[seed], "60/1m", k)
			j.start += 17 * float64(seed+1) // each begins at another time in the server's window
			r, err := j.run()
			require.NoError(t, err)
			if r.good() && r.namedRight() {
				right = append(right, r)
			}
		}
		assert.GreaterOrEqual(t, len(right), 2, "%s: only these went well: %v", k, right)
	}
}

func TestASecondWindowIsNamed(t *testing.T) {
	r, err := shortJob(bare, "10/s,100/1m", sliding).run()
	require.NoError(t, err)
	assert.Equal(t, "10/1s,100/1m", r.named)
	assert.True(t, r.good(), r)
}

func TestAQuotaThatComesBackBeforeItsResetIsUsed(t *testing.T) {
	r, err := shortJob(quotas, "60/1m", weighted).run()
	require.NoError(t, err)
	assert.Zero(t, r.refusals)
	assert.True(t, r.good(), r)
}

func TestOneASecondWithRetryAfterGoesNearFullSpeed(t *testing.T) {
	r, err := shortJob(waits, "1/s", opening).run()
	require.NoError(t, err)
	assert.True(t, r.good(), r)
}

func TestACorrectSpecIsNeverRefused(t *testing.T) {
	for _, k := range []kind{sliding, fixed, opening, bucket} {
		for _, row := range []string{bare, quotas} {
			j := shortJob(row, "20/s", k)
			j.told = "20/s"
			r, err := j.run()
			require.NoError(t, err)
			assert.Zero(t, r.refusals, "%s: %s", row, r)
		}
	}
}

func TestARateThatDropsIsNotTakenForNoise(t *testing.T) {
	j := shortJob(waits, "60/1m,600/1h", bucket)
	j.items = 1000
	r, err := j.run()
	require.NoError(t, err)
	assert.Equal(t, "10/1m", r.named)
	assert.Less(t, r.refusals, 60, "it was refused after every pass")
}

func TestWeightedWindowsOfASecondAreNotPacedAsTwo(t *testing.T) {
	j := shortJob(quotas, "10/s", weighted)
	j.items = 600
	r, err := j.run()
	require.NoError(t, err)
	assert.Greater(t, r.speed, 0.75, "two seconds would halve it")
}

func TestASmallBucketThatRefillsFastIsNotPacedByItsReset(t *testing.T) {
	j := shortJob(quotas, "50/s", bucket5)
	j.items = 3000
	r, err := j.run()
	require.NoError(t, err)
	assert.Greater(t, r.speed, 0.7, "five in each second of its reset would be a tenth")
}

func TestTheFirstBurstIsNoPartOfALaterMean(t *testing.T) {
	j := shortJob(waits, "170/544s", weighted)
	j.start = 544*3_300_000 + 430 // late in a window, whose period no rule has
	r, err := j.run()
	require.NoError(t, err)
	assert.True(t, r.good(), r)
}
