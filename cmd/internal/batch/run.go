package batch

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/thr/thr/cmd/internal/spool"
	"github.com/thr/thr/throttle/pool"
)

// quietInput is how long a run that has stopped goes on counting its input.
const quietInput = 300 * time.Millisecond

// ballast is how much garbage may gather beyond the collector's own allowance. Without it
// the collector runs so often that urls falls below three quarters of curl's speed.
const ballast = 16 << 20

type run[W any] struct {
	account
	action    Action[W]
	pool      *pool.Pool[Job[W]]
	submitted atomic.Int64
	lead      lead
	unheld    atomic.Int64 // the items since the last result whose output could not be held
	fatal     atomic.Pointer[error]
	// These are for the reader of the input alone.
	hosts  map[string]*host
	queued int64
}

// Run does the items. When ctx ends, running ones finish and the rest are left.
// unread means that the input was not read to its end. The counts are in the Progress.
func Run[W any](ctx context.Context, s Settings, action Action[W]) (unread bool, err error) {
	r := &run[W]{action: action, hosts: map[string]*host{}}
	r.account = account{Settings: s, abort: r.stop, ahead: make(chan struct{}, maxAhead), early: map[int64][]entry{}}
	sink := &spool.Sink{}
	sink.Stdout, sink.Stderr = s.Console.Writers(s.ShowProgress)
	if info, err := s.Console.Out.Stat(); err == nil && info.Mode().IsRegular() {
		sink.File = s.Console.Out
	}
	r.journal.Sink = sink
	if s.Resume != "" {
		err = r.openJournal(ctx)
	}
	if err != nil {
		return true, errors.Join(err, r.journal.Close())
	}
	unread, err = r.work(ctx)
	return unread, cmp.Or(err, r.journal.Close())
}

func (r *run[W]) openJournal(ctx context.Context) error {
	if deadline := r.Pool.DeadlineFrom(time.Now()); !deadline.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline)
		defer cancel()
	}
	err := r.journal.Open(ctx, r.Resume, func() { r.Console.Note("waiting for the run that has journal " + r.Resume) })
	if err == nil && !r.ResumeAnyway {
		err = cmp.Or(r.journal.CheckJob(r.Job), r.journal.CheckOutput())
	}
	if err != nil {
		return err
	}
	return r.journal.Begin(r.Job)
}

func (r *run[W]) work(ctx context.Context) (unread bool, err error) {
	defer runtime.KeepAlive(make([]byte, ballast)) // it is never touched, so it takes no memory itself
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
	if !unread && err == nil {
		for _, step := range r.journal.Untaken() {
			r.put(noTurn, entry{step: step})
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
	left, err := r.pool.Forecast(max(r.Progress.Total.Load()-r.submitted.Load(), 0))
	return left, err == nil
}
