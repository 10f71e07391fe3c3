package httplimit

import (
	"bytes"
	"cmp"
	"io"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/thr/thr/throttle"
)

const usageCap = `(spend|spending|billing|usage)( hard)? (limit|cap)s?`

// These are matched against an error's codes and its message, each written as plain words.
var (
	rateWords = regexp.MustCompile(`\b((secondary )?rate ?limit|(request|query) limit|too many requests|throttl|slow down|` +
		`(rate|rate threshold|throughput) exceeded|youtube quota)`)
	overloadWords = regexp.MustCompile(`\b(overloaded|over capacity|(server|service) (is )?(too )?busy)`)
	spentWords    = regexp.MustCompile(`\b(insufficient (quota|credit)|credit balance|out of credit|` +
		`(reached|exceeded) (\w+ ){0,4}` + usageCap + `|` + usageCap + ` (\w+ ){0,2}(reached|exceeded))`)
	// tooLargeWords mark a request that would be refused however long it waited.
	tooLargeWords = regexp.MustCompile(`\b(request|entity|payload|prompt|input) (is )?too (large|long|big)`)
	// validationWords mark a complaint about a field, which may well be called rate_limit.
	validationWords = regexp.MustCompile(`\b(invalid|unknown|must be|is required)\b`)

	wordStart = regexp.MustCompile(`([a-z])([A-Z])`)
	nonWord   = regexp.MustCompile(`[^a-z0-9]+`)
	// waitWords find "try again in 6 seconds" and "retry in 1m30s", but not "100 requests in 60 seconds".
	waitWords = regexp.MustCompile(`(?i)\b(?:again|retry|available|wait|resets?) [a-z ]{0,20}(\d+(?:\.?[\dhms]+)*)(?: (ms|mil|s|min|h))?`)
)

// Where JSON bodies keep an error's code, its message, and a wait in seconds or as a duration.
var (
	codePaths = strings.Fields(`error error.code error.type error.status error.details.error_code error.errors.#.reason
		error.errors.#.domain error.details.#.reason errors.#.type errors.#.code errors.#.extensions.code
		code errorCode error_code error_name status type __type`)
	messagePaths = strings.Fields(`error.message errors.0.message message Message error_message error_description detail
		description error errors.0 msg title Information Note error.code error.type`)
	waitPaths = strings.Fields(`error.details.#.retryDelay error.retry_after retry_after retryAfter parameters.retry_after`)
)

// ReadResponse is ReadHeaders, and also reads the words at the start of a body. Its Reason
// is only the words that it knew, since the server's message may quote a credential.
func ReadResponse(status int, h http.Header, body []byte, now time.Time) throttle.Feedback {
	f := ReadHeaders(status, h, now)
	page, _ := io.ReadAll(io.LimitReader(unpack(h, bytes.NewReader(body)), peekSize)) // a start ends too soon, as a rule
	if len(page) == 0 {
		page = first(body, peekSize) // it was not packed, or curl --compressed has unpacked it and left the header
	}
	if isError(http.MethodGet, status, page) {
		f.Reason = readWords(status, h, complaintIn(page), &f)
	} else if status == http.StatusOK {
		f.Wait = max(f.Wait, backoffIn(page, body))
	}
	return f
}

// isError reports whether an answer's words are about the request, rather than its data.
// Only a GET may fail with a 200 that states no error: "rate limit updated" is a success.
func isError(method string, status int, body []byte) bool {
	if status != http.StatusOK {
		return status >= http.StatusBadRequest
	}
	statesError, holdsNoData := readEnvelope(body)
	return holdsNoData && (statesError || cmp.Or(method, http.MethodGet) == http.MethodGet)
}

// A complaint is the parts of an error, as a server wrote them.
type complaint struct {
	codes   []string
	message string
	wait    time.Duration
}

// complaintIn reads the unpacked start of an error's body: JSON, XML, HTML or plain text.
func complaintIn(body []byte) (c complaint) {
	body = trimBody(body)
	root := gjson.ParseBytes(body)
	if root.IsArray() {
		root = root.Get("0")
	}
	if bytes.HasPrefix(body, []byte("<")) {
		return complaint{codes: []string{element(body, "Code")}, message: cmp.Or(element(body, "Message"), element(body, "title"))}
	}
	if !root.IsObject() {
		c.message, _, _ = strings.Cut(string(body), "\n")
	}
	for _, path := range codePaths {
		for _, code := range root.Get(path).Array() {
			c.codes = append(c.codes, code.Str)
		}
	}
	for _, path := range messagePaths {
		c.message = cmp.Or(c.message, root.Get(path).Str)
	}
	for _, path := range waitPaths {
		for _, stated := range root.Get(path).Array() {
			c.wait = max(c.wait, timeUntil(stated.String(), time.Now()))
		}
	}
	if found := waitWords.FindStringSubmatch(strings.ToLower(c.message)); found != nil && c.wait == 0 {
		unit := strings.NewReplacer("mil", "ms", "min", "m").Replace(found[2])
		c.wait, _ = time.ParseDuration(found[1] + unit) // a number with no unit is no wait
	}
	return c
}

// element returns the text of the first XML or HTML element of a name.
func element(body []byte, name string) string {
	_, rest, _ := bytes.Cut(body, []byte("<"+name+">"))
	text, _, _ := bytes.Cut(rest, []byte("<"))
	return string(text)
}

// plainWords writes each text on a line, so that userRateLimit and RATE_LIMIT both hold "rate limit".
func plainWords(texts []string) (lines string) {
	for _, text := range texts[:min(len(texts), 32)] {
		text = wordStart.ReplaceAllString(text[:min(len(text), smallBody)], "$1 $2")
		text = nonWord.ReplaceAllString(strings.ToLower(text), " ")
		if !validationWords.MatchString(text) {
			lines += text + "\n"
		}
	}
	return lines
}

// readWords adds to f what an error says of itself, and returns the words that it was known by.
func readWords(status int, h http.Header, c complaint, f *throttle.Feedback) (known string) {
	// Other server errors that quote a refusal are passing on someone else's.
	if isMissing(status) || f.Failed && status != http.StatusServiceUnavailable {
		return ""
	}
	words := plainWords(append([]string{c.message, h.Get("X-Amzn-Errortype")}, c.codes...))
	wait := cmp.Or(f.Wait, retryAfter(h, time.Now()), c.wait)
	spent, rate, overload := spentWords.FindString(words), rateWords.FindString(words), overloadWords.FindString(words)
	switch {
	case tooLargeWords.MatchString(words) && status != http.StatusRequestEntityTooLarge:
		*f = throttle.Feedback{Quotas: f.Quotas, Reason: f.Reason}
	case spent != "" && wait == 0:
		f.Limited, f.Exhausted = true, true
	case rate != "" || spent != "":
		f.Limited = true
	case overload != "":
		f.Limited, f.Overloaded = false, true
	}
	if f.Limited || f.Overloaded {
		f.Wait, f.Failed = wait, false
	}
	// GitHub bans a client that comes back sooner.
	if f.Limited && f.Wait == 0 && strings.Contains(words, "secondary rate limit") {
		f.Wait = time.Minute
	}
	return cmp.Or(spent, rate, overload)
}

// isMissing reports whether a status is about one resource, whatever else the answer says.
func isMissing(status int) bool { return status == http.StatusNotFound || status == http.StatusGone }
