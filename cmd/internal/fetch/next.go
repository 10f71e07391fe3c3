package fetch

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/thr/thr/cmd/internal/item"
)

// NextHelp lists the forms of --next.
const NextHelp = "link, SELECTOR, NAME=SELECTOR or NAME=+N"

// A Next says how a page leads to the next. What leads there is a token: a URL,
// or the value of a parameter as JSON.
type Next struct {
	// name is the parameter, or with inBody its path. Without one, the token is a URL.
	name     string
	inBody   bool
	selector *item.Selector // nil for the Link header or a step
	step     int64
}

func (n *Next) givesURL() bool { return n.name == "" }

// ParseNext reads one of the forms in NextHelp.
func ParseNext(flag string) (n *Next, err error) {
	n, flag = &Next{}, strings.TrimSpace(flag)
	if strings.EqualFold(flag, "link") {
		return n, nil
	}
	if name, value, named := strings.Cut(flag, "="); named && !strings.Contains(name, ":") {
		if n.name, n.inBody = strings.CutPrefix(strings.TrimSpace(name), "body."); n.name == "" {
			return nil, errors.New("the name before = is missing")
		}
		flag = strings.TrimSpace(value)
	}
	if step, counts := strings.CutPrefix(flag, "+"); counts && n.name != "" {
		if n.step, err = strconv.ParseInt(step, 10, 32); err != nil || n.step <= 0 {
			return nil, fmt.Errorf("%q is not a step such as +1 or +100", flag)
		}
		return n, nil
	}
	if n.selector, err = ParseBodySelector(flag); err != nil {
		return nil, fmt.Errorf("use %s: %w", NextHelp, err)
	}
	return n, nil
}

// ParseBodySelector reads a selector for a response's body.
func ParseBodySelector(flag string) (*item.Selector, error) {
	s, err := item.ParseSelector(flag)
	if err != nil && !strings.Contains(flag, ":") {
		return nil, fmt.Errorf("unknown selector %q; for a field of the body, write json:%s", flag, strings.TrimPrefix(flag, "."))
	}
	return s, err
}

// token finds the next page's token in the response to r. It is "" on the last
// page. named is false if the response had no field or header for a token.
func (n *Next) token(r *request, header http.Header, body *item.Item) (token string, named bool, err error) {
	switch {
	case n.step > 0:
		token, err = n.count(r)
		return token, true, err
	case n.selector == nil:
		token, named = nextLink(header), header.Get("Link") != ""
	default:
		value := n.selector.Value(body)
		if value.Type == gjson.Null || value.Type == gjson.False || value.String() == "" {
			return "", value.Exists(), nil
		}
		if value.Type != gjson.String && (n.givesURL() || value.Type == gjson.True) {
			return "", true, fmt.Errorf("what is at %s is no URL or cursor", n.selector)
		}
		if !n.givesURL() {
			return value.Raw, true, nil
		}
		token, named = value.Str, true
	}
	if token == "" {
		return "", named, nil
	}
	next, err := resolve(r.address, token)
	if err != nil {
		return "", true, errors.New("the next page has an invalid URL")
	}
	return next.withoutUser(), true, nil
}

// count adds the step. A parameter that was left out is taken to be page 1, or offset 0.
func (n *Next) count(r *request) (string, error) {
	var value string
	if n.inBody && r.hasJSON() {
		value = gjson.Get(r.bodyText(), n.name).String()
	} else {
		pairs, _ := url.ParseQuery(n.pairs(r)) // a bad pair is some other parameter
		value = pairs.Get(n.name)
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

// pairs returns the form or the query that holds the parameter.
func (n *Next) pairs(r *request) string {
	if n.inBody {
		return r.bodyText()
	}
	return r.address.parts().pairs()
}

func (r *request) bodyText() string {
	if r.body == nil {
		return ""
	}
	return *r.body
}

func (r *request) hasJSON() bool { return r.body != nil && gjson.Valid(*r.body) }

// apply turns an item's first request into that for the token's page.
func (n *Next) apply(r *request, token string) error {
	switch {
	case n.givesURL():
		next, err := resolve("", token)
		if err != nil || !sameServer(r.address, next) {
			return errors.New("the next page is on another server")
		}
		r.moveTo(next)
	case n.inBody && r.hasJSON():
		body, err := sjson.SetRaw(*r.body, n.name, token)
		if r.body = &body; err != nil {
			return fmt.Errorf("set body.%s: %w", n.name, err)
		}
	case n.inBody:
		r.body = new(withParameter(n.pairs(r), n.name, gjson.Parse(token).String()))
	default:
		before, _, _ := strings.Cut(string(r.address), "?")
		r.address = address(before + "?" + withParameter(n.pairs(r), n.name, gjson.Parse(token).String()))
	}
	return nil
}

var linkPatterns = sync.OnceValues(func() (link, parameter *regexp.Regexp) {
	const pattern = `;\s*([^\s;,=]+)\s*(?:=\s*("(?:[^"\\]|\\.)*"|[^\s;,]*))?`
	return regexp.MustCompile(`<([^>]*)>((?:\s*` + pattern + `)*)`), regexp.MustCompile(pattern)
})

// nextLink returns the target of the Link whose relations include "next" (RFC 8288).
func nextLink(header http.Header) string {
	links, parameters := linkPatterns()
	for _, link := range links.FindAllStringSubmatch(strings.Join(header.Values("Link"), ","), -1) {
		for _, parameter := range parameters.FindAllStringSubmatch(link[2], -1) {
			relations := " " + strings.ToLower(strings.Trim(parameter[2], `"'`)) + " "
			if strings.EqualFold(parameter[1], "rel") && strings.Contains(relations, " next ") {
				return link[1]
			}
		}
	}
	return ""
}
