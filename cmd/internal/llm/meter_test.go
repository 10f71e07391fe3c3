package llm

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
)

const chat = "/v1/chat/completions"

func started(t testing.TB, limit string, prices ...string) *Meter {
	l, err := throttle.New(spec.MustParse(limit), throttle.Options{})
	require.NoError(t, err)
	m := &Meter{Prices: prices}
	_, err = m.Start(l, nil)
	require.NoError(t, err)
	return m
}

func watch(t *testing.T, m *Meter, path, body string) *Call {
	req, err := http.NewRequest(http.MethodPost, path, strings.NewReader(body))
	require.NoError(t, err)
	return m.Watch(req)
}

func TestTheReservedOutputIsTheRequestsMaximum(t *testing.T) {
	m := started(t, "1000000 output-tokens/1m")
	for _, c := range []struct {
		path, body string
		want       int64
	}{
		{chat, `{"max_tokens": 50, "n": 3}`, 150},
		{chat, `{"max_tokens": null, "max_completion_tokens": 70}`, 70},
		{chat, `{"max_tokens": -1, "messages": [{"max_tokens": 1}]}`, 4096},
		{chat, `{"max_tokens": 1e300, "n": 1e300}`, 1 << 60},
		{"/v1/responses", `{"max_output_tokens": 20}`, 20},
		{"/v1/embeddings", `{"input": "a"}`, 0},
		{"/v1beta/models/g:generateContent", `{"generationConfig": {"maxOutputTokens": 30, "candidateCount": 2}}`, 60},
		{"/v1beta/models/g:generateContent", `{"generation_config": {"max_output_tokens": 30}}`, 30},
	} {
		costs, err := m.Costs(http.MethodPost, &url.URL{Path: c.path}, c.body, nil)
		require.NoError(t, err)
		assert.Equal(t, []throttle.Cost{{Unit: "output-tokens", Amount: c.want}}, costs, c.body)
	}
}

func TestOnlyWhatIsKnownToBeFreeGoesUnpriced(t *testing.T) {
	m := started(t, "5 usd/1d", "3,15")
	for call, free := range map[string]bool{
		"GET /v1/models": true, "DELETE /v1/files/1": true, "POST /v1/messages/count_tokens": true, "POST /v1beta/models/g:countTokens": true,
		"POST /v1/messages/batches": false, "POST /v1/threads/1/messages": false, "websocket /v1/realtime": false, "POST " + chat: false,
	} {
		method, path, _ := strings.Cut(call, " ")
		costs, err := m.Costs(method, &url.URL{Path: path}, "\x1f\x8b packed", nil)
		if free {
			assert.Equal(t, []throttle.Cost{{Unit: "usd"}}, costs, call)
		} else {
			assert.ErrorContains(t, err, path, call)
		}
	}
}

func TestInputIsEstimatedByItsTextAndAttachments(t *testing.T) {
	picture := "iVBOR" + strings.Repeat("A", 100_000)
	for body, want := range map[string]int64{
		`["aaaa bbbb "]`: 5, `["1234 AB"]`: 7, `["\u4e2d\u6587"]`: 6, `[[101, 102]]`: 8, `["cut shor`: 4,
		`{"type": "image", "data": "` + picture + `"}`:             imageTokens + 7,
		`{"mimeType": "application/pdf", "data": "JVBERi0x"}`:      fileTokens + 7,
		`{"data": "` + strings.Repeat("7", 1000) + `"}`:            1002,
		`{"text": "` + picture + `"}`:                              100_007,
		strings.Repeat("[", 8<<20) + strings.Repeat(`{"a":`, 1000): 1000,
	} {
		assert.Equal(t, want, estimate(body), "%.60s", body)
	}
}

func TestAnAnswerSettlesAtItsUsageOrErrsHigh(t *testing.T) {
	const (
		start = `{"message": {"usage": {"input_tokens": 10, "cache_read_input_tokens": 100, "cache_creation_input_tokens": 1000, "output_tokens": 1}}}`
		text  = `{"choices": [{"delta": {"content": "aaaa"}}]}`
	)
	// With these prices a cost in millionths is input + 10 × output + reads + 2 × writes.
	for name, c := range map[string]struct {
		path, request string
		events        []string
		status        int
		whole         bool
		want          int64
	}{
		"caches without prices":  {"/v1/messages", `{}`, []string{start, `{"usage": {"input_tokens": null, "output_tokens": 7}}`}, 200, true, 2180},
		"a compaction":           {"/v1/messages", `{}`, []string{`{"usage": {"input_tokens": 1, "output_tokens": 1, "iterations": [{"type": "message", "input_tokens": 1}, {"type": "compaction", "input_tokens": 500, "output_tokens": 50}]}}`}, 200, true, 1011},
		"a stream cut short":     {"/v1/messages", `{"max_tokens": 50}`, []string{start}, 200, false, 2610},
		"an error in the stream": {"/v1/messages", `{"max_tokens": 50}`, []string{start, `{"delta": {"text": "aaaaaa"}}`}, 200, true, 2140},
		"reasoning in the total": {chat, `{}`, []string{`{"usage": {"prompt_tokens": 5, "completion_tokens": 1, "total_tokens": 25}}`}, 200, true, 205},
		"no usage":               {chat, `{}`, []string{text, text}, 200, true, 40},
		"a usage of zeros":       {chat, `{}`, []string{text, `{"usage": {"prompt_tokens": 0, "completion_tokens": 0}}`}, 200, true, 20},
		"a silence":              {chat, `{}`, []string{"2s", text}, 200, true, 10_020},
		"a silence and a limit":  {chat, `{"max_tokens":9}`, []string{"2s", text}, 200, true, 97},
		"unseen reasoning":       {chat, `{"reasoning_effort":"low"}`, []string{text}, 200, true, 40_971},
		"a background response":  {"/v1/responses", `{"background":true}`, []string{`{"usage": null, "output": []}`}, 200, true, 40_967},
		"left at the last event": {"/v1/responses", `{}`, []string{`{"type": "response.completed", "response": {"usage": {"input_tokens": 3, "output_tokens": 2}}}`}, 200, false, 23},
		"an array of chunks":     {"/v1/models/g:streamGenerateContent", `{}`, []string{`[{"usageMetadata": {"promptTokenCount": 4}}, {"usageMetadata": {"promptTokenCount": 4, "thoughtsTokenCount": 3}}]`}, 200, true, 34},
		"rejected":               {chat, `{}`, nil, 400, true, 0},
		"overloaded":             {chat, `{}`, nil, 529, true, 0},
		"a gateway's timeout":    {chat, `{}`, nil, 504, true, 40_960},
		"no response":            {chat, `{}`, nil, 0, false, 40_960},
	} {
		synctest.Test(t, func(t *testing.T) {
			call := watch(t, started(t, "5 usd/1d", "1,10"), c.path, c.request)
			for _, event := range c.events {
				if silence, err := time.ParseDuration(event); err == nil {
					time.Sleep(silence)
				} else {
					call.Read(event, true)
				}
			}
			assert.Equal(t, []throttle.Cost{{Unit: "usd", Millionths: c.want}}, call.End(c.status, c.whole), name)
		})
	}
}

func TestTheGlobThatSaysMostGivesThePrice(t *testing.T) {
	prices := []string{"gpt-4o-mini*=1,1", "gpt-4o*=2,2", "3,3", "*llama*=4,4"}
	for model, want := range map[string]string{"GPT-4o-mini-2024": "1", "gpt-4o": "2", "": "3", "meta/llama-3": "4"} {
		p, err := priceOf(model, prices)
		require.NoError(t, err)
		assert.Equal(t, want, p.perMillion[output].RatString(), model)
	}
}

func TestTheAccountStaysSmall(t *testing.T) {
	m := started(t, "1000000 tokens/1m")
	for i := range 3 * maxModels {
		watch(t, m, chat, fmt.Sprintf(`{"model": "m%d"}`, i)).End(0, false)
	}
	account := m.Account()
	assert.Len(t, account, maxModels+1)
	assert.Regexp(t, `^other models: 200 calls, .*; 200 calls reported no usage`, account[maxModels])
}

func TestACallThatWasNotCarriedOutCostsNothing(t *testing.T) {
	m, free := started(t, "5 usd/1d", "1,10"), []throttle.Cost{{Unit: "usd"}}
	refused := watch(t, m, chat, `{}`)
	refused.Read(`{"error": {"code": 429}}`, false)
	assert.Equal(t, free, refused.End(200, true))
	assert.Equal(t, free, watch(t, m, "/v1/images/generations", `{}`).End(400, true))
	assert.Empty(t, watch(t, m, "/v1/images/generations", `{}`).End(200, true), "its --cost stands")
	assert.Empty(t, m.Account())
}
