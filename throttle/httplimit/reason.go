package httplimit

import (
	"net/http"
	"slices"
	"strings"
	"unicode"
)

// maxReason is how many characters of a server's words are kept.
const maxReason = 160

// Reason returns the server's own words in the body of an error, as one short
// line without anything that req sent which may be a credential.
func Reason(body []byte, req *http.Request) string {
	return tidy(WithoutEchoes(complaintIn(body).message, req))
}

// plainHeaders hold nothing secret.
var plainHeaders = []string{"User-Agent", "Accept", "Accept-Encoding", "Accept-Language", "Content-Type", "Content-Length", "Range"}

// WithoutEchoes hides whatever the request sent that may be a credential,
// since servers quote it back.
func WithoutEchoes(text string, req *http.Request) string {
	password, _ := req.URL.User.Password()
	sent := []string{password, req.URL.User.Username()}
	for name, values := range req.Header {
		if !slices.Contains(plainHeaders, name) {
			sent = append(sent, values...)
		}
	}
	if user, password, ok := req.BasicAuth(); ok {
		sent = append(sent, user, password)
	}
	for _, values := range req.URL.Query() {
		sent = append(sent, values...)
	}
	for segment := range strings.SplitSeq(req.URL.Path, "/") {
		if len(segment) >= 16 {
			sent = append(sent, segment)
		}
	}
	for word := range strings.FieldsFuncSeq(strings.Join(sent, " "), func(r rune) bool { return strings.ContainsRune(" \t;=,\"", r) }) {
		if len(word) >= 4 {
			text = strings.ReplaceAll(text, word, "…")
		}
	}
	return strings.TrimSpace(text)
}

// tidy makes a server's words fit to store and show: one short line of
// printable text, without what looks like a token.
func tidy(reason string) string {
	words := strings.FieldsFunc(strings.ToValidUTF8(reason, " "), func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
	for i, word := range words {
		if len(word) >= 16 && strings.ContainsFunc(word, unicode.IsDigit) {
			words[i] = "…"
		}
	}
	line := []rune(strings.Join(words, " "))
	if len(line) > maxReason {
		return string(line[:maxReason-1]) + "…"
	}
	return string(line)
}
