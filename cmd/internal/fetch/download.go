package fetch

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/thr/thr/cmd/internal/batch"
	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/throttle/httplimit"
)

const (
	// maxHeld bounds the bodies that are in memory for --pick and --next, each and
	// in total. A body waits on the disk until there is room.
	maxHeld = item.MaxSize
	// smallBody is the longest body that is searched for an error. If the disk has no
	// room for one so small, the fault is not the item's.
	smallBody = 1 << 20
)

// A trackedBody is a body that notes how its reading went, which tells a failure of the
// network from one of the disk.
type trackedBody struct {
	body io.Reader
	size int64
	err  error
}

func (s *trackedBody) Read(p []byte) (n int, err error) {
	n, err = s.body.Read(p)
	s.size += int64(n)
	if err != nil && !errors.Is(err, io.EOF) {
		s.err = fmt.Errorf("read body: %w", err)
	}
	return n, err
}

// download keeps the body of a response that counts as done, and says what follows if it cannot.
func (f *Fetcher) download(job *batch.Job[Work], r *reply, req *http.Request, body io.Reader) (outcome batch.Outcome) {
	prog, from := job.Work.progress, &trackedBody{body: body}
	unusable, unwritten := f.storeBody(job, r, from)
	switch {
	case from.err != nil:
		outcome.Failure = from.err
		if f.Transport.SafeToRepeat(req) {
			outcome.After, outcome.Again = prog.call.Retries.AfterFailure()
		}
	case unusable != nil:
		outcome.Failure = f.explain(unusable, httplimit.Reason(r.errorBody, req), r, req)
	case unwritten == nil:
	case !prog.lackedRoom && f.Transport.SafeToRepeat(req):
		// Another item's body may have filled the disk, and will soon be gone. The worker
		// sleeps, so that it spends no further items on a disk that stays full.
		time.Sleep(time.Second)
		prog.lackedRoom, outcome.Failure, outcome.Again = true, unwritten, true
	case from.size < smallBody:
		outcome.Fatal = unwritten
	default:
		outcome.Failure = unwritten
	}
	return outcome
}

func (f *Fetcher) readsPages() bool { return f.Picks != nil || f.Next != nil }

// storeBody reads the whole body, so that a broken one never reaches the output. unusable
// is a fault of its content, and unwritten a failure to store it.
func (f *Fetcher) storeBody(job *batch.Job[Work], r *reply, body io.Reader) (unusable, unwritten error) {
	// Only a 2xx holds a page. Another status that counts as done ends the item.
	isPage := r.status < http.StatusMultipleChoices
	switch {
	case f.folder != nil && r.status == http.StatusNotModified:
		if _, err := os.Stat(f.folder.pathOf(job)); err == nil {
			r.file = f.folder.pathOf(job)
		}
		return nil, nil
	case f.Picks != nil && !isPage:
		return nil, nil
	case f.folder != nil && !f.readsPages():
		return nil, f.save(job, r, body)
	case f.readsPages() && isPage:
		body = io.LimitReader(body, maxHeld+1)
	}
	r.body = job.NewBuffer()
	size, err := r.body.ReadFrom(body)
	if err != nil {
		return nil, err
	}
	if isPage && (f.readsPages() || size <= smallBody) {
		if err := f.examine(job.Work.progress, r, size); err != nil {
			return err, nil
		}
	}
	if f.Picks != nil {
		r.body.Close()
		r.body = nil
		if f.folder != nil || !f.JSON && !f.CSV {
			r.body = job.NewBuffer()
			if _, err := r.body.Write(asLines(f.joinPicks(r.picks))); err != nil {
				return nil, err
			}
		}
	}
	if f.folder != nil {
		return nil, f.save(job, r, r.body.Reader())
	}
	return nil, nil
}

func (f *Fetcher) save(job *batch.Job[Work], r *reply, body io.Reader) error {
	file := f.folder.pathOf(job)
	if err := f.folder.save(file, body, f.Resumable); err != nil {
		return err
	}
	r.file = file
	return nil
}

// examine takes the body into memory, to see whether it is an error and to read its page.
func (f *Fetcher) examine(prog *progress, r *reply, size int64) error {
	if size > maxHeld {
		return fmt.Errorf("the body is %w, too long for --pick and --next", item.ErrTooLong)
	}
	if err := f.memory.Acquire(f.Context, size); err != nil {
		return err
	}
	r.held = size
	body := make([]byte, size)
	_, err := io.ReadFull(r.body.Reader(), body)
	switch {
	case err != nil:
	case len(body) <= smallBody && !f.Accept.Has(r.status) && httplimit.OnlyError(body):
		err = errStated
	case f.readsPages():
		err = f.readPage(prog, r, body)
	}
	if err != nil {
		r.errorBody = bytes.Clone(body[:min(len(body), maxErrorBody)])
	}
	return err
}
