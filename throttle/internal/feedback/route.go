package feedback

import "slices"

const (
	maxQuotas = 32
	maxRoutes = 64
	// maxNamesakes bounds the quotas that differ only in their limits.
	maxNamesakes = 2
	// maxSurprises is how many unknown routes may be refused by one quota
	// before the rest are taken to draw on it too.
	maxSurprises = 2
)

// A route is known to draw on some of the server's routed quotas. Every route
// draws on those that are not routed.
type route struct {
	id int64
	// quotas has a bit for each, by its index.
	quotas int64
}

func (s *server) routeOf(id int64) int {
	return slices.IndexFunc(s.routes, func(r route) bool { return r.id == id })
}

// draws reports whether a route is known to draw on the quota at index i. A
// request that names no route draws on all.
func (s *server) draws(id int64, i int) bool {
	if id == 0 || !s.quotas[i].routed || s.host == "" {
		return true
	}
	r := s.routeOf(id)
	return r >= 0 && s.routes[r].quotas&(1<<i) != 0
}

// flying counts the requests from since on that the quota at index i may not show.
func (s *server) flying(i int, since int64) (n int64) {
	for j := len(s.flights) - 1; j >= 0 && s.flights[j].at >= since; j-- {
		if f := &s.flights[j]; f.stage != answered && s.draws(f.route, i) {
			n++
		}
	}
	return n
}

func (s *server) checkQuotas(v *Verdict, req *Request, own bool) {
	id, answers := req.Scope.Route, own && (req.Open || s.host != "")
	unknown, low := false, false
	for i := range s.quotas {
		q := &s.quotas[i]
		if v.now >= q.mattersUntil() {
			continue
		}
		draws := s.draws(id, i)
		if !draws && s.routeOf(id) < 0 {
			unknown, low = true, low || q.level(v.now) < float64(len(s.flights)+1)
			draws = q.surprises >= maxSurprises
		}
		if due := v.Due; draws {
			q.check(v, req, answers, func(since int64) int64 { return s.flying(i, since) })
			if v.Due > due {
				v.Routed = q.routed && id != 0 && v.Due-v.Slack > v.now
			}
		}
	}
	if unknown {
		// It goes alone on its route, or among all unknown routes if a quota is low.
		v.Room = min(v.Room, 1)
		for _, f := range s.flights {
			if f.stage == awaited && v.now-f.at < arrivalTime && (f.route == id || low && s.routeOf(f.route) < 0) {
				v.admit(0)
			}
		}
	}
}

func (s *server) spendQuotas(now int64, req *Request, route int64) {
	for i := range s.quotas {
		if s.draws(route, i) {
			s.quotas[i].spend(now, req)
		}
	}
}

// observeQuotas takes in an answer's reports. It returns the most that a quota
// of requests fell, and whether an empty quota explains a refusal.
func (s *server) observeQuotas(now int64, a *Answer, f flight) (fell int64, explained bool) {
	if len(a.Quotas) > 0 {
		// What was sent well before this request is in its figures.
		s.flights = slices.DeleteFunc(s.flights, func(other flight) bool {
			return other.at < f.at-arrivalTime && (other.stage == unreported || other.stage == foreign)
		})
	}
	var reported int64
	for j := range a.Quotas {
		if i := s.quotaFor(now, &a.Quotas[j]); i >= 0 {
			reported |= 1 << i
		}
	}
	for i := range s.quotas {
		if q := &s.quotas[i]; reported&(1<<i) == 0 && s.draws(f.route, i) {
			if j := slices.IndexFunc(a.Quotas, func(shown Quota) bool { return shown.Name == q.name }); j >= 0 && a.Outcome == Passed {
				// It was drawn on too, but has at least as much left as its namesake.
				q.owed -= max(float64(a.Quotas[j].Remaining-s.flying(i, 0))-q.level(now), 0)
			} else {
				q.owed = max(q.owed-q.usual(), 0)
			}
			if (f.at >= q.resetAt || f.at == q.testedAt) && a.Outcome == Passed && f.stage == awaited {
				q.resetAt, q.until = 1, 0 // the server no longer reports it
			}
		}
	}
	unknown := s.routeOf(f.route) < 0
	if a.Outcome == Passed || reported != 0 {
		s.noteRoute(f.route, reported)
	}
	for j := range a.Quotas {
		report := &a.Quotas[j]
		i := s.quotaOf(report)
		if i < 0 {
			continue
		}
		q := &s.quotas[i]
		fell = max(fell, q.update(now, report, f, s.flying(i, f.at-arrivalTime), f.at >= s.heardAt))
		q.testAfter = a.longestWait()
		if a.Wait > 0 && report.Remaining <= 0 {
			q.obey(now, a.Wait)
		}
		switch {
		case q.bucket.kind == rapid:
		case !a.Outcome.refused():
			passed := f
			passed.number -= s.missed
			tooSoon := q.window.observe(report, passed, s.flying(i, f.at-margin)-s.flying(i, f.at+1))
			q.window.pace(q, f.at)
			q.trusted = !tooSoon
			if tooSoon {
				q.bucket = bucket{kind: rapid}
			}
			if f.at >= q.until {
				q.refusals, q.surprises = 0, 0
			}
		case a.Outcome == Limited && q.empty(report):
			explained = explained || (q.trusted || q.routed) && !q.misleads()
			q.refused(now, f, a.Wait)
			if unknown {
				q.surprises++
			}
		}
	}
	return fell, explained
}

// quotaOf returns the index of a report's quota, or -1. Some servers show
// whichever of several limits is nearest, under one name.
func (s *server) quotaOf(report *Quota) int {
	return slices.IndexFunc(s.quotas, func(q quota) bool { return q.name == report.Name && q.limit == report.Limit })
}

// quotaFor returns the index of a report's quota, or -1 if there is no room for it.
func (s *server) quotaFor(now int64, report *Quota) int {
	i := s.quotaOf(report)
	if i >= 0 {
		return i
	}
	fresh := quota{name: report.Name, unit: report.Unit, limit: report.Limit, routed: report.Routed, resetAt: now}
	namesakes := 0
	for j := range s.quotas {
		if q := &s.quotas[j]; q.name == report.Name {
			namesakes++
			if i < 0 || q.at < s.quotas[i].at {
				i = j
			}
		}
	}
	if namesakes < maxNamesakes {
		i = slices.IndexFunc(s.quotas, func(q quota) bool { return q.mattersUntil() <= now })
	}
	if i >= 0 {
		s.quotas[i] = fresh
		s.routes = slices.DeleteFunc(s.routes, func(r route) bool { return r.quotas&(1<<i) != 0 })
	} else if len(s.quotas) < maxQuotas {
		i, s.quotas = len(s.quotas), append(s.quotas, fresh)
	}
	return i
}

func (s *server) noteRoute(id, quotas int64) {
	if id == 0 || !slices.ContainsFunc(s.quotas, func(q quota) bool { return q.routed }) {
		return
	}
	if r := s.routeOf(id); r < 0 {
		s.routes = append(s.routes[max(len(s.routes)+1-maxRoutes, 0):], route{id, quotas})
	} else if quotas != 0 {
		s.routes[r].quotas = quotas
	}
}
