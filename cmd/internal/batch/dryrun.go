package batch

import "fmt"

// DryRun prints what would be done for each item that is not finished.
func DryRun[W any](s Settings, action Action[W]) (err error) {
	r := &run[W]{account: account{Settings: s}, action: action}
	if s.Resume != "" {
		err = r.journal.Read(s.Resume)
	}
	if err == nil && !s.ResumeAnyway {
		err = r.journal.CheckJob(s.Job)
	}
	if err != nil {
		return err
	}
	return r.readInput(func([]byte) error { return nil }, func(next resumed[W]) error {
		if next.Finished() || next.Dropped {
			return nil
		}
		t := next.task
		err := r.prepare(t)
		if err == nil {
			err = s.Pool.Limiter.Check(t.Request)
		}
		if err != nil {
			r.put(noTurn, entry{failure: r.describe(&t.Value, err)})
			return nil
		}
		_, err = fmt.Fprintln(s.Console.Out, action.Describe(&t.Value))
		return err
	})
}
