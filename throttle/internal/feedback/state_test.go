package feedback

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/thr/thr/throttle/internal/wire"
)

const start = 1_800_000_000 * second

func request(scope Scope) *Request {
	cost := func(unit string) int64 { return int64(1 - min(len(unit), 1)) }
	return &Request{Scope: scope, Open: true, Cost: cost, Reserve: func(int64) int64 { return 0 }}
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func randomAnswer(random *rand.Rand, refusing float64) (a Answer) {
	if random.Float64() < refusing {
		a.Outcome = pick(random, Limited, Limited, Limited, Limited, Overloaded, Failed, Exhausted, Lost)
		a.Wait = pick(random, 0, 0, 0, 0, 1, second, minute)
	}
	return a
}

func randomQuota(random *rand.Rand) Quota {
	return Quota{
		Name: pick(random, "a", "b"), Unit: pick(random, "", "", "tokens"), Limit: pick[int64](random, Unknown, 0, 1, 20, 20, 1e15),
		Remaining: random.Int64N(21), Reset: pick(random, Unknown, 0, time.Millisecond, time.Second, time.Minute, MaxServerWait),
		Window: pick(random, 0, 0, time.Second), Refills: random.IntN(3) == 0, Routed: random.IntN(3) == 0,
	}
}

// Whatever servers say, a verdict is in range, and the record loses nothing.
func TestRandomAnswers(t *testing.T) {
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		refusing, reporting := pick(random, 0.02, 0.2, 0.7), pick(random, 0, 0, 0.5)
		var live, stored State
		var flying []Answer
		for now, step := start, 0; step < 400; step++ {
			if len(flying) > 0 && random.IntN(2) == 0 {
				i := random.IntN(len(flying))
				a := randomAnswer(random, refusing)
				a.Scope, a.Receipt = flying[i].Scope, flying[i].Receipt
				if random.Float64() < reporting {
					a.Quotas = []Quota{randomQuota(random)}
				}
				flying = slices.Delete(flying, i, i+1)
				for _, st := range []*State{&live, &stored} {
					st.Observe(now, &a)
					st.Release(now, &a.Scope, a.Receipt)
				}
			} else {
				req := request(Scope{Host: pick(random, "h", "h", "h", ""), Key: pick(random, "", "", "", "k"), Route: random.Int64N(3)})
				v := live.Check(now, req)
				require.Equal(t, v, stored.Check(now, req), "seed %d, step %d", seed, step)
				require.Equal(t, v.Room == 0, v.Due > now, "seed %d, step %d: %+v", seed, step, v)
				require.True(t, v.Room >= 0 && v.Due-now <= 2*int64(MaxServerWait), "seed %d, step %d: %+v", seed, step, v)
				now = v.Due
				if v.Room > 0 {
					stored.Spend(now, req)
					flying = append(flying, Answer{Scope: req.Scope, Receipt: live.Spend(now, req)})
				}
			}
			now += random.Int64N(40 * millisecond)
			w := wire.NewWriter(3)
			stored.Fields(&w)
			r, err := wire.NewReader(w.Sealed())
			require.NoError(t, err)
			stored = State{}
			stored.Fields(&r)
			require.NoError(t, r.Finish())
		}
	}
}

func TestQuietServersCrowdOutNoWait(t *testing.T) {
	var st State
	held := Scope{Host: "held.test"}
	st.Observe(start, &Answer{Scope: held, Outcome: Limited, Wait: hour})
	for i := range 1000 {
		st.Spend(start, request(Scope{Host: fmt.Sprint(i)}))
	}
	assert.Len(t, st.servers, 1+maxQuiet)
	for i := range 1000 {
		st.Observe(start+int64(i)*second, &Answer{Scope: Scope{Host: fmt.Sprint(i)}, Outcome: Limited})
	}
	assert.Len(t, st.servers, maxServers)
	assert.Equal(t, start+hour+margin, st.Check(start, request(held)).Due)
}

func TestVersion1KeepsItsWaitsAndQuotasForEveryCredential(t *testing.T) {
	w := wire.NewWriter(1)
	ints := func(values ...int64) {
		for _, n := range values {
			w.Ints(&n)
		}
	}
	ints(2)
	w.Text(new("api.test"))
	ints(start, 0, 0, 0, 1)
	w.Text(new("ratelimit:core"), new(""))
	ints(60, 3, start+hour, hour, 1, 1, start) // 3 left, and one in flight
	w.Text(new("a key of thr exec"))
	ints(start, start+minute, 4, start, 0, 0)
	r, err := wire.NewReader(w.Sealed())
	require.NoError(t, err)
	var st State
	st.Fields(&r)
	require.NoError(t, r.Finish())

	assert.EqualValues(t, 2, st.Check(start, request(Scope{Host: "api.test", Credential: "c", Route: 1})).Room)
	assert.Equal(t, start+minute, st.Check(start, request(Scope{Key: "its hash"})).Due)
}

func TestASlowStartSendsTheFirstRequestAloneAndThenEverMore(t *testing.T) {
	var cs Contacts
	cs.StartSlowly()
	scope, now, most := Scope{Host: "h"}, start, []int{}
	for range 30 {
		var flying []Receipt
		for end := now + 100*millisecond; now < end; now += millisecond {
			v := allow(now)
			if cs.Check(&v, &scope, true); v.Room > 0 {
				flying = append(flying, Receipt{Granted: now})
				cs.Open(&scope, flying[len(flying)-1])
			}
		}
		for _, r := range flying {
			_, err := cs.Observe(&Answer{Scope: scope, Receipt: r}, nil) // a quiet pass is not reported
			require.NoError(t, err)
			assert.False(t, cs.Close(&scope, r))
		}
		most = append(most, len(flying))
	}
	assert.Equal(t, 1, most[0])
	assert.Less(t, most[5], 4)
	assert.Greater(t, most[29], 16)
}

// Callers that are told of room at the same time do not see each other's requests.
func TestASlowStartOffersRoomForOnlyOneAfterAPause(t *testing.T) {
	var cs Contacts
	cs.StartSlowly()
	scope := Scope{Host: "h"}
	for i := range int64(30) {
		r := Receipt{Granted: start + i*100*millisecond}
		v := allow(r.Granted)
		cs.Check(&v, &scope, true)
		require.EqualValues(t, 1, v.Room, "after %d passes", i)
		cs.Open(&scope, r)
		_, err := cs.Observe(&Answer{Scope: scope, Receipt: r}, nil)
		require.NoError(t, err)
		cs.Close(&scope, r)
	}
}

// exchange sends a request as soon as it may go, and returns when its answer came.
func exchange(st *State, now int64, a Answer) int64 {
	req := request(Scope{Host: "h"})
	now = st.Check(now, req).Due
	a.Scope, a.Receipt = req.Scope, st.Spend(now, req)
	st.Observe(now+margin, &a)
	return now + margin
}

func TestARecordCanBeStoredAfterTheClockIsSetBackToItsEpoch(t *testing.T) {
	var st State
	exchange(&st, start, Answer{})
	st.Shift(exchange(&st, start+hour, Answer{Outcome: Limited}) - second)
	w := wire.NewWriter(3)
	st.Fields(&w)
	r, err := wire.NewReader(w.Sealed())
	require.NoError(t, err)
	var read State
	read.Fields(&r)
	require.NoError(t, r.Finish())
	assert.Len(t, read.servers, 1)
}

func TestAnAnswerFromBeforeTheClockWasSetBack(t *testing.T) {
	for _, outcome := range []Outcome{Passed, Limited} {
		var st State
		req := request(Scope{Host: "h"})
		receipt := st.Spend(start, req)
		st.Shift(hour)
		now := start - hour + margin
		st.Observe(now, &Answer{Scope: req.Scope, Receipt: receipt, Outcome: outcome})
		for range 20 {
			now = exchange(&st, now, Answer{Outcome: Overloaded})
		}
		assert.Greater(t, now, start-hour+minute, "refusals bring waits")
		exchange(&st, now, Answer{})
		assert.False(t, st.servers[0].limit.Blocked(), "a pass ends them")
	}
}

func TestAPassFromBeforeTheClockWasSetBackOvertakesNoWork(t *testing.T) {
	var cs Contacts
	answer := func(at int64, outcome Outcome) Refusal {
		a, v := Answer{Scope: Scope{Host: "h"}, Receipt: Receipt{Granted: at}, Outcome: outcome}, allow(at)
		cs.Check(&v, &a.Scope, true)
		cs.Open(&a.Scope, a.Receipt)
		e, err := cs.Observe(&a, func() (int64, Effect, error) { return at, Effect{}, nil })
		require.NoError(t, err)
		return e.Refusal
	}
	answer(start, Passed)
	answer(start+second, Passed)
	answer(start-hour, Limited)
	r := answer(start-hour+minute, Limited)
	assert.Less(t, max(r.PassedAt, r.FollowedAt), start-hour+minute)
}

func TestAPassEndsAStatedWaitThatWasCutShort(t *testing.T) {
	var st State
	now := exchange(&st, start, Answer{Outcome: Overloaded, Wait: 7 * day})
	now = exchange(&st, now, Answer{})
	assert.Less(t, now, start+2*hour)
	assert.Greater(t, st.Check(now, request(Scope{Host: "h"})).Room, int64(1))
}

func TestVersion2KeepsItsLearnedRate(t *testing.T) {
	// Version 2 wrote this after two minutes with a server that takes 5 requests a second.
	record, err := base64.StdEncoding.DecodeString("AgICaAAAsAkOgNr4osWk8foxgI6CtsWk8foxgNr4osWk8foxsoud7p2f8foxlAKMoKOcjAICAAAAAAQGAAAAAAAAAAAAAAAAAAAAAAAAAAAAAoC0iRMAgMC27NSd8foxAAAA5tDVn5qf8foxAAAAAAAAAADM7tDhAwAAAP62puHGpPH6MYwHALABsr+mgZ6f8foxAAAAAAAAALaPu/W49aCUgAHmzJmz5syZ438A9tHw+qi4vdR/to+79bj1oJSAAZTrpfik9suUgAEA7KPh9dHw+th/gICAgICAgJSAAQAAAAAAAIwHAAAAAAAAtGLNeoLFgBo=")
	require.NoError(t, err)
	r, err := wire.NewReader(record)
	require.NoError(t, err)
	var st State
	st.Fields(&r)
	require.NoError(t, r.Finish())

	hosts := st.Status(start + hour)
	require.Len(t, hosts, 1)
	assert.InDelta(t, 5.064292, hosts[0].Rate, 1e-6) // its estimate of the limit
	assert.Equal(t, "5/1s even", hosts[0].Learned+" "+hosts[0].LearnedMode)
	first := exchange(&st, start+hour, Answer{})
	assert.InEpsilon(t, second/5, exchange(&st, first, Answer{})-first, 0.05)
}
