package httplimit

import (
	"net/http"
	"strings"
	"time"
)

// This file holds the errors and statuses of particular providers. Headers go by their shape.

// A meaning is what a well-known error says.
type meaning struct {
	// exhausted means that no wait cures it. Otherwise it is a refusal for rate.
	exhausted bool
	// wait applies if the server states none.
	wait time.Duration
}

// errorCodes are written in lower case, without "_", "-" or ".".
var errorCodes = map[string]meaning{
	"ratelimited":              {}, // GitHub's GraphQL, Linear, Slack
	"ratelimitexceeded":        {}, // Google, OpenAI
	"userratelimitexceeded":    {}, // Google
	"youtubequota":             {},
	"ratelimiterror":           {}, // Anthropic
	"throttled":                {}, // Shopify's GraphQL
	"throttling":               {}, // AWS, as are the next four
	"throttlingexception":      {},
	"toomanyrequestsexception": {},
	"requestlimitexceeded":     {},
	"slowdown":                 {},

	"insufficientquota":         {exhausted: true}, // OpenAI, as are the next two
	"creditbalanceexhausted":    {exhausted: true},
	"billinghardlimitreached":   {exhausted: true},
	"enforcedspendlimitreached": {exhausted: true}, // Anthropic
}

// isSpendLimit knows a family of OpenAI's codes, and not a message about a field of that name.
func isSpendLimit(status int, code string) bool {
	return (status == http.StatusTooManyRequests || status == http.StatusPaymentRequired) &&
		strings.Contains(code, "spendlimit") && !strings.Contains(code, " ")
}

// errorPhrases are looked for in an error's message, in lower case.
var errorPhrases = []struct {
	phrase string
	meaning
}{
	{"secondary rate limit", meaning{wait: time.Minute}}, // GitHub
	{"credit balance is too low", meaning{exhausted: true}},
	{"rate limit exceeded", meaning{}},
}

// Where JSON bodies keep an error's code, its message, and a wait in seconds or as a duration.
var (
	codePaths = []string{
		"error", "error.code", "error.type", "error.details.error_code", "error.errors.#.reason", "error.errors.#.domain",
		"error.details.#.reason", "errors.#.type", "errors.#.extensions.code", "code", "__type",
	}
	messagePaths = []string{"error.message", "errors.0.message", "message", "error_description", "detail", "description", "error"}
	waitPaths    = []string{"error.details.#.retryDelay", "retry_after", "parameters.retry_after"}
)

// retryHeaders say whether to send a request again, whatever its status.
var retryHeaders = [...]string{"X-Should-Retry", "Stripe-Should-Retry"}

const (
	statusOverloaded = 529 // Anthropic
	statusBanned     = 418 // Binance, with Retry-After
)

// refills reports whether a family of headers is known to describe a bucket,
// whose reset is when it is full again: Anthropic's, Linear's and OpenAI's.
func refills(family string) bool {
	return strings.Contains(family, "-anthropic-") ||
		strings.HasSuffix(family, "-requests-") || strings.HasSuffix(family, "-tokens-") || strings.HasSuffix(family, "-complexity-")
}
