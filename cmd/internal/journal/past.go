package journal

import "slices"

// past is what the journal's lines say of earlier runs.
type past struct {
	job       string
	hasJob    bool
	versionAt int64 // the offset of the version's digit
	// missing is what the file needs before its next line: a title, the end of a line that
	// a crash cut short, or lines for the waiting output of version 2.
	missing []byte
	// hasResults means that an item has got somewhere, so another job would skip work.
	hasResults bool
	oldItems   bool // versions 1 and 2 recorded some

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

func newPast() past {
	return past{finished: map[Key]bool{}, items: map[Key]*History{}, passed: map[Key]bool{}, ends: map[Key]int64{}}
}

func (h *History) last() Position {
	if len(h.Waiting) == 0 {
		return h.Position
	}
	return h.Waiting[len(h.Waiting)-1].Position
}

func (p *past) item(key Key) *History {
	if p.items[key] == nil {
		p.items[key] = &History{}
	}
	return p.items[key]
}

// apply reports whether the line is one of this version's.
func (p *past) apply(l *parsedLine) bool {
	switch l.kind {
	case job:
		p.job, p.hasJob = l.text, true
	case output:
		p.lastOutput, p.ends[l.key] = l.key, min(p.ends[l.key], l.numbers[0])
		// Steps that were not synced wait again.
		for _, s := range p.started {
			s.written = false
		}
		p.started = nil
	case step:
		p.add(l.step())
	case failed:
		p.item(l.key).Failures++
		p.add(l.step())
	case writing:
		p.start(l.key, l.numbers[0])
	case written:
		p.markWritten()
	case synced:
		p.markSynced(int(min(l.numbers[0], int64(len(p.started)))))
	case lost:
		h := p.item(l.key)
		h.Waiting = h.Waiting[:min(l.numbers[0], int64(len(h.Waiting)))]
	case dropped:
		p.item(l.key).Dropped, p.hasResults = true, true
	case passed:
		p.passed[l.key] = true
	default:
		return false
	}
	return true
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
	for len(h.Waiting) > 0 && !h.Waiting[0].hasOutput() {
		h.Position, h.Waiting = h.Waiting[0].Position, h.Waiting[1:]
	}
	if len(h.Waiting) == 0 && h.Finished() {
		delete(p.items, key)
		p.finished[key] = true
	}
}

// start notes that the item's next output is being written.
func (p *past) start(key Key, at int64) {
	waiting := p.item(key).Waiting
	i := slices.IndexFunc(waiting, func(s *Step) bool { return s.hasOutput() && !s.written })
	if i < 0 {
		return
	}
	waiting[i].at, p.started = at, append(p.started, waiting[i])
}

// markWritten notes that the step which was started last is written.
func (p *past) markWritten() {
	if len(p.started) == 0 {
		return
	}
	s := p.started[len(p.started)-1]
	s.written = true
	if size := s.places[0].Size; size > 0 {
		p.ends[p.lastOutput] = s.at + size
	}
}

// markSynced ends the first n steps that were started.
func (p *past) markSynced(n int) {
	for _, s := range p.started[:n] {
		clear(s.places[:])
		p.settle(s.Key)
	}
	p.started = p.started[n:]
}
