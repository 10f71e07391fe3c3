package fetch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/publicsuffix"

	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/httplimit"
)

// A request is what an attempt sends. Its URL and header may be shared, so they
// are replaced and never changed.
type request struct {
	method string
	url    *url.URL
	header http.Header
	body   string
	// cookies holds those that the redirects so far have set.
	cookies *cookiejar.Jar
}

// setHeader gives a header the values, or with none keeps it from being sent.
func (r *request) setHeader(name string, values ...string) {
	r.header = maps.Clone(r.header)
	r.header[name] = values
}

// moveTo changes the URL. Only plain headers go along to another server. A user
// part becomes a header, unless Authorization is given.
func (r *request) moveTo(u *url.URL) {
	if r.url != nil && !sameServer(r.url, u) {
		r.header = maps.Clone(r.header)
		maps.DeleteFunc(r.header, func(name string, _ []string) bool { return !slices.Contains(plainHeaders, name) })
	}
	r.url = u
	if _, given := r.header["Authorization"]; u.User != nil && !given {
		password, _ := u.User.Password()
		r.header = maps.Clone(r.header)
		(&http.Request{Header: r.header}).SetBasicAuth(u.User.Username(), password)
	}
}

// follow turns r into the request that a redirect leads to.
func (r *request) follow(method, location string) error {
	u, err := resolve(href(r.url), location)
	if err != nil {
		return errors.New("redirected to an invalid URL")
	}
	if method != r.method {
		r.method, r.body = method, ""
		r.setHeader("Content-Type")
	}
	r.moveTo(u)
	return nil
}

// redirect follows a 3xx response. http.Client would do so without a slot of the
// destination's key, and would send it any header that is not a well-known credential.
func (r *request) redirect(resp *http.Response) error {
	if r.cookies == nil {
		r.cookies, _ = cookiejar.New(&cookiejar.Options{PublicSuffixList: publicsuffix.List}) // it never fails
	}
	r.cookies.SetCookies(r.url, resp.Cookies())
	method, status := r.method, resp.StatusCode
	if status == http.StatusSeeOther && method != http.MethodHead || status <= http.StatusFound && method == http.MethodPost {
		method = http.MethodGet
	}
	return r.follow(method, resp.Header.Get("Location"))
}

func (r *request) scope() throttle.Scope {
	return httplimit.ScopeOf(&http.Request{Method: r.method, URL: onWire(r.url), Header: r.header})
}

// toHTTP returns the request for net/http. packed asks for the body as it is stored.
func (r request) toHTTP(ctx context.Context, packed bool) *http.Request {
	// net/http unpacks a body only if it chose the encoding itself.
	const encoding = "Accept-Encoding"
	if asked, given := r.header[encoding]; packed || given {
		r.setHeader(encoding, "identity")
		if !packed && len(asked) > 0 && asked[0] != "identity" {
			delete(r.header, encoding)
		}
	}
	req := (&http.Request{Method: r.method, URL: onWire(r.url), Header: r.header, Host: r.header.Get("Host")}).WithContext(ctx)
	if r.cookies != nil {
		set := r.cookies.Cookies(r.url)
		given := slices.DeleteFunc(req.Cookies(), func(old *http.Cookie) bool {
			return slices.ContainsFunc(set, func(c *http.Cookie) bool { return c.Name == old.Name })
		})
		if len(set) > 0 {
			r.setHeader("Cookie")
			req.Header = r.header
			for _, c := range append(given, set...) {
				req.AddCookie(c)
			}
		}
	}
	if r.body != "" {
		req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(r.body)), nil }
		req.Body, _ = req.GetBody()
		req.ContentLength = int64(len(r.body))
	}
	return req
}

// onWire returns the URL with which net/http sends the path exactly as it is.
func onWire(given *url.URL) *url.URL {
	if given.User == nil && given.EscapedPath() == given.RawPath {
		return given
	}
	u := *given
	u.User = nil
	// net/url would escape a lone % or a |. An opaque path goes as it is, but needs
	// its host in front if it starts with two slashes or goes to a proxy.
	u.Opaque = u.RawPath
	proxy, _ := http.ProxyFromEnvironment(&http.Request{URL: &u})
	if strings.HasPrefix(u.RawPath, "//") || u.Scheme == "http" && proxy != nil && strings.HasPrefix(proxy.Scheme, "http") {
		u.Opaque = "//" + u.Host + u.RawPath
	}
	return &u
}

// describe writes the request for --dry-run. Of the headers that may hold a
// credential, it shows only those that marks fill.
func (r *request) describe(set *headerSet) string {
	lines := []string{r.method + " " + text.Redact(href(r.url))}
	for _, name := range slices.Sorted(maps.Keys(r.header)) {
		for _, value := range r.header[name] {
			switch {
			case name == "User-Agent" && strings.HasPrefix(value, "thr/"), name == "Accept" && value == "*/*":
				continue
			case slices.Contains(plainHeaders, name):
			case slices.ContainsFunc(set.marked[name], (*item.Template).Marked) && !text.IsSecretName(name):
				value = text.Redact(value)
			default:
				value = "…"
			}
			lines = append(lines, fmt.Sprintf("  %s: %s", name, value))
		}
	}
	for line := range strings.Lines(text.Redact(text.Shorten(r.body, 4096))) {
		lines = append(lines, "  "+strings.TrimRight(line, "\r\n"))
	}
	for i := range lines {
		lines[i] = text.Printable(lines[i])
	}
	return strings.Join(lines, "\n")
}
