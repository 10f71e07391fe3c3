//go:build unix

package cmd_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// billed returns what the last window of the budget "api" holds, once no grant is open.
func (s *site) billed() float64 {
	var status struct {
		Windows []struct{ Used float64 }
		Open    []any
	}
	s.await(func() bool {
		status.Open = nil
		return json.Unmarshal([]byte(s.thr("", "status", "api", "--json").stdout), &status) == nil && len(status.Open) == 0
	})
	return status.Windows[len(status.Windows)-1].Used
}

// check holds a run that has met its cap to the provider's bill.
func (use situation) check(t *testing.T, s *site, p *provider) {
	spent := s.billed()
	calls, bill := p.total()
	t.Logf("%d calls; cap %g, bill %.6f (%.0f%%), thr %.6f", calls, use.Cap, bill, 100*bill/use.Cap, spent)
	assert.Positive(t, calls)
	assert.LessOrEqual(t, bill, spent+1e-9)
	assert.LessOrEqual(t, bill, use.Cap)
	if !use.NoUsage && !use.Cancel {
		assert.InDelta(t, bill, spent, float64(calls)*1e-6, "each call rounds up to a millionth")
		assert.GreaterOrEqual(t, bill, 0.9*use.Cap)
	}
}

// call makes one call, and returns the error if it is refused.
func (use situation) call(t *testing.T, base, api string) (refusal string) {
	path, body := use.request(api)
	resp, err := http.Post(base+path, "application/json", strings.NewReader(body))
	if !assert.NoError(t, err) {
		return err.Error()
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode != http.StatusOK {
		var answer struct{ Error struct{ Message string } }
		assert.NoError(t, json.NewDecoder(resp.Body).Decode(&answer))
		return fmt.Sprint(resp.StatusCode, " ", answer.Error.Message)
	}
	if use.Cancel {
		_, err = bufio.NewReader(resp.Body).ReadString('}')
	} else {
		_, err = io.Copy(io.Discard, resp.Body)
	}
	assert.NoError(t, err)
	return ""
}

func TestTheBillNeverPassesTheCap(t *testing.T) {
	t.Parallel()
	for _, use := range situations {
		t.Run(use.Name, func(t *testing.T) {
			t.Parallel()
			s, p := newSite(t), newProvider(t)
			_, base := s.proxy(p.URL, fmt.Sprint(use.Cap, " usd/ever"), "--price", providerPrices)
			var wg sync.WaitGroup
			for n := range use.AtOnce {
				wg.Go(func() {
					var refusal string
					for ; refusal == ""; n++ {
						refusal = use.call(t, base, use.APIs[n%len(use.APIs)])
					}
					assert.Contains(t, refusal, fmt.Sprintf(`402 thr: budget "api" is spent (%g usd/ever)`, use.Cap))
				})
			}
			wg.Wait()
			use.check(t, s, p)
		})
	}
}

// posts is shell text for a command that posts each body to the provider's chat, as an SDK that ignores proxies does.
func (p *provider) posts(flags string, bodies ...string) string {
	script := fmt.Sprintf(`OPENAI_BASE_URL=%s/v1 thr proxy %s --to %[1]s -- sh -c 'for b; do
		curl -s --noproxy "*" -o /dev/null -w "%%{http_code} " -d "$b" "$OPENAI_BASE_URL/${CALL:-chat/completions}"; done' sh`, p.URL, flags)
	return script + " '" + strings.Join(bodies, "' '") + "'"
}

func TestAWrappedRunEndsWithItsAccount(t *testing.T) {
	t.Parallel()
	s, p := newSite(t), newProvider(t)
	p.share = 0.5
	got := s.shell(p.posts(`'5 usd/ever' --name api --price 'big*=10,100' --price 'BIG-mini* = 1, 10' --price retired=1,1`,
		`{"model":"big-1","max_tokens":200}`, `{"model":"big-mini","max_tokens":200}`, `{"model":"retired"}`, `{"model":"other"}`, `{"model":"big-1","max_tokens":200}`))
	assert.Equal(t, result{"200 200 400 400 200 ", `thr: no price matches the model "other"
thr: hint: add --price 'MODEL=IN,OUT'
thr: big-1: 2 calls, 8 input tokens, 200 output tokens, 0.02008 usd
thr: big-mini: 1 call, 5 input tokens, 100 output tokens, 0.001005 usd
`, 0}, got)
	assert.InDelta(t, 0.021085, s.billed(), 1e-9)
}

func TestACallOfUnknownShapeNeedsACost(t *testing.T) {
	t.Parallel()
	s, p := newSite(t), newProvider(t)
	const flags = `'9000 tokens/1m,5 usd/ever' --name api --price 3,15`
	got := s.shell("CALL=images/generations " + p.posts(flags, "{}"))
	assert.Equal(t, "400 ", got.stdout)
	assert.Regexp(t, `a POST to /v1/images/generations costs\n.*--cost usd=N`, got.stderr)
	assert.Equal(t, "200 ", s.shell("CALL=messages/count_tokens "+p.posts(flags, "{}")).stdout)
	calls, _ := p.total()
	assert.Zero(t, calls)

	assert.Equal(t, "200 ", s.shell("CALL=images/generations "+p.posts(flags+" --cost usd=0.04", "{}")).stdout)
	assert.InDelta(t, 0.04, s.billed(), 1e-9)
}

func TestEveryCallerPaysTheBudgetsPrices(t *testing.T) {
	t.Parallel()
	const body = `{"model":"m","max_tokens":200}`
	p := newProvider(t)
	p.share = 0.5
	onFilesAndRedis(t, func(t *testing.T, s *site) {
		require.Zero(t, s.thr("", "set", "api", "0.3 usd/ever", "--price", "0,1000").status)
		assert.Equal(t, "200 200 402 ", s.shell(p.posts("--name api --cost usd=0.0001", body, body, body)).stdout)
		own := s.shell(p.posts("--name api --price 0,1", body))
		assert.Equal(t, 125, own.status)
		assert.Contains(t, own.stderr, "every caller pays: 0,1000")

		_, base := s.proxy(p.URL)
		require.Zero(t, s.thr("", "set", "api", "2 usd/ever").status, "a new cap keeps the prices")
		require.Zero(t, s.thr("", "set", "api", "2 usd/ever", "--price", "m=0,2000").status)
		assert.Equal(t, 200, send(t.Context(), base+"/v1/chat/completions", body).status)
		require.Zero(t, s.thr("", "set", "api", "3 usd/ever").status)
		assert.Equal(t, "200 ", s.shell(p.posts("--name api", body)).stdout)
		assert.InDelta(t, 0.6, s.billed(), 1e-9)
	})
}

func TestABatchIsMetered(t *testing.T) {
	t.Parallel()
	s, p := newSite(t), newProvider(t)
	use := situation{Text: prose, Maximum: 500, Cap: 0.1}
	var batch strings.Builder
	for i := range 60 {
		path, body := use.request(writingAPIs[i%len(writingAPIs)])
		fmt.Fprintf(&batch, `{"custom_id": "%d", "method": "POST", "url": %q, "body": %s}`+"\n", i, path, body)
	}
	got := s.thr(batch.String(), "urls", "200k tokens/1m,0.1 usd/ever", "--name", "api", "--price", providerPrices, "--to", p.URL)
	assert.Equal(t, 75, got.status, got.stderr)
	assert.Regexp(t, `thr: m1: \d+ calls, [\d,]+ input tokens, [\d,]+ output tokens, 0\.\d+ usd`, got.stderr)
	use.check(t, s, p)
}

func TestPricesThatCannotBeMeantAreRefused(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for args, want := range map[string]string{
		"urls 5usd/ever --private --price 3":                 "IN,OUT",
		"urls 5usd/ever --private --price 2,5,10":            "with a point",
		"urls 5usd/ever --private --price 0,15,0,6":          "with a point",
		"urls 5usd/ever --private":                           "--price",
		"urls 9/s --price 3,15":                              "exactly one unit of money",
		"urls 5usd/ever,5eur/ever --private --price 3,15":    "exactly one unit of money",
		"set api 9000tokens/1m --price 3,15":                 "exactly one unit of money",
		"proxy 5usd/ever --price 3,15 --to http://127.0.0.1": "--name",
	} {
		got := s.thr("", strings.Fields(args)...)
		assert.Equal(t, 125, got.status, args)
		assert.Contains(t, got.stderr, want, args)
	}
}

func TestRejectedCallsGiveTheirReservationsBack(t *testing.T) {
	t.Parallel()
	s, p := newSite(t), newProvider(t)
	got := s.shell(p.posts(`'0.1 usd/ever' --name api --cost 'usd=json:max_tokens*0.001' --actual usd=json:cost`, `{"model":"retired","max_tokens":20}`, "{}"))
	assert.Equal(t, "400 400 ", got.stdout)
	assert.Contains(t, got.stderr, "no cost at json:max_tokens", "thr says why it did not send the second")
	assert.Zero(t, s.billed())
}

func TestAWrappedRunSaysThatAPathLimitsTheWholeHost(t *testing.T) {
	t.Parallel()
	got := newSite(t).thr("", "proxy", "1/s", "--to", "http://127.0.0.1:1/search", "--", "true")
	assert.Contains(t, got.stderr, "covers all of 127.0.0.1:1, whatever the path")
}
