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
	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/throttle/httplimit"
)

const (
	maxRedirects = 10
	// maxErrorBody is how much of a failed response is kept.
	maxErrorBody = 64 << 10
)

// attempt sends the request once, and says what follows.
func (p *progress) attempt(t *task) batch.Outcome {
	packed := p.savesAsItIs() && isArchive(p.job.Work.url.Path)
	p.sent = p.request.toHTTP(p.Context, packed)
	p.call.Request, p.call.Started, p.call.Packed = t.Request, t.Started, packed
	attempts := p.call.Attempts
	result := p.Transport.Try(p.sent, &p.call)
	outcome := batch.Outcome{Next: result.Next, Failure: result.Err}
	if result.Response != nil {
		outcome = p.receive(t, result)
	}
	if outcome.Failure != nil && !result.Limited && p.status != http.StatusNotFound && p.status != http.StatusGone {
		outcome.Kind = strconv.Itoa(p.status)
	}
	// Only the server can say that a request which was sent has had no effect.
	rejected := result.Limited || p.status/100 == 4 || p.status == http.StatusServiceUnavailable || errors.Is(outcome.Failure, errStated)
	if p.call.Attempts > attempts && !outcome.Again && !rejected && !p.Transport.SafeToRepeat(p.sent) {
		outcome.Checkpoint = withDetour(p.job.NextPage, carriedOut)
	}
	return outcome
}

// receive acts on a response, and closes it.
func (p *progress) receive(t *task, result httplimit.Result) (outcome batch.Outcome) {
	resp := result.Response
	defer discard(resp)
	p.status, p.header = resp.StatusCode, resp.Header
	accepted := p.Accept.Has(p.status)
	switch {
	case p.status == http.StatusUnauthorized && !accepted && p.headers.noOlderThan(0) != p.job.Work.headers:
		// The token has been renewed, and the server did nothing with the old one.
		outcome.Failure = p.makeRequest()
	case result.Limited || p.status >= http.StatusBadRequest && !accepted:
		failure := strings.TrimSpace(fmt.Sprint(p.status, " ", http.StatusText(p.status)))
		if result.Limited && p.status != http.StatusTooManyRequests {
			failure += " (rate limited)"
		}
		if p.JSON || p.Explain {
			p.errorBody, _ = io.ReadAll(io.LimitReader(resp.Body, maxErrorBody)) // whatever came is of use
		}
		return batch.Outcome{Next: result.Next, Failure: p.explain(errors.New(failure), result.Reason)}
	case accepted || !slices.Contains([]int{301, 302, 303, 307, 308}, p.status) || p.header.Get("Location") == "":
		return p.download(resp.Body)
	case p.redirects == maxRedirects:
		outcome.Failure = fmt.Errorf("more than %d redirects", maxRedirects)
	default:
		p.redirects++
		outcome.Failure = p.request.redirect(resp)
		if outcome.Failure == nil && (p.sent.Method == http.MethodPost || p.sent.Method == http.MethodPatch) {
			outcome.Checkpoint = withDetour(p.job.NextPage, p.request.method+" "+p.first.nameSharedParts(href(p.request.url)))
		}
	}
	outcome.Failure = cmp.Or(outcome.Failure, p.price(t))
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
func (p *progress) explain(failure error, reason string) error {
	if p.Explain {
		reason = httplimit.WithoutEchoes(string(p.errorBody), p.sent)
	}
	if strings.Contains(failure.Error(), reason) {
		return failure
	}
	return fmt.Errorf("%w: %s", failure, text.Brief(text.Mask(reason, p.secrets...)))
}
