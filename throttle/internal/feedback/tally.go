package feedback

const tick = second / 20

// A tally counts the requests of a little over the last second, by ticks.
type tally struct {
	// counts[0] is of the tick that has this number, and the rest go back from there.
	latest int64
	counts [28]int64
}

func (t *tally) add(at, n int64) {
	if ahead := min(at/tick-t.latest, int64(len(t.counts))); ahead > 0 {
		copy(t.counts[ahead:], t.counts[:])
		clear(t.counts[:ahead])
		t.latest = at / tick
	}
	if age := t.latest - at/tick; age < int64(len(t.counts)) {
		t.counts[age] += n
	}
}

// secondTo returns the count of the second that ends at a time, when the tally ends there too.
func (t *tally) secondTo(at int64) (n float64) {
	for age, count := range t.counts {
		start := (t.latest - int64(age)) * tick
		if start <= at {
			n += float64(count) * min(max(float64(start+tick-(at-second))/float64(tick), 0), 1)
		}
	}
	return n
}
