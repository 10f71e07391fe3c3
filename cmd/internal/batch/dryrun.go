package batch

import (
	"errors"
	"fmt"

	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/throttle/pool"
)

// A Describer is an action that can say what it would do with a prepared job,
// without secrets and fit for a terminal.
type Describer[W any] interface {
	Describe(*Job[W]) string
}

// DryRun prints what would be done for each item that is not finished.
func DryRun[W any](s Settings, action Action[W]) error {
	describer, ok := action.(Describer[W])
	if !ok {
		return errors.New("this command has no dry run")
	}
	return s.Source(func(it item.Item) error {
		c := resume[W](&s, it)
		if c.history.Finished() {
			s.Progress.Resumed.Add(1)
			return nil
		}
		t := &pool.Task[Job[W]]{Value: c.job}
		err := prepare(&s, action, t)
		if err == nil {
			err = s.Pool.Limiter.Check(t.Request)
		}
		if err != nil {
			s.Progress.Failed.Add(1)
			s.Console.Say(describe(&s, &t.Value, err))
			return nil
		}
		_, err = fmt.Fprintln(s.Console.Out, describer.Describe(&t.Value))
		return err
	})
}
