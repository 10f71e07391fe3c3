package status

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/throttle"
)

// maxListed is how many waiters, pieces of running work or limits of keys the table lists.
const maxListed = 10

// list says a sentence for each of the first members, and counts the rest.
func list[T any](t *table, members []T, say func(T)) {
	for _, member := range members[:min(len(members), maxListed)] {
		say(member)
	}
	if len(members) > maxListed {
		t.sayf("and %s more", humanize.Comma(int64(len(members)-maxListed)))
	}
}

// Limit describes a limit that was set, for a budget or for one key, in one phrase.
func Limit(l throttle.Limit) string {
	phrase, perKey := cmp.Or(l.Spec.String(), l.PerKey.String()), ""
	if !l.Spec.IsZero() && !l.PerKey.IsZero() {
		perKey = ", and " + l.PerKey.String() + " per key"
	}
	switch burst := ", in bursts of up to " + humanize.Comma(l.Burst); {
	case l.Burst > 0 && l.Spec.Unlimited:
		return phrase + perKey + burst
	case l.Burst > 0:
		return phrase + burst + perKey
	case l.Mode != throttle.Sliding:
		return phrase + perKey + ", mode " + l.Mode.String()
	}
	return phrase + perKey
}

func (t *table) limits() {
	if t.Policy.Origin == throttle.Set {
		t.sayf("set to %s", Limit(t.Policy.Limit))
	}
	if len(t.Policy.Prices) > 0 {
		t.sayf("prices: %s", strings.Join(t.Policy.Prices, " "))
	}
	list(t, t.KeyLimits, func(k throttle.KeyLimit) { t.sayf("key %s is set to %s", keyName(k.Key), Limit(k.Limit)) })
	if !t.PausedUntil.IsZero() {
		t.sayf("paused until %s", text.Clock(t.PausedUntil))
	}
}

// spending says what the keys spent, where their rows do not show all of it.
func (t *table) spending() {
	for _, k := range t.Busiest {
		if len(k.Spent) > 1 || len(k.Spent) == 1 && (len(k.Windows) == 0 || t.OneKey) {
			t.sayf("key %s spent %s in the last day", keyName(k.Key), amounts(k.Spent))
		}
		if k.Dropped > 0 {
			t.sayf("key %s has had %s dropped since its last slot", keyName(k.Key), humanize.Comma(k.Dropped))
		}
	}
}

func amounts(costs []throttle.Cost) string {
	var parts []string
	for _, c := range costs {
		if c.Unit == "" {
			parts = append(parts, text.Count(c.Amount, "slot"))
		} else {
			parts = append(parts, c.String())
		}
	}
	return strings.Join(parts, " and ")
}

// servers says what servers have asked for, and what their refusals have shown.
func (t *table) servers() {
	for _, h := range t.Hosts {
		if h.Learned != "" {
			t.sayf("%s seems to allow %s", t.hostName(h), Learned(h))
		}
		if !h.Until.IsZero() {
			t.sayf("%s: the wait ends %s", t.hostName(h), strings.TrimSuffix(t.when(h.Until)+": "+h.Reason, ": "))
		}
	}
}

// Learned returns a host's learned limit as thr set takes it.
func Learned(h throttle.HostStatus) string {
	switch spec := text.Quote(h.Learned); {
	case h.LearnedBurst > 0:
		return fmt.Sprint(spec, " --burst ", h.LearnedBurst)
	case h.LearnedMode != "":
		return spec + " --mode " + h.LearnedMode
	default:
		return spec
	}
}

func (t *table) running() {
	list(t, t.Open, func(g throttle.GrantStatus) {
		var holds []string
		if g.Place {
			holds = append(holds, "a place")
		}
		if len(g.Reserved) > 0 {
			holds = append(holds, amounts(g.Reserved))
		}
		t.sayf("running for %s: %s holds %s", text.Duration(t.At.Sub(g.Since)), cmp.Or(g.Holder, "a caller"), cmp.Or(strings.Join(holds, " and "), "nothing"))
	})
}

func (t *table) waiting() {
	list(t, t.Waiting, func(w throttle.WaiterStatus) {
		wants, held := amounts(w.Costs), cmp.Or(w.Window, text.Causes[w.HeldBy].Phrase)
		if w.Key != "" {
			wants += " of key " + keyName(w.Key)
		}
		if w.Reserve && (w.Window != "" || w.HeldBy == throttle.Server) {
			held += " less its --reserve"
		}
		t.sayf("waiting for %s: %s wants %s, and is held by %s", text.Duration(t.At.Sub(w.Since)), cmp.Or(w.Holder, "a caller"), wants, held)
	})
}
