package proxy

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/httplimit"
)

func ofBody(s *item.Selector) bool { return s != nil && s.OfBody() }

// pricesBody reports whether a key or a cost comes from a request's body.
func (h *handler) pricesBody() bool {
	return ofBody(h.Pricer.By) || slices.ContainsFunc(h.Pricer.Costs, func(c item.Cost) bool { return ofBody(c.Selector) })
}

// price gives size and json selectors the body, and the others the URL.
func (h *handler) price(r *http.Request, to *url.URL, body []byte) (throttle.Request, error) {
	if h.pricesBody() && r.ContentLength != 0 && r.GetBody == nil {
		return throttle.Request{}, fmt.Errorf("a body that gives a key or a cost can have at most %s", humanize.IBytes(uint64(h.bounds.body)))
	}
	part := func(s *item.Selector) string {
		if ofBody(s) {
			return string(body)
		}
		return to.String()
	}
	request := throttle.Request{Key: h.Pricer.KeyOf(part(h.Pricer.By)), Scope: throttle.Scope{Host: httplimit.HostOf(to)}}
	for _, c := range h.Pricer.Costs {
		one := item.Pricer{Costs: []item.Cost{c}}
		costs, err := one.AppendCosts(nil, part(c.Selector))
		if err != nil {
			return request, err
		}
		request.Costs = append(request.Costs, costs...)
	}
	return request, nil
}
