package pool

// A host counts the running tasks of one Request.Scope.Host, whatever their lanes.
type host[T any] struct {
	running int
	gated   []*lane[T]
}

// gatedLocked puts the task's lane to sleep if the Gate says so.
func (p *Pool[T]) gatedLocked(t *Task[T], now int64) bool {
	h, running := p.hosts[t.Request.Scope.Host], 0
	if h != nil {
		running = h.running
	}
	wait := p.config.Gate(t, running)
	if wait <= 0 {
		return false
	}
	if p.sleepLaneLocked(t.lane, now+int64(wait), true); h != nil {
		h.gated = append(h.gated, t.lane)
	}
	return true
}

func (p *Pool[T]) enterHostLocked(name string) {
	if p.hosts[name] == nil {
		p.hosts[name] = &host[T]{}
	}
	p.hosts[name].running++
}

func (p *Pool[T]) leaveHostLocked(name string) {
	h := p.hosts[name]
	if h == nil {
		return
	}
	for _, l := range h.gated {
		if l.soft {
			p.rouseLocked(l)
		}
	}
	h.gated = nil
	if h.running--; h.running == 0 {
		delete(p.hosts, name)
	}
}
