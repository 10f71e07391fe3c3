package ledger

import (
	"encoding/binary"
	"math"
	"strings"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle/internal/meter"
	"github.com/thr/thr/throttle/internal/wire"
)

// fieldsV1 reads a root of version 1, which has its fields in a fixed order.
func (r *root) fieldsV1(w *wire.Wire) {
	w.Ints(&r.generation, &r.revision, &r.pausedUntil, &r.lostAt, &r.keep)
	var text, total, own, keyOwn string
	w.Text(&text, &total, &own, &keyOwn)
	mode := Mode(w.Small(0, int(Fixed)))
	w.Flag(new(bool))
	r.scale.fields(w)
	r.rules.fields(w)
	r.keyRules.fields(w)
	w.Ints(&r.last)
	r.gauge.fields(w)
	r.counters.Fields(w, r.rules.rules)
	r.liveKeys.fields(w)
	// Tickets lapse in two seconds, and their waiters cannot read version 2.
	for range w.Small(0, math.MaxUint16) {
		w.Ints(new(int64), new(int64), new(int64))
		w.Bytes(nil)
		for range w.Small(0, math.MaxUint16) {
			w.Bytes(nil)
			w.Ints(new(int64))
		}
	}
	r.servers.Fields(w)

	// Version 1 kept the last caller's spec. The limit now holds every window on record.
	typed, _ := spec.Parse(text)
	for _, perKey := range [...]bool{false, true} {
		for _, rule := range r.listingOf(perKey).rules {
			window := rule.Window
			for _, as := range typed.Windows {
				if as.String() == window.String() && strings.Contains(own+keyOwn, string(binary.LittleEndian.AppendUint64(nil, rule.ID))) {
					window.Written = as.Written
				}
			}
			r.limit = r.limit.remembering([]term{{Rule: meter.NewRule(window, rule.Kind, 0, 0), perKey: perKey}}, mode)
		}
	}
	if text != "" {
		r.limit.mode = mode
		r.limit = r.limit.remembering(nil, mode)
	}
}

func (k *key) fieldsV1(w *wire.Wire) {
	w.Ints(&k.generation, &k.liveUntil)
	w.Text(&k.label)
	w.Ints(&k.last)
	k.gauge.fields(w)
	k.counters.Fields(w, k.allRules())
}
