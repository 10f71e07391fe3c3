package fetch

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/thr/thr/cmd/internal/item"
)

// parts are what an item says of its own request, beside the values of marks.
type parts struct {
	url, method string
	headers     gjson.Result
	// bodyType is empty if the item gives no body.
	body, bodyType string
}

// itemIsBody reports whether a row or object with no URL is itself the body.
func (b *builder) itemIsBody() bool {
	return b.to != nil && !b.to.Marked() && b.Data == nil && slices.Contains([]string{"POST", "PUT", "PATCH"}, strings.ToUpper(b.Method))
}

// uses reports whether a mark stands for the named field, which makes it data.
func (b *builder) uses(name string) bool {
	return slices.ContainsFunc(b.marked, func(t *item.Template) bool { return t.Uses(name) })
}

func (b *builder) ownParts(it *item.Item) (own parts, err error) {
	if !it.IsObject() {
		if !b.linesFillMarks() {
			own.url, err = b.urlInLine(it.Text)
		}
		return own, err
	}
	if err := item.CheckJSON(it.Text); err != nil {
		return own, err
	}
	given, body := it.Field("url"), it.Field("body")
	hasURL := given.Exists() && !b.to.Marked() && (b.to == nil || !b.uses("url"))
	if !hasURL && b.itemIsBody() {
		return parts{body: it.Text, bodyType: jsonType}, nil
	}
	// In an item that only fills the URL or the body, a column named "method" must
	// not decide what is done. There -X says that its body is meant.
	isData := b.to.Marked() || b.body.Marked()
	switch {
	case isData && (b.Data != nil || b.Method == "" || strings.EqualFold(b.Method, "GET")):
	case body.Type == gjson.String && (body.Str != "" || it.Table == nil):
		own.body, own.bodyType = body.Str, formType
	case body.Type != gjson.String && body.Type != gjson.Null:
		own.body, own.bodyType = body.Raw, jsonType
	}
	isRequest := hasURL || !isData
	if isRequest {
		own.headers = it.Field("headers")
		if !b.uses("method") {
			own.method = strings.TrimSpace(it.Field("method").String())
		}
	}
	if hasURL {
		own.url = unquote(given.Str)
	}
	switch {
	case own.url != "":
	case hasURL || b.to == nil:
		err = errors.New(`the item has no text in "url"`)
	case !b.linesFillMarks() && own.bodyType+own.method+own.headers.Raw == "":
		err = errors.New(`the item has no "url"; to send it as the body, give -X POST and no -d`)
	}
	// A row's columns have everyday names, such as "query", and are not checked.
	if err == nil && isRequest && it.Table == nil {
		err = b.checkSent(it, own)
	}
	return own, err
}

func (b *builder) urlInLine(line string) (string, error) {
	given, _, _ := strings.Cut(line, " #") // a comment
	given = unquote(given)
	switch path, _, _ := strings.Cut(given, "?"); {
	case strings.Contains(given, "\t"):
		return "", errors.New("a URL cannot hold a tab; read columns with --input csv")
	case b.itemIsBody() && strings.ContainsAny(path, ",;") && !strings.Contains(path, "://"):
		return "", errors.New("the line may be a row; add --input csv, or write it as a whole URL")
	}
	return given, nil
}

// unquote takes a URL out of the quotes or angle brackets that lists put around it.
func unquote(given string) string {
	given = strings.TrimSpace(given)
	if n := len(given); n > 2 && slices.Contains([]string{`""`, "''", "<>"}, given[:1]+given[n-1:]) {
		return given[1 : n-1]
	}
	return given
}

// meantFor gives, for each field that other tools send, the one that thr sends in its place.
var meantFor = map[string]string{
	"header": "headers", "cookie": "headers", "cookies": "headers", "auth": "headers", "authorization": "headers",
	"data": "body", "json": "body", "payload": "body", "form": "body", "files": "body",
	"params": "url", "query": "url", "qs": "url", "verb": "method", "http_method": "method",
}

// checkSent refuses a request with a field that would be dropped in silence.
func (b *builder) checkSent(it *item.Item, own parts) error {
	for key, value := range gjson.Parse(it.Text).All() {
		name := strings.ToLower(key.Str)
		switch {
		case value.Type == gjson.Null || b.uses(key.Str):
		case name == "body" && own.bodyType == "":
			return errors.New(`the field "body" would not be sent, since -d has marks; drop one of them`)
		case meantFor[name] != "":
			return fmt.Errorf(`the field %q would not be sent; put it in %q, or if it is only data, use --to '{+url}'`, name, meantFor[name])
		}
	}
	return nil
}

// addHeaders applies an item's own headers. A list gives several values, and null none.
func (r *request) addHeaders(headers gjson.Result) error {
	if headers.String() == "" {
		return nil
	}
	if headers.Type == gjson.String && item.CheckJSON(headers.Str) == nil {
		headers = gjson.Parse(headers.Str) // a cell holds the object as text
	}
	if !headers.IsObject() {
		return errors.New(`"headers" must be a JSON object`)
	}
	r.header = r.header.Clone()
	for name, values := range headers.All() {
		r.header.Del(strings.TrimSpace(name.Str))
		for _, value := range values.Array() {
			if err := addHeader(r.header, name.Str, value.String()); err != nil {
				return err
			}
		}
	}
	return nil
}
