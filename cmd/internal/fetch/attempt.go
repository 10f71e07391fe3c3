package fetch

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/thr/thr/cmd/internal/batch"
	"github.com/thr/thr/cmd/internal/spool"
	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/throttle/httplimit"
)

const (
	maxRedirects = 10
	// maxErrorBody is how much of a failed response is kept.
	maxErrorBody = 64 << 10
)

// A reply is what an attempt brought back.
type reply struct {
	status int
	header http.Header
	// Either body or file holds the body, or with --pick the lines that replace it.
	body      *spool.Buffer
	file      string
	errorBody []byte
	// picks has what each --pick found, and next the bookmark of the following page.
	picks [][]byte
	next  string
	// held is how many bytes of Fetcher.memory the body has taken.
	held int64
}

// denies reports whether a status says that the credential is bad.
func (f *Fetcher) denies(status int) bool {
	return status == http.StatusUnauthorized && !f.Accept.Has(status)
}

// attempt sends the request once, and says what follows.
func (f *Fetcher) attempt(t *task, r *reply) batch.Outcome {
	job, prog := &t.Value, t.Value.Work.progress
	packed := f.folder != nil && !f.readsPages() && isArchive(job.Work.url.Path)
	req := prog.request.toHTTP(f.Context, packed)
	prog.call.Request, prog.call.Started, prog.call.Packed = t.Request, t.Started, packed
	attempts := prog.call.Attempts
	result := f.Transport.Try(req, &prog.call)
	outcome := batch.Outcome{Next: result.Next, Failure: result.Err}
	if result.Response != nil {
		outcome = f.receive(t, r, req, result)
	}
	if outcome.Failure != nil && !result.Limited && r.status != http.StatusNotFound && r.status != http.StatusGone {
		outcome.Kind = strconv.Itoa(r.status)
	}
	// Only the server can say that a request which was sent has had no effect.
	rejected := result.Limited || r.status/100 == 4 || r.status == http.StatusServiceUnavailable || errors.Is(outcome.Failure, errStated)
	if prog.call.Attempts > attempts && !outcome.Again && !rejected && !f.Transport.SafeToRepeat(req) {
		outcome.Checkpoint = withDetour(job.NextPage, carriedOut)
	}
	return outcome
}

// receive acts on a response, and closes it.
func (f *Fetcher) receive(t *task, r *reply, req *http.Request, result httplimit.Result) (outcome batch.Outcome) {
	job, prog, resp := &t.Value, t.Value.Work.progress, result.Response
	defer discard(resp)
	r.status, r.header = resp.StatusCode, resp.Header
	accepted := f.Accept.Has(r.status)
	switch {
	case f.denies(r.status) && f.headers.noOlderThan(0) != job.Work.headers:
		// The token has been renewed, and the server did nothing with the old one.
		outcome.Failure = f.makeRequest(job, prog)
	case result.Limited || r.status >= http.StatusBadRequest && !accepted:
		failure := strings.TrimSpace(fmt.Sprint(r.status, " ", http.StatusText(r.status)))
		if result.Limited && r.status != http.StatusTooManyRequests {
			failure += " (rate limited)"
		}
		if f.JSON || f.Explain {
			r.errorBody, _ = io.ReadAll(io.LimitReader(resp.Body, maxErrorBody)) // whatever came is of use
		}
		return batch.Outcome{Next: result.Next, Failure: f.explain(errors.New(failure), result.Reason, r, req)}
	case accepted || !slices.Contains([]int{301, 302, 303, 307, 308}, r.status) || r.header.Get("Location") == "":
		return f.download(job, r, req, resp.Body)
	case prog.redirects == maxRedirects:
		outcome.Failure = fmt.Errorf("more than %d redirects", maxRedirects)
	default:
		prog.redirects++
		outcome.Failure = prog.request.redirect(resp)
		if outcome.Failure == nil && (req.Method == http.MethodPost || req.Method == http.MethodPatch) {
			outcome.Checkpoint = withDetour(job.NextPage, prog.request.method+" "+nameSharedParts(&prog.first, href(prog.request.url)))
		}
	}
	outcome.Failure = cmp.Or(outcome.Failure, f.price(t, prog))
	outcome.Again = outcome.Failure == nil
	return outcome
}

// discard closes a response, reading a short body first to keep its connection.
func discard(resp *http.Response) {
	if 0 <= resp.ContentLength && resp.ContentLength <= maxErrorBody {
		_, _ = io.CopyN(io.Discard, resp.Body, maxErrorBody+1)
	}
	_ = resp.Body.Close()
}

// explain adds the server's reason to a failure, or under Explain the start of the body.
func (f *Fetcher) explain(failure error, reason string, r *reply, req *http.Request) error {
	if f.Explain {
		reason = httplimit.WithoutEchoes(string(r.errorBody), req)
	}
	if strings.Contains(failure.Error(), reason) {
		return failure
	}
	return fmt.Errorf("%w: %s", failure, text.Brief(text.Mask(reason, f.secrets...)))
}
