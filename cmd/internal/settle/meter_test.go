package settle

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
)

func TestNestedOutputIsNoValue(t *testing.T) {
	for _, output := range []string{`{"n":7,"a":` + strings.Repeat("[", 100_000), `{"n":7,"a":` + strings.Repeat("[", 1000) + strings.Repeat("]", 1000) + "}"} {
		assert.Equal(t, "100", spent(t, &Rules{}, output, Ending{Whole: true}, "json:n"))
	}
}

// BenchmarkMetering times all that metering adds to a call: the reservation, and reading the answer.
func BenchmarkMetering(b *testing.B) {
	const (
		message = `{"role":"user","content":"` + "The quick brown fox, in 2024, jumps over the lazy dog.\\n" + `%s"},`
		usage   = `"usage":{"prompt_tokens":900,"completion_tokens":300,"total_tokens":1200}}`
		chunk   = `data: {"id":"chatcmpl-1","object":"chat.completion.chunk","model":"m","choices":[{"index":0,"delta":{"content":" word"},"finish_reason":null}]}` + "\n\n"
	)
	answers := map[string]string{
		"whole":      `{"choices":[{"message":{"content":"` + strings.Repeat(" word", 300) + `"}}],` + usage,
		"300 events": strings.Repeat(chunk, 300) + "data: {" + usage + "\n\ndata: [DONE]\n\n",
	}
	rules := &Rules{}
	rules.Meter.Prices = []string{"m*=3,15"}
	l, err := throttle.New(spec.MustParse("5 usd/1d,200k tokens/1m"), throttle.Options{})
	require.NoError(b, err)
	_, err = rules.Meter.Start(l, nil)
	require.NoError(b, err)
	for _, kB := range []int{10, 100, 1000, 10_000} {
		body := `{"messages":[` + strings.Repeat(fmt.Sprintf(message, strings.Repeat("some words ", 83)), kB) + `{}],"model":"m"}`
		for name, answer := range answers {
			b.Run(fmt.Sprintf("%dkB/%s", kB, name), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					req, _ := http.NewRequest(http.MethodPost, "/v1/chat/completions", strings.NewReader(body))
					_, err := rules.Meter.Costs(req.Method, req.URL, body, nil)
					require.NoError(b, err)
					s := rules.Settler(req).(response)
					_, _ = io.WriteString(s, answer)
					require.NoError(b, s.End(b.Context(), nil, 200, true))
				}
			})
		}
	}
}
