package httplimit

import (
	"sync"
	"time"

	"github.com/thr/thr/throttle"
)

const (
	// manyFailures alike, close together, may be refusals.
	manyFailures = 5
	// fading is what a pass leaves of the count of failures, so that a third of all requests is many, and a tenth is not.
	fading = 15.0 / 16
	// enoughRepeats is how often failed work fails again, after other work has passed, before it is blamed.
	enoughRepeats = 3
	// proofTime is how long a host may fail every request with no proof either way.
	proofTime = 2 * time.Minute
	// A limit is found in a dozen or so tries, and then seldom met. Failures that come back more than
	// maxRelapses times, and once more for each passesPerRelapse, do not depend on the pace.
	maxRelapses, passesPerRelapse = 20, 25
	// Failed work waits so long for other work to be answered.
	shortestAside, longestAside = 500 * time.Millisecond, 30 * time.Second
	// maxHosts bounds the evidence that is kept.
	maxHosts = 10_000
)

// signReset is the sign of a connection that was refused or broken. The other signs are statuses.
const signReset = "reset"

// A verdict says what a failure that explains nothing, such as a bare 503, is taken for.
type verdict int

const (
	ownFault    verdict = iota // a failure of the request itself
	unclear                    // either, until more requests have been answered
	suspected                  // one of many, so the host is slowed and probed
	refusal                    // the way in which this host refuses
	mistaken                   // ownFault, and what was learned from such failures is wrong
	unexplained                // one of many, and no proof has come in time
)

// evidence is what one host's answers to one credential have shown. The host refuses
// with a sign if many requests fail so after others passed, and one of them then passes.
type evidence struct {
	mu sync.Mutex
	// everPassed and lastPassed say whether any request has passed, and the latest one.
	everPassed, lastPassed bool
	// failingSince is when the present run of failures began, and answeredAt when the latest answer came.
	failingSince, answeredAt time.Time

	// sign is how recent requests have failed, and count is how many have, faded by passes.
	sign  string
	count float64
	// several means that more than one request has failed so.
	several bool
	// suspicious means that they are many, and wrongSuspicions counts those that came to nothing.
	suspicious      bool
	wrongSuspicions int
	// repeats counts the passes after which failed work has failed again. untested means that the latest is yet to count.
	repeats  int
	untested bool
	// longestRun is the longest run of failures that a pass has ended, under suspicion. A limit may explain a shorter one.
	longestRun time.Duration

	// proven is the sign that the host refuses with, and disproven one that the budget wrongly has on record.
	proven, disproven string
	passes, relapses  int
}

// evidenceFor returns what is known of a scope's host and credential.
func (t *Transport) evidenceFor(scope throttle.Scope) *evidence {
	name := throttle.Scope{Host: scope.Host, Credential: scope.Credential}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.hosts[name] == nil {
		if t.hosts == nil || len(t.hosts) >= maxHosts {
			t.hosts = map[throttle.Scope]*evidence{}
		}
		t.hosts[name] = &evidence{}
	}
	return t.hosts[name]
}

// passed takes in a pass by work whose last attempt had the given sign, if any. It returns the sign that this proves.
func (e *evidence) passed(failedWith string) (proves string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	now := time.Now()
	if e.suspicious && !e.lastPassed {
		e.longestRun = max(e.longestRun, now.Sub(e.failingSince))
	}
	e.everPassed, e.lastPassed, e.untested = true, true, true
	e.answeredAt = now
	e.passes++
	e.count *= fading
	if failedWith == e.sign {
		e.repeats = 0 // such failures are not always the work's own fault
	}
	if e.suspicious && failedWith == e.sign {
		e.proven, proves = e.sign, e.sign
		e.passes, e.relapses, e.count = 0, 0, 0
	}
	e.suspicious = e.suspicious && e.count >= 1
	return proves
}

// A finding is a verdict, with what the next attempts need in order to test it.
type finding struct {
	verdict verdict
	// wait is how long unclear work stands aside, so that enough other work is answered first.
	wait time.Duration
	// far asks for a probe with work from far down the queue.
	far bool
	// usual means that such failures have mostly been the work's own fault.
	usual bool
}

// failed takes in a call's failure, and how long that took to come. stored is the sign that the budget has on record.
func (e *evidence) failed(call *Call, took time.Duration, sign, stored string) finding {
	e.mu.Lock()
	defer e.mu.Unlock()
	now := time.Now()
	repeated := call.failedWith == sign
	afterPass, gap := e.lastPassed, max(now.Sub(e.answeredAt), took)
	if afterPass || e.answeredAt.IsZero() {
		e.failingSince = now
	}
	e.lastPassed, e.answeredAt = false, now
	if sign == e.proven || sign == stored && sign != e.disproven {
		return finding{verdict: e.judgeKnown(sign, afterPass && !repeated)}
	}
	if sign != e.sign && e.suspicious {
		return finding{verdict: ownFault}
	}
	e.several = sign == e.sign && (e.several || !repeated)
	if sign != e.sign {
		e.sign, e.count, e.repeats = sign, 0, 0
	}
	if !repeated || e.untested {
		e.count++
	}
	if repeated {
		call.repeats++
	}
	if repeated && e.untested {
		e.repeats++
		e.untested = false
	}
	many := e.raise(manyFailures)
	if !e.suspicious && e.everPassed && e.count >= float64(many) {
		e.suspicious, e.failingSince = true, now
		e.repeats, e.untested, e.longestRun = 0, false, 0
	}
	switch {
	case e.suspicious && e.repeats >= enoughRepeats && now.Sub(e.failingSince) >= e.longestRun:
		e.dropSuspicion()
	case e.suspicious && now.Sub(e.failingSince) >= proofTime:
		e.dropSuspicion()
		e.everPassed = false
		return finding{verdict: unexplained}
	case e.suspicious:
		return finding{verdict: suspected, far: repeated && e.repeats < enoughRepeats}
	}
	found := finding{verdict: ownFault, usual: e.repeats >= enoughRepeats}
	// Clients may start together, and a refusal comes sooner than a pass. A batch starts alone.
	mayBeLimit := e.everPassed || call.passThrough
	// Until the host is slowed, work that fails again may have met a limit again.
	if mayBeLimit && (!repeated || !found.usual && call.repeats < enoughRepeats) {
		found.verdict = unclear
		found.wait = min(time.Duration(many)*min(gap, longestAside), longestAside)
	}
	return found
}

// worthResending reports whether an unclear failure has since had company. If not, it was the work's own fault.
func (e *evidence) worthResending(sign string) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if sign == e.proven || sign == e.sign && e.everPassed && (e.suspicious || e.several && e.repeats < enoughRepeats) {
		return true
	}
	e.repeats++
	return false
}

// judgeKnown decides a failure with the sign that the host has been shown to refuse with.
func (e *evidence) judgeKnown(sign string, relapse bool) verdict {
	if relapse {
		e.relapses++
	}
	switch {
	case e.relapses > e.raise(maxRelapses)+e.passes/passesPerRelapse:
		e.proven, e.disproven = "", sign
		e.dropSuspicion()
		return mistaken
	case !e.everPassed && time.Since(e.failingSince) >= proofTime:
		// The proof is an earlier run's, and the credential may have been revoked since.
		e.disproven = sign
		return unexplained
	}
	return refusal
}

// raise multiplies a number of failures by four for each suspicion that came to nothing.
func (e *evidence) raise(failures int) int { return failures << min(2*e.wrongSuspicions, 24) }

func (e *evidence) dropSuspicion() {
	e.suspicious, e.count = false, 0
	e.wrongSuspicions++
}
