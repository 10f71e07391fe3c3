package batch

import (
	"fmt"

	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/cmd/internal/journal"
	"github.com/thr/thr/throttle/pool"
)

// DryRun prints what would be done for each item that is not finished.
func DryRun[W any](s Settings, action Action[W]) (err error) {
	m := newMatcher[W](&s, nil)
	if s.Resume != "" {
		m.journal, err = journal.Read(s.Resume)
		if err == nil && !s.ResumeAnyway {
			err = m.journal.CheckJob(s.Job)
		}
		if err != nil {
			return err
		}
	}
	return s.Source(func(it item.Item) error {
		r := m.resume(it)
		if r.history.Finished() || r.history.Dropped {
			return nil
		}
		t := &pool.Task[Job[W]]{Value: r.job}
		err := prepare(&s, action, t)
		if err == nil {
			err = s.Pool.Limiter.Check(t.Request)
		}
		if err != nil {
			s.Progress.Failed.Add(1)
			s.Console.Say(describe(&s, &t.Value, err))
			return nil
		}
		_, err = fmt.Fprintln(s.Console.Out, action.Describe(&t.Value))
		return err
	})
}
