package feedback

import (
	"cmp"
	"slices"
	"strings"
)

const (
	maxServers = 256
	// maxQuiet bounds the servers on record that have said nothing, since
	// every request rewrites the record.
	maxQuiet = 6
)

// State is the feedback of one budget. The zero value holds none.
type State struct{ servers []server }

// Empty reports whether there is nothing to store.
func (st *State) Empty() bool { return len(st.servers) == 0 }

// Shift moves all instants back by step.
func (st *State) Shift(step int64) {
	for i := range st.servers {
		st.servers[i].shift(step)
	}
}

// MattersUntil returns when the state may be thrown away.
func (st *State) MattersUntil() (until int64) {
	for i := range st.servers {
		if s := &st.servers[i]; s.spoke {
			until = max(until, s.mattersUntil())
		}
	}
	return until
}

// Check decides a request.
func (st *State) Check(now int64, req *Request) Verdict {
	v := allow(now)
	for i := range st.servers {
		switch s := &st.servers[i]; {
		case !s.appliesTo(&req.Scope) || now >= s.mattersUntil():
		case !s.spoke:
			v.quietPasses = max(v.quietPasses, s.sent)
		default:
			own := s.check(now, req)
			v.add(&own, s.key != "" || s.host != "" && req.Scope.Host != "")
		}
	}
	return v
}

// Spend counts a request that was granted. Requests to a server that has said
// nothing are counted too, so that its first refusal already tells a rate.
func (st *State) Spend(now int64, req *Request) Receipt {
	st.expire(now)
	if req.Open {
		st.open(now, &req.Scope)
	}
	receipt := Receipt{Granted: now}
	for i := range st.servers {
		s := &st.servers[i]
		if !s.appliesTo(&req.Scope) {
			continue
		}
		s.spend(now, req)
		if s.owns(&req.Scope) {
			receipt.Tracked = receipt.Tracked || s.spoke
			if s.key == "" {
				receipt.Number, receipt.RefusesWith = s.sent, s.refusesWith
			}
		}
	}
	return receipt
}

// An Effect is what an answer changed.
type Effect struct {
	// Spent is what other clients seem to have spent of a quota within Span.
	Spent, Span int64
	// Changed is false if the answer left nothing that is worth storing.
	Changed bool
	// Holds means that the request keeps a place at the server until Release.
	Holds bool
	// Found means that the answer has shown the server's limit, where none was known.
	Found   bool
	Refusal Refusal

	explained bool // by a quota
}

// Observe takes in an answer.
func (st *State) Observe(now int64, a *Answer) (e Effect) {
	st.expire(now)
	host, key := st.open(now, &a.Scope)
	wide := key == nil || host.blames(a)
	e = host.observe(now, a, wide)
	if key == nil {
		return e
	}
	ofKey := *a
	ofKey.Quotas = nil
	mine := key.observe(now, &ofKey, !wide && !e.explained)
	e.Holds, e.Found = e.Holds || mine.Holds, e.Found || mine.Found
	if !wide {
		e.Refusal = mine.Refusal
	}
	return e
}

// Delay holds a scope back for at most a minute, and learns nothing from that.
func (st *State) Delay(now int64, scope *Scope, wait int64) {
	host, _ := st.open(now, scope)
	host.spoke = true
	host.hold.obey(now, &Answer{Wait: wait})
}

// Release forgets a request that has ended: it held its place until now, or was never answered.
func (st *State) Release(now int64, scope *Scope, r Receipt) {
	for i := range st.servers {
		if s := &st.servers[i]; s.spoke && s.owns(scope) && !s.flights.remove(r.Granted, answered) &&
			s.flights.find(r.Granted, scope.Route) >= 0 {
			s.observe(now, &Answer{Scope: *scope, Receipt: r, Outcome: Lost}, false)
		}
	}
}

// open returns the record of the scope's host, and that of its key if it has one.
func (st *State) open(now int64, scope *Scope) (host, key *server) {
	if scope.Key != "" {
		st.record(now, scope, scope.Key)
	}
	// Making the second record may move the first.
	host = st.record(now, scope, "")
	if scope.Key != "" {
		key = st.record(now, scope, scope.Key)
	}
	return host, key
}

func (st *State) record(now int64, scope *Scope, key string) *server {
	for i := range st.servers {
		if s := &st.servers[i]; s.key == key && s.owns(scope) {
			return s
		}
	}
	fresh := server{host: strings.Clone(scope.Host), credential: strings.Clone(scope.Credential), key: strings.Clone(key), heardAt: now}
	// What the host has shown to another credential is the first guess for this one.
	for _, s := range slices.Backward(st.servers) {
		if key == "" && s.key == "" && s.host == scope.Host && (s.limit.Known() || s.refusesWith != "") {
			fresh.spoke, fresh.limit, fresh.refusesWith = true, s.limit.Guess(), s.refusesWith
			break
		}
	}
	st.makeRoom(now, scope)
	st.servers = append(st.servers, fresh)
	return &st.servers[len(st.servers)-1]
}

// makeRoom drops a record if there are too many: the quiet one that has been
// idle longest, or else any that has. One that holds requests back is never dropped.
func (st *State) makeRoom(now int64, keep *Scope) {
	quiet, leaving := 0, -1
	order := func(a, b *server) int {
		return cmp.Or(cmp.Compare(a.holdsUntil(now), b.holdsUntil(now)), cmp.Compare(a.activeAt(), b.activeAt()))
	}
	for i := range st.servers {
		s := &st.servers[i]
		if !s.spoke {
			quiet++
		}
		if !s.owns(keep) && s.holdsUntil(now) <= now && (leaving < 0 || order(s, &st.servers[leaving]) < 0) {
			leaving = i
		}
	}
	if leaving >= 0 && (quiet >= maxQuiet || len(st.servers) >= maxServers) {
		st.servers = slices.Delete(st.servers, leaving, leaving+1)
	}
}

func (st *State) expire(now int64) {
	for i := len(st.servers) - 1; i >= 0; i-- {
		if st.servers[i].mattersUntil() <= now {
			st.servers = slices.Delete(st.servers, i, i+1)
		}
	}
}

// holdsUntil returns when the record stops holding requests back: now at the earliest, or zero if it is quiet.
func (s *server) holdsUntil(now int64) int64 {
	if !s.spoke {
		return 0
	}
	until := max(s.hold.until, now)
	for i := range s.quotas {
		if q := &s.quotas[i]; q.remaining <= 0 {
			until = max(until, q.resetAt)
		}
	}
	return until
}
