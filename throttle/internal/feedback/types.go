package feedback

import (
	"slices"
	"time"
)

// A Quota is a server's own account of one of its limits.
type Quota struct {
	// Name tells a host's quotas apart. Unit is empty for requests.
	Name, Unit string
	// Limit may be Unknown.
	Limit, Remaining int64
	// Reset counts from now, or is Unknown. Window is zero if not stated.
	Reset, Window time.Duration
	// Refills means that the quota comes back steadily, and is full again at
	// Reset. Later reports correct this, either way.
	Refills bool
	// Routed means that only the routes it is reported on draw on it.
	Routed bool
}

// Feedback is what one response said about rate limits. The zero value says
// that the request passed.
type Feedback struct {
	Quotas []Quota
	// Wait is how long the server asked to be left alone.
	Wait time.Duration
	// Limited means the request was refused for its rate, and Exhausted that
	// no wait cures the refusal.
	Limited, Exhausted bool
	// Overloaded means that the server was too busy to carry the request out.
	Overloaded bool
	// Failed marks any other server error, and Denied a rejected credential.
	// A run of the first slows a host, and a run of the second stops it.
	Failed, Denied bool
	// Reason is the server's own words. It is stored and shown, so it must hold no secret.
	Reason string
	// Sign says how a failure looked that may be a refusal, such as "403". Proves is
	// that sign, on a pass which shows that those failures were refusals.
	Sign, Proves string
	// Mistaken means that they were not, so that what was learned from them is forgotten.
	Mistaken bool
	// Unexplained stops the host as Exhausted does, with Reason as the whole message.
	Unexplained bool
	// Retried means that the same work has been refused before.
	Retried bool
}

// A HostStatus is what a server has said or shown. Times in its quotas count from Status.At.
type HostStatus struct {
	// Credential and Key are hashes, and empty if the feedback is for all.
	Host, Credential, Key string
	Until                 time.Time // zero if there is no wait
	Reason                string    // the server's words for the wait
	Quotas                []Quota
	// Rate is the learned pace, in requests a second, and AtOnce the learned
	// number in flight. Zero means none.
	Rate   float64
	AtOnce int64
	// Learned is the limit that the server seems to have, as a spec, or empty.
	// For a bucket, LearnedMode is "bucket" and LearnedBurst is what it holds.
	// For a server that may take no burst, LearnedMode is "even".
	Learned, LearnedMode string
	LearnedBurst         int64
}

// A Scope says which of the feedback on record applies to a request. The zero
// value obeys all that is not another key's.
type Scope struct {
	Host string
	// Credential is a hash that tells callers of one host apart.
	Credential string
	// Key is set by a keyed limiter, to a hash of Request.Key.
	Key string
	// Route is a hash that tells kinds of request apart, for quotas that are Routed.
	Route int64
}

// vague reports whether a quota is only a request or two, which come back at some
// time within a second. To wait out that second could waste nearly all of the limit.
func vague(q Quota) bool {
	return q.Unit == "" && 0 < q.Limit && q.Limit <= 2 && q.Reset == time.Second
}

// NewAnswer returns f as the answer to the request that r is the receipt of.
func NewAnswer(f *Feedback, scope Scope, r Receipt) *Answer {
	a := &Answer{
		Scope: scope, Receipt: r, Reason: f.Reason, Quotas: slices.DeleteFunc(slices.Clone(f.Quotas), vague),
		Sign: f.Sign, Proves: f.Proves, Mistaken: f.Mistaken, Unexplained: f.Unexplained, Retried: f.Retried,
	}
	if 0 < f.Wait && f.Wait <= MaxServerWait {
		a.Wait = int64(f.Wait)
	}
	switch {
	case f.Exhausted || f.Unexplained:
		a.Outcome = Exhausted
	case f.Limited:
		a.Outcome = Limited
	case f.Overloaded:
		a.Outcome = Overloaded
	case f.Denied:
		a.Outcome = Denied
	case f.Failed:
		a.Outcome = Failed
	}
	return a
}
