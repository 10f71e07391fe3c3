package fetch

import (
	"cmp"
	"errors"
	"net/http"
	"strings"

	"github.com/thr/thr/cmd/internal/batch"
	"github.com/thr/thr/cmd/internal/spool"
	"github.com/thr/thr/throttle/httplimit"
)

// progress is how far one item's requests have come.
type progress struct {
	*Fetcher
	job *batch.Job[Work]
	// first is the item's own request, page that for the page at hand, and request
	// where the page's redirects have led.
	first, page, request request
	call                 httplimit.Call // the attempts at this page
	redirects            int
	seen                 map[uint64]bool // checksums of pages and of their tokens
	// lackedRoom means that a body could not be written to the disk before.
	lackedRoom bool
	reply
}

// A reply is what the attempt under way has sent and brought back.
type reply struct {
	sent   *http.Request
	status int
	header http.Header
	// Either content or file holds the body, or with --pick the lines that replace it.
	content   *spool.Buffer
	file      string
	errorBody []byte
	// picked has what each --pick found, and nextPage the bookmark of the following page.
	picked   [][]byte
	nextPage string
	// held is how many bytes of Fetcher.memory the body has taken.
	held int64
}

// progressOf returns a job's progress, or for one that has not been tried a new one, which the job does not keep.
func (f *Fetcher) progressOf(job *batch.Job[Work]) *progress {
	if job.Work.progress != nil {
		return job.Work.progress
	}
	return &progress{Fetcher: f, job: job, call: httplimit.Call{Retries: f.Transport.Retries}}
}

func (p *progress) dropReply() {
	p.content.Close()
	p.memory.Release(p.held)
	p.reply = reply{}
}

// makeRequest makes the request with which the job goes on, with the headers of the moment.
func (p *progress) makeRequest() (err error) {
	work := &p.job.Work
	work.headers, p.redirects = p.headers.current(), 0
	if p.first, err = p.firstRequest(&p.job.Item, work.url, work.headers); err != nil {
		return err
	}
	p.page = p.first
	sum, tokens, detour := parseBookmark(p.job.NextPage)
	if tokens != nil {
		if len(tokens) != len(p.Next) {
			return errors.New("the journal has some of its pages; give the same --next again")
		}
		if p.seen == nil {
			p.seen = map[uint64]bool{}
		}
		p.seen[sum], p.seen[sumOf(tokens)] = true, true
	}
	for i, n := range p.Next {
		if n.inBody && p.first.body == "" {
			return errors.New("--next " + n.flag + " needs a request with a body")
		}
		if tokens != nil {
			err = cmp.Or(err, n.apply(&p.page, p.first.fillSharedParts(tokens[i])))
		}
	}
	p.request = p.page
	switch method, location, redirected := strings.Cut(detour, " "); {
	case err != nil:
	case redirected:
		err = p.request.follow(method, p.first.fillSharedParts(location))
	case detour == carriedOut && !p.Transport.RetryUnsafe:
		err = errors.New("an earlier run sent it, and it may have been carried out; to send it again, add --retry-unsafe")
	}
	return err
}

func (p *progress) makePricedRequest(t *task) error {
	if err := p.makeRequest(); err != nil {
		return err
	}
	return p.price(t)
}

// price gives the task the key and costs of the request at hand. With no keys each
// host and credential has a lane, so that one that must pause holds up no other.
func (p *progress) price(t *task) error {
	r, it := p.request, p.job.Item
	it.URL, it.Sent = r.url, new(cmp.Or(r.body, href(r.url)))
	if r.url != p.page.url && !it.IsObject() && !p.linesFillMarks() {
		it.Text = href(r.url) // a redirect counts under its destination's key
	}
	priced, err := p.Pricer.Price(&it)
	if err == nil && p.Meter != nil {
		priced.Costs, err = p.Meter(r.method, r.url, r.body, priced.Costs)
	}
	scope := r.scope()
	t.Request.Key, t.Request.Costs, t.Request.Scope, t.Lane = priced.Key, priced.Costs, scope, priced.Key
	if p.Pricer.By == nil {
		t.Lane = scope.Host + " " + scope.Credential
	}
	return err
}
