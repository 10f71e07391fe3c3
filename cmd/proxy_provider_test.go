//go:build unix

package cmd_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"
)

// providerPrices are what a provider charges, as --price has them.
const providerPrices = "3,15,0.3,3.75"

// A provider answers as OpenAI, Anthropic and Gemini do, and keeps its own bill.
// It shares no code with the meter.
type provider struct {
	*httptest.Server
	// share, if set, is the part of its maximum that each answer uses. Otherwise that is random.
	share float64
	// latency is how long an answer takes.
	latency time.Duration
	// admit, if set, may refuse a call for its tokens. It runs under mu.
	admit func(tokens int) bool

	mu             sync.Mutex
	random         *rand.Rand
	calls, refused int
	tokens         int
	bill           float64
}

func newProvider(t testing.TB) *provider {
	p := &provider{random: rand.New(rand.NewPCG(2, 3))}
	p.Server = httptest.NewServer(p)
	t.Cleanup(p.Close)
	return p
}

func (p *provider) total() (calls int, bill float64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.calls, p.bill
}

type object = map[string]any

// A completion is one call, as the provider bills it.
type completion struct {
	Model  string
	Stream bool
	Tools  []any

	StreamOptions struct {
		IncludeUsage bool `json:"include_usage"`
	} `json:"stream_options"`
	MaxTokens           int `json:"max_tokens"`
	MaxCompletionTokens int `json:"max_completion_tokens"`
	MaxOutputTokens     int `json:"max_output_tokens"`
	GenerationConfig    struct{ MaxOutputTokens int }

	// input includes read and written, which are cached.
	input, read, written, output int
}

// inputTokens bills three bytes of text as a token, as for source code, and an image as 1,600.
func inputTokens(value any) (n int) {
	switch value := value.(type) {
	case string:
		if strings.Contains(value, "iVBOR") {
			return 1600
		}
		return (len(value) + 2) / 3
	case []any:
		for _, member := range value {
			n += inputTokens(member)
		}
	case object:
		for _, member := range value {
			n += 1 + inputTokens(member)
		}
	}
	return n
}

func (p *provider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	body, _ := io.ReadAll(r.Body)
	var c completion
	var whole any
	switch {
	case r.Method == http.MethodGet || strings.HasSuffix(r.URL.Path, "count_tokens"):
		say(w, `{"data": [], "input_tokens": 7}`)
		return
	case json.Unmarshal(body, &c) != nil || json.Unmarshal(body, &whole) != nil || c.Model == "retired":
		w.WriteHeader(http.StatusBadRequest)
		say(w, `{"error": {"message": "no such model"}}`)
		return
	}
	c.input = inputTokens(whole) + 350*min(len(c.Tools), 1)
	if strings.Contains(string(body), "cache me") {
		c.read = c.input / 2
	}
	if strings.Contains(string(body), "cache_control") {
		c.written = c.input / 4
	}
	if !p.charge(&c, !strings.Contains(strings.ToLower(r.URL.Path), "embed")) {
		w.WriteHeader(http.StatusTooManyRequests)
		return
	}
	time.Sleep(p.latency)
	reply, events := c.answer(r.URL.Path)
	if !c.Stream && !strings.Contains(r.URL.Path, ":stream") {
		text, _ := json.MarshalIndent(reply, "", "  ")
		say(w, string(text))
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	for i, event := range events {
		if name, named := event["type"].(string); named {
			say(w, "event:", name)
		}
		text, _ := json.Marshal(event)
		say(w, "data: "+string(text)+"\n")
		// Such a stream shows that events pass while it is open, and ends when its client leaves.
		if i == 1 && strings.Contains(string(body), "go slowly") {
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
			return
		}
	}
	if strings.HasSuffix(r.URL.Path, "/completions") {
		say(w, "data: [DONE]\n")
	}
}

// charge bills the whole answer before it is sent, so a client that leaves saves nothing.
func (p *provider) charge(c *completion, hasOutput bool) (admitted bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if hasOutput {
		most := cmp.Or(c.MaxTokens, c.MaxCompletionTokens, c.MaxOutputTokens, c.GenerationConfig.MaxOutputTokens, 4096)
		c.output = int(float64(most) * cmp.Or(p.share, min(0.02+1.2*p.random.Float64(), 1)))
	}
	if p.admit != nil && !p.admit(c.input+c.output) {
		p.refused++
		return false
	}
	p.calls++
	p.tokens += c.input + c.output
	p.bill += (3*float64(c.input-c.read-c.written) + 15*float64(c.output) + 0.3*float64(c.read) + 3.75*float64(c.written)) / 1e6
	return true
}

// answer returns the reply, and the events that stream it.
func (c *completion) answer(path string) (reply object, events []object) {
	var pieces []string
	for part := range 4 {
		pieces = append(pieces, strings.Repeat("ab ", (c.output+part)/4))
	}
	switch {
	case strings.HasSuffix(path, "/chat/completions"):
		return c.chat(pieces)
	case strings.HasSuffix(path, "/responses"):
		return c.responses(pieces)
	case strings.HasSuffix(path, "/messages"):
		return c.messages(pieces)
	case strings.HasSuffix(path, "/embeddings"):
		return object{"data": []object{{"index": 0, "embedding": []int{1}}}, "usage": object{"prompt_tokens": c.input, "total_tokens": c.input}}, nil
	}
	return c.gemini(pieces)
}

func (c *completion) chat(pieces []string) (reply object, events []object) {
	message := func(text string) object {
		if c.Tools != nil {
			return object{"content": nil, "tool_calls": []object{{"index": 0, "type": "function", "function": object{"arguments": text}}}}
		}
		return object{"content": text}
	}
	usage := object{
		"prompt_tokens": c.input, "completion_tokens": c.output, "total_tokens": c.input + c.output,
		"prompt_tokens_details": object{"cached_tokens": c.read, "cache_write_tokens": c.written},
	}
	for _, piece := range pieces {
		events = append(events, object{"choices": []object{{"index": 0, "delta": message(piece)}}, "usage": nil})
	}
	if c.StreamOptions.IncludeUsage {
		events = append(events, object{"choices": []object{}, "usage": usage})
	}
	return object{"choices": []object{{"message": message(strings.Join(pieces, ""))}}, "usage": usage}, events
}

func (c *completion) responses(pieces []string) (reply object, events []object) {
	reply = object{
		"object": "response", "output": []object{{"type": "message", "content": []object{{"type": "output_text", "text": strings.Join(pieces, "")}}}},
		"usage": object{
			"input_tokens": c.input, "output_tokens": c.output, "total_tokens": c.input + c.output,
			"input_tokens_details": object{"cached_tokens": c.read, "cache_write_tokens": c.written},
		},
	}
	events = []object{{"type": "response.created", "response": object{"usage": nil}}}
	for _, piece := range pieces {
		events = append(events, object{"type": "response.output_text.delta", "delta": piece})
	}
	return reply, append(events, object{"type": "response.completed", "response": reply})
}

func (c *completion) messages(pieces []string) (reply object, events []object) {
	usage := func(output int) object {
		return object{"input_tokens": c.input - c.read - c.written, "cache_read_input_tokens": c.read, "cache_creation_input_tokens": c.written, "output_tokens": output}
	}
	events = []object{{"type": "message_start", "message": object{"type": "message", "content": []object{}, "usage": usage(1)}}}
	for _, piece := range pieces {
		events = append(events, object{"type": "content_block_delta", "index": 0, "delta": object{"type": "text_delta", "text": piece}})
	}
	events = append(events,
		object{"type": "message_delta", "delta": object{"stop_reason": "end_turn"}, "usage": object{"input_tokens": nil, "output_tokens": c.output}},
		object{"type": "message_stop"})
	return object{"type": "message", "content": []object{{"type": "text", "text": strings.Join(pieces, "")}}, "usage": usage(c.output)}, events
}

func (c *completion) gemini(pieces []string) (reply object, events []object) {
	candidates := func(text string) []object { return []object{{"content": object{"parts": []object{{"text": text}}}}} }
	thoughts := c.output / 3
	usage := object{
		"promptTokenCount": c.input, "cachedContentTokenCount": c.read, "candidatesTokenCount": c.output - thoughts,
		"thoughtsTokenCount": thoughts, "totalTokenCount": c.input + c.output,
	}
	for _, piece := range pieces {
		events = append(events, object{"candidates": candidates(piece), "usageMetadata": object{"promptTokenCount": c.input, "totalTokenCount": c.input}})
	}
	events[len(events)-1]["usageMetadata"] = usage
	return object{"candidates": candidates(strings.Join(pieces, "")), "usageMetadata": usage}, events
}

// A situation is a way of calling models. testdata/sdk/calls.mjs reads the same fields.
type situation struct {
	Name    string
	APIs    []string
	Text    string
	Maximum int
	// NoUsage is OpenAI's default for a chat stream.
	Stream, NoUsage, Tools, Image, Cache, Cancel bool
	AtOnce                                       int
	Cap                                          float64
}

var (
	writingAPIs = []string{"chat", "responses", "messages", "gemini"}
	prose       = "The quick brown fox, in 2024, jumps over func main() { return }. "

	situations = []situation{
		{Name: "plain", APIs: append([]string{"embeddings"}, writingAPIs...), Text: prose, Maximum: 500, AtOnce: 1, Cap: 0.1},
		{Name: "long inputs", APIs: writingAPIs, Text: strings.Repeat(prose, 700), Maximum: 500, AtOnce: 1, Cap: 1.2},
		{Name: "streams with usage", APIs: writingAPIs, Text: prose, Maximum: 500, Stream: true, AtOnce: 1, Cap: 0.1},
		{Name: "streams without usage", APIs: []string{"chat"}, Text: prose, Maximum: 500, Stream: true, NoUsage: true, AtOnce: 1, Cap: 0.1},
		{Name: "tool calls without usage", APIs: []string{"chat"}, Text: prose, Stream: true, NoUsage: true, Tools: true, AtOnce: 1, Cap: 1},
		{Name: "no stated maximum", APIs: []string{"chat", "responses", "gemini"}, Text: prose, AtOnce: 1, Cap: 0.8},
		{Name: "tool calls and images", APIs: writingAPIs, Text: prose, Maximum: 500, Tools: true, Image: true, AtOnce: 1, Cap: 0.5},
		{Name: "cached input", APIs: writingAPIs, Text: strings.Repeat(prose, 50) + "cache me", Maximum: 500, Stream: true, Cache: true, AtOnce: 1, Cap: 0.2},
		{Name: "cancelled streams", APIs: writingAPIs, Text: "go slowly", Maximum: 500, Stream: true, Cancel: true, AtOnce: 1, Cap: 0.1},
		{Name: "16 at once", APIs: writingAPIs, Text: prose, Maximum: 500, Stream: true, AtOnce: 16, Cap: 0.3},
	}
)

// request returns the path and the body that an API's SDK sends.
func (s situation) request(api string) (path, body string) {
	picture := "iVBORw0KGgo" + strings.Repeat("A", 20_000)
	text, request := object{"type": "text", "text": s.Text}, object{"model": "m1", "stream": s.Stream}
	tool := object{"name": "search", "parameters": object{"type": "object"}}
	var image object
	messages, content, maximum, limits := "messages", "content", "max_tokens", request
	switch api {
	case "embeddings":
		return "/v1/embeddings", fmt.Sprintf(`{"model": "m1", "input": %q}`, s.Text)
	case "chat":
		path, image = "/v1/chat/completions", object{"type": "image_url", "image_url": object{"url": "data:image/png;base64," + picture}}
		request["stream_options"] = object{"include_usage": !s.NoUsage}
	case "responses":
		path, image = "/v1/responses", object{"type": "input_image", "image_url": "data:image/png;base64," + picture}
		messages, maximum, text["type"] = "input", "max_output_tokens", "input_text"
	case "messages":
		path, image = "/v1/messages", object{"type": "image", "source": object{"type": "base64", "media_type": "image/png", "data": picture}}
		if s.Cache {
			text["cache_control"] = object{"type": "ephemeral"}
		}
	case "gemini":
		path, image = "/v1beta/models/m1:generateContent", object{"inlineData": object{"mimeType": "image/png", "data": picture}}
		if s.Stream {
			path = "/v1beta/models/m1:streamGenerateContent?alt=sse"
		}
		messages, content, maximum, limits, text = "contents", "parts", "maxOutputTokens", object{}, object{"text": s.Text}
		request = object{"generationConfig": limits}
	}
	parts := []object{text}
	if s.Image {
		parts = append(parts, image)
	}
	request[messages] = []object{{"role": "user", content: parts}}
	if s.Maximum > 0 {
		limits[maximum] = s.Maximum
	}
	if s.Tools {
		request["tools"] = []object{tool}
	}
	encoded, _ := json.Marshal(request)
	return path, string(encoded)
}
