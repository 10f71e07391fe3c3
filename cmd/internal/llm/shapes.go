package llm

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"
)

// A shape says where one kind of call keeps its numbers. Each text is a list
// of gjson paths, separated by spaces.
type shape struct {
	// path matches the URL's path. Its group, if it has one, is the model.
	path *regexp.Regexp
	// refusal is the provider's form of an error, with %s for the message.
	refusal string

	// The request has the most output, and how many answers of that size it asks
	// for. A shape without a maximum has no output.
	maximum, copies string
	// unseen is in a request whose output is billed but may not be shown.
	unseen string

	// A whole answer has usage and text, and an event usage and a delta. Usage under opening comes before the output.
	usage, opening, text, delta string
	// counts has the paths in usage that add up to each kind of token. Unless cacheApart, the plain input includes the cached.
	counts     [kinds]string
	cacheApart bool
	// total can show output that the other counts leave out.
	total string
}

const (
	openAIError    = `{"error":{"message":%s,"type":"invalid_request_error","param":null,"code":null}}`
	anthropicError = `{"type":"error","error":{"type":"invalid_request_error","message":%s}}`
	geminiError    = `{"error":{"message":%s,"status":"FAILED_PRECONDITION"}}`
)

// compacted adds to a count's path that of a compaction's, which Anthropic leaves out of it.
func compacted(path string) string { return path + ` iterations.#(type=="compaction")#.` + path }

var shapes = []shape{{
	path: regexp.MustCompile(`/chat/completions$`), refusal: openAIError,
	maximum: "max_tokens max_completion_tokens", copies: "n", unseen: "reasoning_effort",
	usage: "usage", text: "choices.#.message.@values", delta: "choices.#.delta.@values",
	counts: [kinds]string{"prompt_tokens", "completion_tokens", "prompt_tokens_details.cached_tokens", "prompt_tokens_details.cache_write_tokens"},
	total:  "total_tokens",
}, {
	path: regexp.MustCompile(`/responses$`), refusal: openAIError,
	maximum: "max_output_tokens", unseen: "reasoning background",
	usage: "usage response.usage", text: "output", delta: "delta",
	counts: [kinds]string{"input_tokens", "output_tokens", "input_tokens_details.cached_tokens", "input_tokens_details.cache_write_tokens"},
	total:  "total_tokens",
}, {
	path: regexp.MustCompile(`/embeddings$`), refusal: openAIError,
	usage: "usage", counts: [kinds]string{"prompt_tokens"},
}, {
	path: regexp.MustCompile(`/v1/messages$`), refusal: anthropicError,
	maximum: "max_tokens", unseen: "thinking",
	usage: "usage", opening: "message.usage", text: "content", delta: "delta.text delta.partial_json content_block",
	counts:     [kinds]string{compacted("input_tokens"), compacted("output_tokens"), compacted("cache_read_input_tokens"), compacted("cache_creation_input_tokens")},
	cacheApart: true,
}, {
	path: regexp.MustCompile(`/models/([^/]+):(?:generateContent|streamGenerateContent)$`), refusal: geminiError,
	maximum: "generation*onfig.max*utput*okens", copies: "generation*onfig.candidate*ount", unseen: "generation*onfig.thinking*onfig",
	usage: "usageMetadata", text: "candidates.#.content.parts", delta: "candidates.#.content.parts",
	counts: [kinds]string{"promptTokenCount toolUsePromptTokenCount", "candidatesTokenCount thoughtsTokenCount", "cachedContentTokenCount"},
	total:  "totalTokenCount",
}, {
	path: regexp.MustCompile(`/models/([^/]+):(?:embedContent|batchEmbedContents)$`), refusal: geminiError,
	usage: "usageMetadata", counts: [kinds]string{"promptTokenCount"},
}}

// freePaths take POSTs that no provider bills.
var freePaths = regexp.MustCompile(`(/count_tokens|/input_tokens|:countTokens|:computeTokens|/moderations|/cancel|/v1(beta)?/files)$`)

// BaseURLs maps the variable from which an SDK takes its server to the SDK's default.
var BaseURLs = map[string]string{
	"OPENAI_BASE_URL":        "https://api.openai.com/v1",
	"ANTHROPIC_BASE_URL":     "https://api.anthropic.com",
	"GOOGLE_GEMINI_BASE_URL": "https://generativelanguage.googleapis.com",
}

// shapeOf returns the shape of calls to a path, or nil, and the model if the path names it.
func shapeOf(path string) (s *shape, model string) {
	for i := range shapes {
		if groups := shapes[i].path.FindStringSubmatch(strings.TrimSuffix(path, "/")); groups != nil {
			return &shapes[i], strings.Join(groups[1:], "")
		}
	}
	return nil, ""
}

// Knows reports whether POSTs to the path can be metered.
func Knows(path string) bool {
	s, _ := shapeOf(path)
	return s != nil
}

// ErrorBody returns a message as the provider of a path would send it. It is empty for an unknown path.
func ErrorBody(path, message string) string {
	s, _ := shapeOf(path)
	if s == nil {
		return ""
	}
	quoted, _ := json.Marshal(message) // a string always has a JSON form
	return fmt.Sprintf(s.refusal, quoted)
}

// find returns the values at a list of paths, without those that are null.
func find(in gjson.Result, paths string) (values []gjson.Result) {
	for path := range strings.FieldsSeq(paths) {
		values = append(values, in.Get(path).Array()...)
	}
	return values
}

// mostTokens bounds a stated count, so that no sum or product of two overflows.
const mostTokens = 1 << 30

// sum adds up the counts at a list of paths.
func sum(in gjson.Result, paths string) (n int64) {
	for _, value := range find(in, paths) {
		n += int64(min(max(value.Float(), 0), mostTokens))
	}
	return n
}
