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

// DryRun prints what would be done for each item.
func DryRun[W any](s Settings, action Action[W]) error {
	describer, ok := action.(Describer[W])
	if !ok {
		return errors.New("this command has no dry run")
	}
	return s.Source(func(it item.Item) error {
		t := &pool.Task[Job[W]]{Value: Job[W]{Item: it}}
		if err := errors.Join(it.Err, action.Prepare(t)); err != nil {
			s.Progress.Failed.Add(1)
			s.Console.Say(fmt.Sprintf("%s: %v", it.Place(), err))
			return nil
		}
		_, err := fmt.Fprintln(s.Console.Out, describer.Describe(&t.Value))
		return err
	})
}
