package fetch

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/thr/thr/cmd/internal/item"
)

// NextHelp lists the forms of --next.
const NextHelp = "link, SELECTOR, NAME=SELECTOR or NAME=+N"

// A Next says how a page leads to the next. What leads there is a token: a URL,
// or the value of a parameter as JSON.
type Next struct {
	flag string
	// name is the parameter, or with inBody its path. Without one, the token is a URL.
	name     string
	inBody   bool
	selector *item.Selector // nil for the Link header or a step
	step     int64
}

func (n Next) String() string { return n.flag }

// ParseNext reads one of the forms in NextHelp.
func ParseNext(flag string) (n Next, err error) {
	name, rule := cutName(flag)
	n.flag = strings.TrimSpace(flag)
	n.name, n.inBody = strings.CutPrefix(name, "body.")
	step, counts := strings.CutPrefix(rule, "+")
	switch {
	case strings.EqualFold(n.flag, "link"):
	case n.name == "" && rule != n.flag:
		return n, errors.New("the name before = is missing")
	case counts && n.name != "":
		if n.step, err = strconv.ParseInt(step, 10, 32); err != nil || n.step <= 0 {
			return n, fmt.Errorf("%q is not a step such as +1 or +100", rule)
		}
	default:
		if n.selector, err = parseSelector(rule); err != nil {
			return n, fmt.Errorf("use %s: %w", NextHelp, err)
		}
	}
	return n, nil
}

// token finds the next page's token in the answer to the request at hand. It is ""
// on the last page. found is false if the answer has no field or header for it.
func (n Next) token(p *progress, answer *item.Item) (token string, found bool, err error) {
	if n.step > 0 {
		token, err = n.count(&p.page)
		return token, true, err
	}
	if n.selector == nil {
		token, found = nextLink(answer.Header), answer.Header.Get("Link") != ""
	} else {
		switch value := n.selector.Value(answer); {
		case value.Type == gjson.False || value.String() == "":
			return "", value.Exists(), nil
		case value.Type != gjson.String && (n.name == "" || value.Type == gjson.True):
			return "", true, fmt.Errorf("what is at %s is no URL or cursor", n.selector)
		case n.name != "":
			return value.Raw, true, nil
		default:
			token, found = value.Str, true
		}
	}
	if token == "" {
		return "", found, nil
	}
	next, err := resolve(href(p.request.url), token) // a link is relative to where it was found
	if err != nil {
		return "", true, errors.New("the next page has an invalid URL")
	}
	return p.first.nameSharedParts(href(next)), true, nil
}

// count adds the step. A parameter that was left out is taken to be page 1, or offset 0.
func (n Next) count(r *request) (string, error) {
	pairs := r.url.RawQuery
	if n.inBody {
		pairs = r.body
	}
	values, _ := url.ParseQuery(pairs) // a bad pair is some other parameter
	value := values.Get(n.name)
	if n.inBody && gjson.Valid(r.body) {
		value = gjson.Get(r.body, n.name).String()
	}
	number, err := strconv.ParseInt(value, 10, 62)
	switch {
	case value == "" && n.step == 1:
		number = 1
	case value != "" && err != nil:
		return "", fmt.Errorf("%s is not a whole number", n.name)
	}
	return strconv.FormatInt(number+n.step, 10), nil
}

// apply turns an item's first request into that for the token's page.
func (n Next) apply(r *request, token string) (err error) {
	switch value := gjson.Parse(token).String(); {
	case token == "":
	case n.name == "":
		next, err := ParseURL(token)
		if err == nil && r.url.Scheme == "https" {
			next.Scheme = "https" // a server behind a TLS proxy writes http:// in its links
		}
		if err != nil || !sameServer(r.url, next) {
			return errors.New("the next page is on another server")
		}
		r.url = next
	case n.inBody && gjson.Valid(r.body):
		r.body, err = sjson.SetRaw(r.body, n.name, token)
	case n.inBody:
		r.body = withParameter(r.body, n.name, value)
	default:
		r.url = new(*r.url)
		r.url.RawQuery = withParameter(r.url.RawQuery, n.name, value)
	}
	return err
}

// linkPattern matches one link (RFC 8288), with its target and its relations as groups.
var linkPattern = regexp.MustCompile(`(?i)<([^>]*)>(?:\s*;\s*(?:rel\s*=\s*("[^"]*"|[^\s;,]*)|[^\s;,=]+\s*(?:=\s*(?:"(?:[^"\\]|\\.)*"|[^\s;,]*))?))*`)

// nextLink returns the target of the Link whose relations include "next".
func nextLink(header http.Header) string {
	for _, found := range linkPattern.FindAllStringSubmatch(strings.Join(header["Link"], ","), -1) {
		if slices.Contains(strings.Fields(strings.ToLower(strings.Trim(found[2], `"'`))), "next") {
			return found[1]
		}
	}
	return ""
}
