package httplimit

import (
	"bytes"
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/tidwall/gjson"

	"github.com/thr/thr/throttle"
)

// maxReason is how many characters of a server's words are kept.
const maxReason = 160

// ReadResponse is ReadHeaders, and also knows well-known refusals by the start of
// a body. Its Reason is their code, since the server's words may quote a credential.
func ReadResponse(status int, h http.Header, body []byte, now time.Time) throttle.Feedback {
	f := ReadHeaders(status, h, now)
	if status >= 400 || status == http.StatusOK {
		f.Reason = readBody(status, unpackStart(h.Get("Content-Encoding"), body[:min(len(body), peekSize)]), &f)
	}
	return f
}

// readBody adds to f what the unpacked start of a body says: a well-known
// refusal, a wait, and the server's own words for an error. It returns the
// code or phrase that it knew the refusal by.
func readBody(status int, body []byte, f *throttle.Feedback) (known string) {
	codes, message, wait := errorIn(status, body)
	var found []meaning
	for _, code := range codes {
		code = code[strings.LastIndexByte(code, '#')+1:]
		plain := strings.NewReplacer("_", "", "-", "", ".", "").Replace(strings.ToLower(code))
		if m, listed := errorCodes[plain]; listed {
			found, known = append(found, m), code
		} else if isSpendLimit(status, plain) {
			found, known = append(found, meaning{exhausted: true}), "spend limit"
		}
	}
	for _, p := range errorPhrases {
		// A server error that quotes a refusal is passing on someone else's.
		if status < 500 && strings.Contains(strings.ToLower(message), p.phrase) {
			found, known = append(found, p.meaning), p.phrase
		}
	}
	if f.Reason = message; f.Wait == 0 && (f.Limited || f.Overloaded || len(found) > 0) {
		f.Wait = wait
	}
	for _, m := range found {
		f.Exhausted, f.Wait = f.Exhausted || m.exhausted, cmp.Or(f.Wait, m.wait)
		f.Limited, f.Overloaded, f.Failed = true, false, false
	}
	return known
}

// errorIn returns the parts of an error. With status 200, only a body that
// holds an error and no data has any.
func errorIn(status int, body []byte) (codes []string, message string, wait time.Duration) {
	body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\xef\xbb\xbf")))
	if status < 400 && !bytes.Contains(body, []byte(`"error`)) {
		return nil, "", 0
	}
	root := gjson.ParseBytes(body)
	if root.IsArray() && status >= 400 {
		root = root.Get("0")
	}
	switch {
	case status < 400 && !OnlyError(body):
		return nil, "", 0
	case bytes.HasPrefix(body, []byte("<")):
		return []string{element(body, "Code")}, cmp.Or(element(body, "Message"), element(body, "title")), 0
	case !root.IsObject():
		line, _, _ := bytes.Cut(body, []byte("\n"))
		return nil, string(line), 0
	}
	for _, path := range codePaths {
		for _, code := range root.Get(path).Array() {
			codes = append(codes, code.Str)
		}
	}
	for _, path := range messagePaths {
		message = cmp.Or(message, root.Get(path).Str)
	}
	for _, path := range waitPaths {
		for _, stated := range root.Get(path).Array() {
			wait = max(wait, timeUntil(stated.String(), time.Now()))
		}
	}
	return codes, cmp.Or(message, root.Get("error.code").Str, root.Get("error.type").Str), wait
}

// element returns the text of the first XML or HTML element of a name.
func element(body []byte, name string) string {
	_, rest, _ := bytes.Cut(body, []byte("<"+name+">"))
	text, _, _ := bytes.Cut(rest, []byte("<"))
	return string(text)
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
