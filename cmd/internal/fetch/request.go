package fetch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/cookiejar"
	"slices"
	"strings"

	"golang.org/x/net/publicsuffix"

	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/httplimit"
)

// A request is what the next attempt sends. Its header may be shared.
type request struct {
	method  string
	address address
	header  http.Header
	body    *string
	// cookies holds those that the redirects so far have set.
	cookies *cookiejar.Jar
}

// build returns the request for net/http. packed asks for the body as it is stored.
func (r *request) build(ctx context.Context, packed bool) *http.Request {
	u := r.address.url()
	req := (&http.Request{Method: r.method, URL: u, Header: r.header, Host: r.header.Get("Host")}).WithContext(ctx)
	// net/http unpacks a body only if it chose the encoding itself.
	const encoding = "Accept-Encoding"
	if asked, given := r.header[encoding]; packed || given && (len(asked) == 0 || asked[0] == "identity") {
		req.Header = withHeader(r.header, encoding, "identity")
	} else if given {
		req.Header = withoutHeaders(r.header, func(name string) bool { return name == encoding })
	}
	if _, given := r.header["Authorization"]; u.User != nil && !given {
		password, _ := u.User.Password()
		req.Header = maps.Clone(req.Header)
		req.SetBasicAuth(u.User.Username(), password)
	}
	if r.cookies != nil {
		given, set := req.Cookies(), r.cookies.Cookies(u)
		req.Header = withHeader(req.Header, "Cookie")
		for _, c := range given {
			if !slices.ContainsFunc(set, func(newer *http.Cookie) bool { return newer.Name == c.Name }) {
				req.AddCookie(c)
			}
		}
		for _, c := range set {
			req.AddCookie(c)
		}
	}
	if r.body != nil && *r.body != "" {
		body := *r.body
		req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(body)), nil }
		req.Body, _ = req.GetBody()
		req.ContentLength = int64(len(body))
	}
	return req
}

// scope returns the scope that the transport will find for the request.
func (r *request) scope() throttle.Scope {
	if u := r.address.url(); u.User == nil {
		return httplimit.ScopeOf(&http.Request{Method: r.method, URL: u, Header: r.header})
	}
	return httplimit.ScopeOf(r.build(context.Background(), false))
}

// redirect turns r into the request that a 3xx response asks for.
func (r *request) redirect(resp *http.Response) error {
	next, err := resolve(r.address, resp.Header.Get("Location"))
	if err != nil {
		return errors.New("redirected to an invalid URL")
	}
	if cookies := resp.Cookies(); len(cookies) > 0 {
		if r.cookies == nil {
			r.cookies, _ = cookiejar.New(&cookiejar.Options{PublicSuffixList: publicsuffix.List}) // it never fails
		}
		r.cookies.SetCookies(r.address.url(), cookies)
	}
	if status := resp.StatusCode; status == http.StatusSeeOther && r.method != http.MethodHead || status <= http.StatusFound && r.method == http.MethodPost {
		r.method, r.body, r.header = http.MethodGet, nil, withHeader(r.header, "Content-Type")
	}
	if !sameServer(r.address, next) {
		r.header = withoutHeaders(r.header, func(name string) bool { return !slices.Contains(plainHeaders, name) })
	}
	r.moveTo(next)
	return nil
}

// moveTo changes the address. The user part goes along on the same server.
func (r *request) moveTo(next address) {
	if user := r.address.parts().user; user != "" && next.parts().user == "" && sameServer(r.address, next) {
		next = address(strings.Replace(string(next), "://", "://"+user+"@", 1))
	}
	r.address = next
}

// describe writes the request for --dry-run. Of the headers that may hold a
// credential, it shows those in filled.
func (r *request) describe(filled []markedHeader) string {
	lines := []string{r.method + " " + text.Mask(r.address.withoutUser())}
	for _, name := range slices.Sorted(maps.Keys(r.header)) {
		for _, value := range r.header[name] {
			switch {
			case name == "User-Agent" && strings.HasPrefix(value, "thr/"), name == "Accept" && value == "*/*":
				continue
			case slices.Contains(plainHeaders, name):
			case slices.ContainsFunc(filled, func(m markedHeader) bool { return m.name == name }) && !text.IsSecretName(name):
				value = text.Mask(value)
			default:
				value = "…"
			}
			lines = append(lines, fmt.Sprintf("  %s: %s", name, value))
		}
	}
	if r.body != nil {
		for line := range strings.Lines(text.Mask(text.Shorten(*r.body, 4096))) {
			lines = append(lines, "  "+strings.TrimRight(line, "\r\n"))
		}
	}
	for i := range lines {
		lines[i] = text.Printable(lines[i])
	}
	return strings.Join(lines, "\n")
}
