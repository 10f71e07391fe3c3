package fetch

import (
	"cmp"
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
func (p *progress) download(body io.Reader) (outcome batch.Outcome) {
	from, safe := &trackedBody{body: body}, p.Transport.SafeToRepeat(p.sent)
	unusable, unwritten := p.store(from)
	outcome.Failure = cmp.Or(from.err, unwritten)
	switch {
	case from.err != nil && safe:
		outcome.After, outcome.Again = p.call.Retries.AfterFailure()
	case from.err != nil:
	case unusable != nil:
		outcome.Failure = p.explain(unusable, httplimit.Reason(p.errorBody, p.sent))
	case unwritten != nil && safe && !p.lackedRoom:
		// Another item's body may have filled the disk, and will soon be gone. The worker
		// sleeps, so that it spends no further items on a disk that stays full.
		time.Sleep(time.Second)
		p.lackedRoom, outcome.Again = true, true
	case from.size < smallBody:
		return batch.Outcome{Fatal: unwritten}
	}
	return outcome
}

func (f *Fetcher) readsPages() bool  { return f.Picks != nil || f.Next != nil }
func (f *Fetcher) savesAsItIs() bool { return f.folder != nil && !f.readsPages() }

// store reads the whole body, so that a broken one never reaches the output. unusable
// is a fault of its content, and unwritten a failure to store it.
func (p *progress) store(body io.Reader) (unusable, unwritten error) {
	// Only a 2xx holds a page. Another status that counts as done ends the item.
	isPage := p.status < http.StatusMultipleChoices
	switch {
	case p.folder != nil && p.status == http.StatusNotModified:
		if _, err := os.Stat(p.folder.pathOf(p.job)); err == nil {
			p.file = p.folder.pathOf(p.job)
		}
		return nil, nil
	case p.Picks != nil && !isPage:
		return nil, nil
	case p.savesAsItIs():
		return nil, p.save(body)
	case p.readsPages() && isPage:
		body = io.LimitReader(body, maxHeld+1)
	}
	p.content = p.job.NewBuffer()
	size, unwritten := p.content.ReadFrom(body)
	if unwritten == nil && isPage && (p.readsPages() || size <= smallBody) {
		unusable = p.examine(size)
	}
	if unusable != nil || unwritten != nil {
		return unusable, unwritten
	}
	if p.Picks != nil {
		p.content.Close()
		p.content = nil
		if p.folder != nil || !p.JSON && !p.CSV {
			p.content = p.job.NewBuffer()
			_, unwritten = p.content.Write(asLines(p.joinPicks()))
		}
	}
	if p.folder != nil && unwritten == nil {
		unwritten = p.save(p.content.Reader())
	}
	return nil, unwritten
}

func (p *progress) save(body io.Reader) error {
	file := p.folder.pathOf(p.job)
	err := p.folder.save(file, body, p.Resumable)
	if err == nil {
		p.file = file
	}
	return err
}

// examine takes the body into memory, to see whether it is an error and to read its page.
func (p *progress) examine(size int64) error {
	if size > maxHeld {
		return fmt.Errorf("the body is %w, too long for --pick and --next", item.ErrTooLong)
	}
	if err := p.memory.Acquire(p.Context, size); err != nil {
		return err
	}
	p.held = size
	body := make([]byte, size)
	_, err := io.ReadFull(p.content.Reader(), body)
	switch {
	case err != nil:
	case size <= smallBody && !p.Accept.Has(p.status) && httplimit.OnlyError(body):
		err = errStated
	case p.readsPages():
		err = p.readPage(body)
	}
	if err != nil {
		p.errorBody = body[:min(size, maxErrorBody)]
	}
	return err
}
