package journal

import "maps"

// maxOutOfOrder is how many digests may be passed over before the input counts as shuffled.
const maxOutOfOrder = 4096

// finished is the multiset of finished items. A rerun mostly meets them in the
// journal's order, which spares it a large table and that table's cache misses.
type finished struct {
	inOrder    []Digest
	passedOver map[Digest]int32
}

func newFinished(expected int64) finished {
	return finished{inOrder: make([]Digest, 0, expected), passedOver: map[Digest]int32{}}
}

func (f *finished) add(d Digest) { f.inOrder = append(f.inOrder, d) }

// take removes one occurrence, and reports whether there was one.
func (f *finished) take(d Digest) bool {
	if n := f.passedOver[d]; n > 0 {
		if f.passedOver[d] = n - 1; n == 1 {
			delete(f.passedOver, d)
		}
		return true
	}
	for len(f.inOrder) > 0 {
		next := f.inOrder[0]
		if f.inOrder = f.inOrder[1:]; next == d {
			return true
		}
		if f.passedOver[next]++; len(f.passedOver) > maxOutOfOrder {
			f.passOverAll()
			return f.take(d)
		}
	}
	return false
}

// passOverAll sizes the table once, so that it is not rehashed as it grows.
func (f *finished) passOverAll() {
	all := make(map[Digest]int32, len(f.passedOver)+len(f.inOrder))
	maps.Copy(all, f.passedOver)
	for _, d := range f.inOrder {
		all[d]++
	}
	*f = finished{passedOver: all}
}
