package learn

// places is how many requests a server is found to take at once. Such a server
// refuses those that go in a larger crowd, and no others.
type places struct {
	// limit is zero if there is none.
	limit int64
	// With no limit, suspected is how many ran at the last block, and wider counts the passes since in a larger crowd.
	// repeats counts the blocks before that at which as many ran.
	suspected, wider, repeats int64
	// progress counts the passes with every place taken. After calm of them, one more place is tried.
	progress, calm int64
	changedAt      int64
}

// allowed returns how many may run.
func (p *places) allowed() int64 {
	if p.progress >= p.calm {
		return p.limit + 1
	}
	return p.limit
}

// explain takes in a block that came after so many passes, and reports whether a limit on places accounts for it.
// A few passes may seem to be in a larger crowd, since a request holds no place on its way back.
func (p *places) explain(b *block, passes, now int64) bool {
	switch {
	case p.limit > 0 && b.places >= p.limit:
		p.calm = min(waitGrowth*p.calm, longestCalm)
	case b.places == 0 || b.places != p.suspected || p.wider*farOff > passes:
		*p = places{suspected: b.places}
		return false
	case p.repeats == 0 && p.wider > 0:
		p.repeats, p.wider = 1, 0 // twice may be chance
		return false
	default:
		p.limit, p.calm = b.places, enough
	}
	p.progress, p.changedAt = 0, now
	return true
}

// Crowded reports whether a request went in a larger crowd than the server seems to take.
func (l *Limit) Crowded(crowd int64) bool {
	p := &l.places
	if p.limit > 0 {
		return crowd > p.limit
	}
	return p.suspected > 0 && p.wider == 0 && crowd > p.suspected
}

func (p *places) passed(at, crowd int64) {
	switch {
	case p.limit == 0 && crowd > p.suspected:
		p.wider++
	case p.limit > 0 && at >= p.changedAt && crowd >= p.allowed():
		p.progress++
		if p.progress >= p.calm+enough {
			p.limit, p.progress, p.calm = p.limit+1, enough, enough
		}
	}
}
