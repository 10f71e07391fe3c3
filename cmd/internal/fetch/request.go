// Package fetch is the action of thr urls: it turns items into HTTP requests,
// follows redirects, and keeps the bodies.
package fetch

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/thr/thr/throttle/httplimit"
)

// Defaults are what the command line gives every request.
type Defaults struct {
	Method string
	Header http.Header
	Body   *string
}

// A request is what the next attempt sends. Its header may be shared.
type request struct {
	method string
	url    *url.URL
	header http.Header
	body   *string
}

type jsonItem struct {
	ID      json.RawMessage            `json:"id"`
	URL     string                     `json:"url"`
	Method  string                     `json:"method"`
	Headers map[string]json.RawMessage `json:"headers"`
	Body    json.RawMessage            `json:"body"`
}

// parse reads a URL or a JSON object. Its errors never quote the item.
func (d *Defaults) parse(item string) (r request, id json.RawMessage, err error) {
	r = request{method: d.Method, header: d.Header, body: d.Body}
	if strings.HasPrefix(item, "{") {
		var j jsonItem
		if err := json.Unmarshal([]byte(item), &j); err != nil {
			return r, j.ID, explainJSON(err)
		}
		if id, item = j.ID, strings.TrimSpace(j.URL); item == "" {
			return r, id, errors.New(`the JSON object has no "url"`)
		}
		if err := r.applyJSON(&j); err != nil {
			return r, id, err
		}
	}
	item, _, _ = strings.Cut(item, " #") // a comment
	item = strings.TrimSpace(item)
	if r.method == "" && r.body != nil {
		r.method = http.MethodPost
	}
	if r.method = strings.ToUpper(cmp.Or(r.method, http.MethodGet)); !httpguts.ValidHeaderFieldName(r.method) {
		return r, id, fmt.Errorf("invalid method %q", r.method)
	}
	r.url, err = ParseURL(item)
	return r, id, err
}

func explainJSON(err error) error {
	var wrong *json.UnmarshalTypeError
	if errors.As(err, &wrong) {
		return fmt.Errorf("%q cannot be a JSON %s", wrong.Field, wrong.Value)
	}
	return fmt.Errorf("invalid JSON: %w", err)
}

func (r *request) applyJSON(j *jsonItem) error {
	r.method, r.header = cmp.Or(strings.TrimSpace(j.Method), r.method), r.header.Clone()
	for name, raw := range j.Headers {
		value, _ := textOf(raw)
		r.header.Del(name)
		if err := AddHeader(r.header, name, value); err != nil {
			return err
		}
	}
	if len(j.Body) == 0 || string(j.Body) == "null" {
		return nil
	}
	body, isString := textOf(j.Body)
	if r.body = &body; !isString && r.header.Get("Content-Type") == "" {
		r.header.Set("Content-Type", "application/json")
	}
	return nil
}

// textOf returns a JSON string's content, or any other value as written.
func textOf(raw json.RawMessage) (text string, isString bool) {
	if json.Unmarshal(raw, &text) == nil {
		return text, true
	}
	return string(raw), false
}

// AddHeader checks a header, and adds it. Its error never shows the value.
func AddHeader(h http.Header, name, value string) error {
	name, value = strings.TrimSpace(name), strings.TrimSpace(value)
	switch {
	case !httpguts.ValidHeaderFieldName(name):
		return errors.New("a header's name may hold only letters, digits and dashes")
	case !httpguts.ValidHeaderFieldValue(value):
		return fmt.Errorf("header %s holds a line break or another control character", name)
	}
	h.Add(name, value)
	return nil
}

// ParseURL reads an http or https URL. Its errors never quote it.
func ParseURL(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	switch {
	case err != nil && strings.Contains(text, "://"):
		return nil, errors.New("not a valid URL")
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		return nil, errors.New("not a URL that starts with http:// or https://")
	}
	u.RawQuery = strings.ReplaceAll(u.RawQuery, " ", "%20")
	return u, nil
}

func (r *request) build(ctx context.Context) *http.Request {
	req := &http.Request{Method: r.method, URL: r.url, Header: r.header, Host: r.header.Get("Host")}
	needsType := r.body != nil && r.header.Get("Content-Type") == ""
	needsUser := r.url.User != nil && r.header.Get("Authorization") == ""
	if needsType || needsUser {
		req.Header = r.header.Clone()
	}
	if needsType {
		req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	if needsUser {
		password, _ := r.url.User.Password()
		req.SetBasicAuth(r.url.User.Username(), password)
	}
	if r.body != nil && *r.body != "" {
		body := *r.body
		req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(body)), nil }
		req.Body, _ = req.GetBody()
		req.ContentLength = int64(len(body))
	}
	return req.WithContext(ctx)
}

// plainHeaders are known to hold no credential. Any other might.
var plainHeaders = []string{"User-Agent", "Accept", "Accept-Language", "Accept-Encoding", "Content-Type", "Range"}

// redirect turns r into the request that a 3xx response asks for.
func (r *request) redirect(status int, location string) error {
	next, err := r.url.Parse(location)
	if err == nil {
		next, err = ParseURL(next.String())
	}
	if err != nil {
		return errors.New("redirected to an invalid URL")
	}
	if status == http.StatusSeeOther && r.method != http.MethodHead || status <= http.StatusFound && r.method == http.MethodPost {
		r.method, r.body, r.header = http.MethodGet, nil, r.header.Clone()
		r.header.Del("Content-Type")
	}
	if !sameServer(r.url, next) {
		plain := http.Header{}
		for _, name := range plainHeaders {
			if values := r.header[name]; values != nil {
				plain[name] = values
			}
		}
		r.header = plain
	} else if next.User == nil {
		next.User = r.url.User
	}
	r.url = next
	return nil
}

// sameServer allows a move from http to https, and none back.
func sameServer(from, to *url.URL) bool {
	return httplimit.HostOf(from) == httplimit.HostOf(to) && (from.Scheme == to.Scheme || to.Scheme == "https")
}
