package throttle

import "context"

// TakeEach is Take for several requests, in order, and appends the decisions to
// into. It stops after the first refusal, and may stop sooner. With an error
// come the decisions that were made before it.
func (l *Limiter) TakeEach(ctx context.Context, reqs []Request, into []Decision) ([]Decision, error) {
	return each(ctx, reqs, into, l.Take)
}

// PeekEach is TakeEach without the spending.
func (l *Limiter) PeekEach(ctx context.Context, reqs []Request, into []Decision) ([]Decision, error) {
	return each(ctx, reqs, into, l.Peek)
}

func each(ctx context.Context, reqs []Request, into []Decision, ask func(context.Context, Request) (Decision, error)) ([]Decision, error) {
	for _, req := range reqs {
		d, err := ask(ctx, req)
		if err != nil {
			return into, err
		}
		if into = append(into, d); !d.Allowed {
			break
		}
	}
	return into, nil
}
