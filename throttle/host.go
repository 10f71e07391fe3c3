package throttle

import (
	"math"
	"slices"
)

const (
	maxHosts   = 256
	maxQuotas  = 16
	maxPending = 1024
	// serverMargin is added to a server's times, since some refuse on the dot.
	serverMargin = 50 * millisecond
	// arrivalTime is how long a request is given to reach the server's count.
	arrivalTime = 2 * second
	// answerTime is how long an answer is waited for before asking again.
	answerTime = 30 * second
	// answerPoll is how often a caller looks for answers that others got.
	answerPoll = 20 * millisecond
)

// A host is what one server has said. The empty name stands for any server.
type host struct {
	name    string
	heardAt int64
	until   int64 // nothing goes before this
	quotas  []quota
	// pending holds the grant times of requests that the quotas may not show.
	pending   []int64
	refusals  int64 // in a row
	refusedAt int64
}

type quota struct {
	name, unit       string
	limit, remaining int64
	// resetAt is when remaining stops being believed.
	resetAt int64
	// span is the stated time to reset, or else the window, or else zero.
	span   int64
	resets bool // span is a time to reset
}

func (h *host) appliesTo(name string) bool { return h.name == name || h.name == "" || name == "" }

func (h *host) mattersUntil() int64 {
	until := max(h.until, h.heardAt)
	for _, q := range h.quotas {
		until = max(until, q.resetAt)
	}
	return until + answerTime
}

func (h *host) shift(step int64) {
	h.heardAt -= step
	h.until -= step
	h.refusedAt -= step
	for i := range h.quotas {
		h.quotas[i].resetAt -= step
	}
	for i := range h.pending {
		h.pending[i] -= step
	}
}

func (h *host) pendingSince(at int64) int64 {
	i, _ := slices.BinarySearch(h.pending, at)
	return int64(len(h.pending) - i)
}

// room returns how many more such requests q allows. With none, soon says
// whether answers on their way may change that.
func (h *host) room(q *quota, now int64, req *Request, reserve Reserve) (n int64, soon bool) {
	answers := h.name != "" && h.name == req.Host
	left := q.remaining - reserve.of(q.limit)
	switch {
	case q.unit != "" && now >= q.resetAt:
		return math.MaxInt64, false
	case q.unit != "":
		return left / max(costIn(req.Costs, q.unit), 1), false
	case now < q.resetAt:
		// Requests in flight may be counted twice until they are answered.
		return left - int64(len(h.pending)), answers && left > 0 && h.pendingSince(now-arrivalTime) > 0
	case answers:
		// A quota need not be full after its reset, so one request finds out.
		return max(left, 1) - h.pendingSince(now-answerTime), true
	case q.limit <= 0:
		return math.MaxInt64, false
	}
	return max(q.limit-reserve.of(q.limit), 1) - h.pendingSince(max(q.resetAt, now-arrivalTime)), true
}

func (r *root) checkHosts(v *verdict, req *Request, reserve Reserve) {
	for i := range r.hosts {
		h := &r.hosts[i]
		if !h.appliesTo(req.Host) || h.mattersUntil() <= v.now {
			continue
		}
		held := v.hold(h.until, serverMargin, Server, nil)
		for j := range h.quotas {
			switch n, soon := h.room(&h.quotas[j], v.now, req, reserve); {
			case n > 0:
			case soon:
				held = v.hold(v.now+answerPoll, answerPoll, Server, nil)
			default:
				held = v.hold(h.quotas[j].resetAt, serverMargin, Server, nil)
			}
		}
		if held && h.name != "" && req.Host != "" {
			v.local = true
		}
	}
}

func (r *root) hostRoom(now int64, req *Request, reserve Reserve) int64 {
	room := int64(math.MaxInt64)
	for i := range r.hosts {
		if h := &r.hosts[i]; h.appliesTo(req.Host) && h.mattersUntil() > now {
			for j := range h.quotas {
				n, _ := h.room(&h.quotas[j], now, req, reserve)
				room = min(room, max(n, 0))
			}
		}
	}
	return room
}

func (r *root) expireHosts(now int64) {
	r.hosts = slices.DeleteFunc(r.hosts, func(h host) bool { return h.mattersUntil() <= now })
}

func (r *root) chargeHosts(now int64, req *Request) {
	r.expireHosts(now)
	for i := range r.hosts {
		h := &r.hosts[i]
		if !h.appliesTo(req.Host) || len(h.quotas) == 0 {
			continue
		}
		// Of a batch, or past the cap, what no answer will account for is
		// taken straight off the quota.
		var unlisted int64
		if req.Host == "" {
			unlisted = max(costIn(req.Costs, "")-1, 0)
		}
		if h.pending = append(h.pending, now); len(h.pending) > maxPending {
			h.pending = h.pending[1:]
			unlisted++
		}
		for j := range h.quotas {
			q := &h.quotas[j]
			if q.unit == "" {
				q.remaining = max(q.remaining-unlisted, 0)
			} else {
				q.remaining = max(q.remaining-costIn(req.Costs, q.unit), 0)
			}
		}
	}
}

// quotaPace returns the lowest ideal rate among the reported request quotas.
func (r *root) quotaPace(name string, now int64) pace {
	var lowest pace
	for i := range r.hosts {
		h := &r.hosts[i]
		for _, q := range h.quotas {
			if !h.appliesTo(name) || q.resetAt <= now || q.span == 0 {
				continue
			}
			left := q.remaining
			if q.unit == "" {
				left -= int64(len(h.pending))
			}
			p := pace{left, q.resetAt - now, defaultSample(max(q.limit, left), q.span), left <= 0}
			if !q.resets && q.limit > 0 {
				p.amount, p.span = q.limit, q.span
			}
			switch {
			case p.empty:
				return p
			case q.unit != "":
			case lowest.span == 0 || float64(p.amount)/float64(p.span) < float64(lowest.amount)/float64(lowest.span):
				lowest = p
			}
		}
	}
	return lowest
}
