package journal

import (
	"slices"
	"strings"
)

// past is what the journal's lines say of earlier runs.
type past struct {
	// HasOldItems means that versions 1 and 2 recorded items, which go by their text.
	HasOldItems bool
	// Version 2 told equal items apart by an ID. byID has the last step of each.
	byID        map[uint64]*Step
	occurrences Counter

	job             *string // nil before version 3
	size, versionAt int64   // of the file, and the offset of its version's digit
	// missing is what the file needs before its next line: a title, the end of a line that
	// a crash cut short, or lines for the waiting output of version 2.
	missing string
	// hasResults means that an item has got somewhere, so another job would skip work.
	hasResults bool

	finished map[Key]bool // the items that are done and written, which are most
	// items holds the others. Until Take, Position is where an item's Waiting starts.
	items  map[Key]*History
	passed map[Key]bool // hosts
	// ends says how far each output file has been written.
	ends       map[Key]int64
	lastOutput Key
	// started holds the steps that the last run began to write and did not sync, in order.
	started []*Step
}

func (p *past) item(key Key) *History {
	if p.items[key] == nil {
		p.items[key] = &History{}
	}
	return p.items[key]
}

// replay applies lines, and ignores any that are incomplete.
func (p *past) replay(lines string) {
	for text := range strings.Lines(lines) {
		if l, ok := parse(strings.TrimSpace(text)); ok {
			p.apply(&l)
		}
	}
}

func (p *past) apply(l *parsedLine) {
	n := l.numbers[0]
	switch l.kind {
	case job:
		p.job = new(l.text)
	case output:
		p.lastOutput, p.ends[l.key] = l.key, min(p.ends[l.key], n)
		// Steps that were not synced wait again.
		for _, s := range p.started {
			s.written = false
		}
		p.started = nil
	case failed:
		p.item(l.key).Failures++
		fallthrough
	case step:
		p.add(l.step())
	case writing:
		waiting := p.item(l.key).Waiting
		if i := slices.IndexFunc(waiting, func(s *Step) bool { return !s.Empty() && !s.written }); i >= 0 {
			waiting[i].at, p.started = n, append(p.started, waiting[i])
		}
	case written:
		p.markWritten()
	case synced:
		for ; n > 0 && len(p.started) > 0; n-- {
			p.started[0].Close()
			p.settle(p.started[0].Key)
			p.started = p.started[1:]
		}
	case lost:
		for h := p.item(l.key); int64(len(h.Waiting)) > n; {
			h.Waiting[n].Close()
			h.Waiting = slices.Delete(h.Waiting, int(n), int(n+1))
		}
	case dropped:
		p.item(l.key).Dropped, p.hasResults = true, true
	case passed:
		p.passed[l.key] = true
	default:
		p.applyOld(l)
	}
}

func (p *past) add(s *Step) {
	p.hasResults = p.hasResults || s.Key != Key{} && s.Position != Position{}
	h := p.item(s.Key)
	h.Waiting = append(h.Waiting, s)
	p.settle(s.Key)
}

// settle moves an item past the steps that have nothing left to write.
func (p *past) settle(key Key) {
	h := p.item(key)
	for len(h.Waiting) > 0 && h.Waiting[0].Empty() {
		h.Position, h.Waiting = h.Waiting[0].Position, h.Waiting[1:]
	}
	if len(h.Waiting) == 0 && h.Finished() {
		delete(p.items, key)
		p.finished[key] = true
	}
}

// markWritten notes that the step which was started last is written.
func (p *past) markWritten() {
	if len(p.started) == 0 {
		return
	}
	s := p.started[len(p.started)-1]
	s.written = true
	if size := s.Stdout.Size(); size > 0 {
		p.ends[p.lastOutput] = s.at + size
	}
}
