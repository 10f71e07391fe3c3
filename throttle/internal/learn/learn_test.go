package learn

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const start = 1000 * day

// A caller sends one request at a time, each as soon as the limit lets it.
type caller struct {
	Limit
	now, answerTime int64
	refusals        int
}

// finish has n requests passed by a server, and returns how long that took.
func (c *caller) finish(n int, passes func(now int64) bool) int64 {
	c.now = max(c.now, start)
	from := c.now
	for n > 0 {
		_, at := c.Check(c.now)
		c.Sent(at)
		c.now = at + c.answerTime
		if passes(at) {
			c.Passed(c.now, at, 1)
			n--
			continue
		}
		c.refusals++
		c.now = c.Refused(c.now, Refusal{At: at, Crowd: 1})
	}
	return c.now - from
}

// slidingLog is a server whose count can be changed.
func slidingLog(count *int, period int64) func(int64) bool {
	var log []int64
	return func(now int64) bool {
		if len(log) >= *count && now-log[len(log)-*count] < period {
			return false
		}
		log = append(log, now)
		return true
	}
}

func tokenBucket(holds, gap int64) func(int64) bool {
	var fullAt int64
	return func(now int64) bool {
		if fullAt-now > (holds-1)*gap {
			return false
		}
		fullAt = max(fullAt, now) + gap
		return true
	}
}

func (c *caller) named() string {
	text, _ := c.Spec()
	return text
}

func TestABucketIsNamedWithItsSize(t *testing.T) {
	for _, holds := range []int64{1, 5, 40} {
		c := caller{answerTime: 10 * jitter}
		took := c.finish(500, tokenBucket(holds, 6*second))
		text, burst := c.Spec()
		assert.Equal(t, "10/1m", text)
		assert.Equal(t, holds, burst)
		assert.Less(t, took, share((500-holds)*6*second, 1.05), holds)
		assert.LessOrEqual(t, c.refusals, 20, holds)
	}
}

func TestAWindowKeepsItsPeriodWhenItsCountChanges(t *testing.T) {
	for count, want := range map[int]string{30: "30/1m", 120: "120/1m"} {
		c, limit := caller{answerTime: jitter}, 60
		server := slidingLog(&limit, minute)
		c.finish(300, server)
		require.Equal(t, "60/1m", c.named())
		limit = count
		c.finish(1000, server)
		assert.Equal(t, want, c.named())
	}
}

func TestAnAnchoredWindowBeginsAgainAfterAnEmptyOne(t *testing.T) {
	l := Limit{rules: []rule{{kind: anchored, count: 10, period: second}}}
	const ms = second / 1000
	for _, step := range []struct{ sent, began int64 }{{70, 70}, {1500, 70}, {2900, 70}, {4200, 4200}, {5300, 4200}} {
		l.Sent(start + step.sent*ms)
		assert.Equal(t, start+step.began*ms, l.rules[0].mark, "sent at %d ms", step.sent)
	}
}

func TestRequestsAtTheEdgeOfAWeightedWindowMayHaveCountedInEither(t *testing.T) {
	r := rule{kind: weighted, count: 10, period: second, mark: start}
	for _, sent := range []int64{second - jitter/2, second + jitter/2} {
		var l Limit
		for range 10 {
			l.Sent(start + sent)
		}
		assert.EqualValues(t, 4, l.held(r, start+3*second/2, 10, r.leeway()), "the fewest, if they counted in the earlier window")
		assert.EqualValues(t, 10, l.held(r, start+3*second/2, 10, -r.leeway()), "the most, if they counted in this one")
	}
}

func TestARefusalJustBeforeAPassMayHaveArrivedAfterIt(t *testing.T) {
	var l Limit
	r, at := rule{kind: counting, count: 10, period: second}, start+second/2
	l.refusals.add(point{at: at - jitter/2}, 1, nil)
	l.Sent(at)
	assert.EqualValues(t, 1, l.held(r, at, 1, r.leeway()))
	assert.EqualValues(t, 2, l.held(r, at, 1, -r.leeway()))
}

func TestAPeriodThatIsNotRoundIsFound(t *testing.T) {
	c := caller{answerTime: jitter}
	c.finish(1000, slidingLog(new(37), 410*second))
	assert.InEpsilon(t, 37.0/410, c.Rate(), 0.05)
	assert.LessOrEqual(t, c.refusals, 25)
}

func TestRefusalsAtRandomDoNotBringAJobToACrawl(t *testing.T) {
	for seed := range uint64(10) {
		c, random := caller{answerTime: 4 * jitter}, rand.New(rand.NewPCG(seed, 0))
		took := c.finish(3000, func(int64) bool { return random.Float64() > 0.05 })
		assert.Less(t, took, 3*3000*c.answerTime, "seed %d", seed)
	}
}

// full returns a limit of 60 in a quarter of an hour, just spent, from a server that has only refused for a minute.
func full() *caller {
	c := &caller{Limit: Limit{rules: []rule{{kind: fixed, count: 60, period: 15 * minute}}, memory: minute, testAfter: longestUntested}, answerTime: second / 10}
	c.finish(60, always)
	c.untested = 0 // no other test is due
	return c
}

func TestAWindowThatFittedByChanceCostsOneShortWait(t *testing.T) {
	c := full()
	assert.Equal(t, 3*minute, c.finish(1, always))
	assert.Less(t, c.finish(100, always), minute)
}

func TestATrueLongWindowCostsFewProbes(t *testing.T) {
	c := full()
	c.finish(1, func(now int64) bool { return now >= start+15*minute })
	assert.LessOrEqual(t, c.refusals, 3)
	assert.Less(t, c.now, start+16*minute)
}

func TestARateIsNamedInRoundNumbersOnlyIfItIsNearOne(t *testing.T) {
	for rate, want := range map[float64]string{9.8: "10/1s", 0.499: "30/1m", 7.3: "438/1m", 3456: "3456/1s", 7.0 / 86400: "7/1d"} {
		assert.Equal(t, want, roundRate(rate*1.000001).String())
	}
}

func always(int64) bool { return true }

func TestALimitAtOnceDoesNotSlowTheRunAfterARest(t *testing.T) {
	c := caller{Limit: AtRate(0, 4), answerTime: 4 * jitter}
	first := c.finish(100, always)
	c.now += day
	assert.Equal(t, first, c.finish(100, always))
}

func TestABriefBlockAfterARestDoesNotSlowTheRun(t *testing.T) {
	c, server := caller{answerTime: jitter}, slidingLog(new(10), second)
	first := c.finish(300, server)
	c.now += day
	freeAt := c.now + 5*second // someone else has used up the limit
	took := c.finish(300, func(now int64) bool { return now >= freeAt && server(now) })
	assert.Less(t, took, 2*first)
	assert.Less(t, c.Memory(), minute)
}

func TestARestIsNoPartOfTheMeanRate(t *testing.T) {
	for seed := range uint64(10) {
		c, random := caller{answerTime: jitter}, rand.New(rand.NewPCG(seed, 0))
		bucket, rivalAt := tokenBucket(10, second/10), start
		shared := func(now int64) bool {
			for rivalAt = max(rivalAt, now-minute); rivalAt < now; rivalAt += random.Int64N(second / 2) {
				bucket(rivalAt)
			}
			return bucket(now)
		}
		first := c.finish(1000, shared)
		c.now += day
		assert.Less(t, c.finish(1000, shared), share(first, 1.2), "seed %d", seed)
	}
}

func TestASlowBucketDoesNotOverflowOnALongHistory(t *testing.T) {
	r := rule{kind: bucket, period: day, mark: start}
	for range 3 {
		new(Limit).take(&r, start, 200_000)
		assert.Greater(t, r.mark, start+10_000*day)
	}
}
