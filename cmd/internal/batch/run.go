package batch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/thr/thr/cmd/internal/journal"
	"github.com/thr/thr/cmd/internal/spool"
	"github.com/thr/thr/throttle/pool"
)

// quietInput is how long a run that has stopped goes on counting its input.
const quietInput = 300 * time.Millisecond

type run[W any] struct {
	account
	action Action[W]
	pool   *pool.Pool[Job[W]]
	spool  *spool.Spool
	fed    atomic.Int64
	unheld atomic.Int64 // the items since the last result whose output could not be held
	fatal  atomic.Pointer[error]
}

// Run does the items. When ctx ends, running ones finish and the rest are left.
// unread means that the input was not read to its end. The counts are in the Progress.
func Run[W any](ctx context.Context, s Settings, action Action[W]) (unread bool, err error) {
	r := &run[W]{action: action, spool: &spool.Spool{}}
	r.account = account{Settings: s, sink: &spool.Sink{}, abort: r.stop, early: map[int64][]entry{}}
	r.moved.L = &r.mu
	r.sink.Stdout, r.sink.Stderr = s.Console.Writers(s.ShowProgress)
	info, err := s.Console.Out.Stat()
	if err == nil && info.Mode().IsRegular() {
		r.sink.File = s.Console.Out
	}
	if s.Resume == "" {
		return r.work(ctx)
	}
	r.journal, err = r.openJournal(ctx)
	if err != nil {
		return true, err
	}
	r.spool = &r.journal.Spool
	if !s.ResumeAnyway {
		err = cmp.Or(r.journal.CheckJob(s.Job), r.journal.CheckOutput(r.sink))
	}
	if err == nil {
		err = r.journal.Begin(s.Job, r.sink)
	}
	if err != nil {
		return true, errors.Join(err, r.journal.Close())
	}
	unread, err = r.work(ctx)
	return unread, cmp.Or(err, r.journal.Close())
}

func (r *run[W]) openJournal(ctx context.Context) (*journal.Journal, error) {
	if deadline := r.Pool.DeadlineFrom(time.Now()); !deadline.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline)
		defer cancel()
	}
	return journal.Open(ctx, r.Resume, func() { r.Console.Note(fmt.Sprint("waiting for the run that has journal ", r.Resume)) })
}

func (r *run[W]) work(ctx context.Context) (unread bool, err error) {
	config := pool.Config[Job[W]]{Settings: r.Pool, Run: r.attempt, NotRun: r.notRun}
	r.action.Configure(&config)
	r.pool = pool.New(ctx, config)
	defer r.Progress.Report(r.Console, r.ShowProgress, r.Progress.Line(r.forecast))()

	r.Progress.Total.Store(r.Count)
	fed := make(chan error, 1)
	go func() { fed <- r.feed() }()
	select {
	case err = <-fed:
	case <-r.pool.Stopping():
		// A stream that has gone quiet is not waited for.
		select {
		case err = <-fed:
		case <-time.After(quietInput):
			unread = true
		}
	}
	if errors.Is(err, errEndless) {
		unread, err = true, nil
	}
	poolErr := r.pool.Wait()
	if r.journal != nil && !unread && err == nil {
		for _, step := range r.journal.Untaken() {
			r.writeNow(entry{step: step})
		}
	}
	r.close()
	if fatal := r.fatal.Load(); fatal != nil && !errors.Is(poolErr, *fatal) {
		poolErr = errors.Join(*fatal, poolErr)
	}
	return unread, errors.Join(poolErr, err)
}

// stop starts nothing more, and keeps the first reason.
func (r *run[W]) stop(err error) {
	if err != nil {
		r.fatal.CompareAndSwap(nil, &err)
	}
	r.pool.Stop()
	if r.Aborted != nil {
		r.Aborted(err)
	}
}

func (r *run[W]) forecast() (time.Duration, bool) {
	left, err := r.pool.Forecast(max(r.Progress.Total.Load()-r.fed.Load(), 0))
	return left, err == nil
}
