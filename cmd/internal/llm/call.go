package llm

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/throttle"
)

const (
	// defaultMaximum is the output that is reserved for a request which states no maximum.
	defaultMaximum = 4096
	// thinkingRate is the tokens a second that a model may be billing while it shows nothing.
	thinkingRate = 500
	// statusOverloaded is Anthropic's 503.
	statusOverloaded = 529
)

// A Call is one attempt at a POST. It is for one goroutine at a time.
type Call struct {
	tariff
	meter   *Meter
	shape   *shape // nil if it is unknown
	request gjson.Result
	model   string
	price   price

	// counts and total are the latest that were reported.
	counts usage
	total  int64
	// hasOutput means that usage came with the output or after it, and ended that no more will come.
	hasOutput, ended bool
	// isError means that the answer is an error, whatever its status.
	isError bool
	// shown estimates the tokens of the answer's text.
	shown int64
	// silence is the longest time for which the server sent nothing, and heard when it last did.
	silence time.Duration
	heard   time.Time
}

func (m *Meter) newCall(t tariff, path, body string) (c *Call, err error) {
	request := gjson.Parse(body)
	if !request.IsObject() {
		return nil, fmt.Errorf("cannot tell what a POST to %s costs, since its body is not a JSON object", text.Brief(path))
	}
	s, model := shapeOf(path)
	c = &Call{tariff: t, meter: m, shape: s, request: request, model: cmp.Or(model, request.Get("model").Str), heard: time.Now()}
	if t.money != "" {
		c.price, err = priceOf(c.model, t.prices)
	}
	return c, err
}

// most returns the tokens to reserve.
func (c *Call) most() (u usage) {
	kind := plainInput
	if strings.Contains(c.request.Raw, `"cache_control"`) {
		kind = cacheWrite
	}
	u[kind] = estimate(c.request.Raw)
	if s := c.shape; s.maximum != "" {
		u[output] = cmp.Or(sum(c.request, s.maximum), defaultMaximum) * max(sum(c.request, s.copies), 1)
	}
	return u
}

// Watch returns the call for a request that is about to be sent, or nil if it is not metered.
func (m *Meter) Watch(req *http.Request) *Call {
	if req.Method != http.MethodPost {
		return nil
	}
	t, err := m.tariff()
	if err != nil || len(t.units) == 0 {
		return nil
	}
	if req.GetBody == nil || !Knows(req.URL.Path) {
		return &Call{tariff: t}
	}
	// The body is held in memory, so reading it cannot fail.
	var body strings.Builder
	held, _ := req.GetBody()
	_, _ = io.Copy(&body, held)
	c, err := m.newCall(t, req.URL.Path, body.String())
	if err != nil {
		return nil // its price was withdrawn while it waited, so its reservation stands
	}
	return c
}

// Read takes in a whole JSON answer, or one event of a stream.
func (c *Call) Read(value string, isEvent bool) {
	s := c.shape
	if s == nil {
		return
	}
	c.isError = !isEvent && gjson.Get(value, "error").IsObject()
	c.silence, c.heard = max(c.silence, time.Since(c.heard)), time.Now()
	texts := s.text
	if isEvent {
		texts = s.delta
	}
	// Gemini can also stream one array.
	for _, part := range gjson.Parse(value).Array() {
		c.count(find(part, s.opening))
		if closing := find(part, s.usage); len(closing) > 0 {
			c.count(closing)
			c.hasOutput, c.ended = true, !isEvent || part.Get("type").Str == "response.completed"
		}
		for _, piece := range find(part, texts) {
			c.shown += estimate(piece.Raw)
		}
	}
}

// count keeps the numbers of a usage. They are running totals, and an event may leave some out.
func (c *Call) count(usages []gjson.Result) {
	for _, u := range usages {
		for kind, paths := range c.shape.counts {
			c.counts[kind] = cmp.Or(sum(u, paths), c.counts[kind])
		}
		c.total = cmp.Or(sum(u, c.shape.total), c.total)
	}
}

// End returns the call's real costs, and adds them to the meter's account.
// status is 0 if no response came. whole means that it was read to its end.
func (c *Call) End(status int, whole bool) []throttle.Cost {
	answered := 200 <= status && status < 300
	switch {
	case 300 <= status && status < 500, status == http.StatusServiceUnavailable, status == statusOverloaded, answered && c.isError && !c.hasOutput:
		return c.costs(usage{}) // it was not carried out
	case c.shape == nil:
		return nil // its --cost stands
	}
	u := c.reported()
	finished := answered && (whole || c.ended)
	estimated := !finished || !c.hasOutput || u.input() == 0
	if estimated {
		u = c.estimated(u, finished && c.shown > 0 && len(find(c.request, c.shape.unseen)) == 0)
	}
	c.record(u, estimated)
	return c.costs(u)
}

func (c *Call) reported() usage {
	u := c.counts
	if !c.shape.cacheApart {
		u[plainInput] = max(u[plainInput]-u[cacheRead]-u[cacheWrite], 0)
	}
	u[output] = max(u[output], c.total-u.input())
	return u
}

// estimated fills in what was not reported. allShown means that the answer's text is all the output that is billed.
func (c *Call) estimated(u usage, allShown bool) usage {
	most := c.most()
	// A server may go on writing after its client has left, so then the reservation stands.
	written := max(most[output], c.shown)
	if allShown {
		written = c.shown + int64(thinkingRate*c.silence.Seconds())
	}
	if sum(c.request, c.shape.maximum) > 0 {
		written = min(written, most[output])
	}
	written = max(written, u[output])
	if u.input() == 0 {
		u = most
	}
	u[output] = written
	return u
}

// costs returns what the tokens cost in each metered unit.
func (c *Call) costs(u usage) (costs []throttle.Cost) {
	for _, unit := range c.units {
		cost := throttle.Cost{Unit: unit}
		if count := tokenUnits[unit]; count != nil {
			cost.Amount = count(u)
		} else if u != (usage{}) {
			cost = c.price.of(u, unit)
		}
		costs = append(costs, cost)
	}
	return costs
}
